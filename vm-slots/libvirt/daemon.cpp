#include "vm-slots/libvirt/daemon.hpp"

#include <fcntl.h>

namespace sublet::vm {

namespace {

// A cluster's bridge is in a namespace that the system's libvirtd cannot see into.
os::Path network_for(const driver::GuestNetwork& network) {
  if (network.is_private()) return network.switch_namespace;
  return network.bridge.empty() ? "" : "/proc/self/ns/net";
}

}  // namespace

std::string system_uri(Hypervisor hypervisor) {
  return hypervisor == Hypervisor::xen ? "xen:///system" : "qemu:///system";
}

Daemon::Daemon(const driver::SlotSpec& spec, Hypervisor hypervisor, Connection::OnEvent on_event)
    : configured_uri_(spec.network.is_private() ? private_libvirt : spec.libvirt_uri),
      hypervisor_(hypervisor),
      on_event_(std::move(on_event)),
      choice_path_(spec.directory / "libvirt-uri"),
      private_(spec.directory / "libvirtd", network_for(spec.network),
               spec.disk ? PrivateDaemon::Sandbox::guests_own : PrivateDaemon::Sandbox::libvirts) {}

void Daemon::choose() {
  const bool is_xen = hypervisor_ == Hypervisor::xen;
  std::string uri = configured_uri_;
  if (uri.empty()) {
    uri = is_xen || system_libvirtd_answers(hypervisor_) ? system_uri(hypervisor_)
                                                         : std::string(private_libvirt);
  }
  if (is_xen && uri == private_libvirt) fail("Xen's guests need the system's libvirtd");
  os::replace_file(choice_path_, uri);
}

bool Daemon::is_chosen() const { return std::filesystem::exists(choice_path_); }

bool Daemon::is_private() const { return os::try_read_file(choice_path_) == private_libvirt; }

Connection& Daemon::connection() {
  if (!connection_ || !connection_->is_alive()) connect();
  return *connection_;
}

bool Daemon::answers() {
  try {
    connection();
    return true;
  } catch (const Error&) {
    return false;
  }
}

void Daemon::connect() {
  connection_.reset();
  if (!is_private()) {
    connection_.emplace(os::read_file(choice_path_), on_event_);
    return;
  }
  private_.ensure_running();
  // The socket's own path may be too long for an address, and unfit for a URI.
  const os::Fd socket = os::open_file(private_.socket_path(), O_PATH);
  connection_.emplace(fmt::format("qemu+unix:///system?socket=/proc/self/fd/{}", socket.get()),
                      on_event_);
}

void Daemon::release() {
  private_.remove();
  connection_.reset();
  std::filesystem::remove(choice_path_);
}

}  // namespace sublet::vm
