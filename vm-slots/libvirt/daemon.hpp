#pragma once

#include "vm-slots/libvirt/connection.hpp"
#include "vm-slots/libvirt/private_daemon.hpp"
#include "vm-slots/vm_slots.hpp"

namespace sublet::vm {

std::string system_uri(Hypervisor hypervisor);

// The libvirtd that serves one slot. It is chosen at boot and written down, so that the next host
// daemon asks the same one, whichever others have come or gone by then.
class Daemon {
 public:
  Daemon(const driver::SlotSpec& spec, Hypervisor hypervisor, Connection::OnEvent on_event);

  void choose();
  bool is_chosen() const;
  bool is_private() const;

  // Connects again if it has to, and first restarts a private daemon that has died.
  Connection& connection();
  bool answers();
  // Undoes the choice, and removes a private daemon.
  void release();

  // Ends the calls that wait for a private daemon. Any thread may call this, and is_private().
  void interrupt() const { private_.kill(); }
  // Missing under the system's daemon, which rotates its own.
  os::Path qemu_log_path(const std::string& domain) const { return private_.qemu_log_path(domain); }

 private:
  void connect();

  std::string configured_uri_;
  Hypervisor hypervisor_;
  Connection::OnEvent on_event_;
  os::Path choice_path_;
  PrivateDaemon private_;
  std::optional<Connection> connection_;
};

}  // namespace sublet::vm
