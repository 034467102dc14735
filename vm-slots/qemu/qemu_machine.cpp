#include "vm-slots/qemu/qemu_machine.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/driver/tenancy.hpp"
#include "common/model/text.hpp"
#include "common/os/cgroup_limits.hpp"
#include "common/os/cgroup_memory.hpp"
#include "common/os/cgroup_processes.hpp"
#include "common/os/machine.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/process.hpp"
#include "common/os/socket.hpp"
#include "vm-slots/qemu/paging.hpp"

namespace sublet::vm {
namespace {

using namespace std::chrono_literals;

// Freeing a large guest's memory takes its time.
constexpr auto patience_with_death = 60s;
// A page-out spares QEMU's program and libraries, which others use too.
constexpr Bytes most_left_behind = 64 * mebibyte;

// The kernel refuses a single mapping that is larger than the host, and no job could fill one.
Bytes largest_guest() { return os::physical_memory() / (2 * mebibyte) * (2 * mebibyte); }

// A process leaves its cgroup a moment after it has let go of its files.
void remove_when_empty(const os::Cgroup& group) {
  const auto deadline = std::chrono::steady_clock::now() + patience_with_death;
  while (!group.remove()) {
    if (std::chrono::steady_clock::now() > deadline) fail("its cgroup does not empty");
    std::this_thread::sleep_for(5ms);
  }
}

unsigned mtu_of(const std::string& bridge) {
  const os::Fd socket(::socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  bridge.copy(request.ifr_name, IFNAMSIZ - 1);
  if (::ioctl(socket.get(), SIOCGIFMTU, &request) != 0)
    os::fail_errno("cannot join the bridge {}", bridge);
  return request.ifr_mtu;
}

}  // namespace

QemuMachine::QemuMachine(driver::SlotSpec spec, Hypervisor hypervisor, Connection::OnEvent on_event)
    : Machine(std::move(spec), hypervisor, std::move(on_event)),
      disk_files_(spec_.directory),
      obstacle_to_kvm_(hypervisor == Hypervisor::kvm ? obstacle_to_kvm() : std::nullopt),
      emulated_(hypervisor == Hypervisor::qemu || obstacle_to_kvm_) {}

void QemuMachine::create() {
  DomainLayout domain = layout();
  domain.memory = std::min(domain.memory, largest_guest());
  QemuLayout qemu{.emulated = emulated_,
                  .pid_file = pid_path(),
                  .bridge = spec_.network.bridge,
                  .interface = interface_name(spec_),
                  .mac = mac_address(spec_.network)};
  pb::BootPlan plan;
  if (spec_.disk) {
    qemu.disk = disk_files_.write(*spec_.disk);
    qemu.disk->serial = console_socket(driver::Console::serial);
    qemu.disk->vnc = console_socket(driver::Console::vnc);
  } else {
    plan = write_boot_files();
    qemu.shares = shares_of(plan);
  }
  const bool serves_files = !plan.remote_folders().empty();
  if (serves_files) qemu.files_channel = files_channel_path();
  qemu.confinement = daemon_.connection().confinement();
  if (spec_.saves_memory && try_reserve_ram_file(domain.memory)) qemu.ram_file = ram_path();
  daemon_.connection().create_paused(qemu_domain_xml(domain, qemu));
  if (daemon_.is_private()) enter_cgroup();
  if (serves_files) start_file_server(plan);
}

pb::BootPlan QemuMachine::write_boot_files() const {
  pb::BootPlan plan = plan_boot(spec_);
  plan.set_transport("virtio");
  plan.set_port_prefix("vport");
  plan_remote_folders(plan, driver::host_mounts(),
                      [](const os::Path& path) { return weakly_canonical(path); });
  std::vector<std::string> drivers{"virtio_pci", "virtio_console", "virtio_balloon",
                                   "9pnet_virtio"};
  if (!plan.remote_folders().empty()) drivers.emplace_back("9pnet_fd");
  if (plan.has_network()) {
    const driver::GuestNetwork& network = spec_.network;
    drivers.emplace_back("virtio_net");
    plan.mutable_network()->set_mtu(network.is_private() ? network.mtu : mtu_of(network.bridge));
  }
  boot_files_.write(spec_, plan, drivers);
  return plan;
}

// Among the host's own mounts, where it sees each automount. It ends when QEMU does.
void QemuMachine::start_file_server(const pb::BootPlan& plan) const {
  const os::Fd link = connect_to(files_channel_path());
  ::fcntl(link.get(), F_SETFL, 0);  // it blocks
  const os::Fd console = os::open_file(console_path(), O_WRONLY | O_APPEND);
  std::vector<std::string> command{os::sibling_program("sublet-files")};
  if (spec_.tenant) command.push_back("--tenant=" + driver::to_argument(*spec_.tenant));
  command.insert(command.end(), plan.remote_folders().begin(), plan.remote_folders().end());
  spec_.cgroup.create();
  const auto entrances = spec_.cgroup.entrances();
  os::spawn_detached({.arguments = command,
                      .descriptors = {link.get(), console.get(), console.get()},
                      .cgroup_entrances = entrances});
}

bool QemuMachine::try_reserve_ram_file(Bytes size) const {
  try {
    reserve_ram_file(ram_path(), size);
    return true;
  } catch (const Error& error) {
    os::replace_file(ram_excuse_path(), error.what());
    return false;
  }
}

// Before the guest touches its memory, which stays charged where it was first touched. libvirtd is
// left outside, where neither a throttle nor idle priority delays an order to pause.
void QemuMachine::enter_cgroup() const {
  spec_.cgroup.create();
  const std::string qemu = std::to_string(running_process());
  for (const os::Cgroup::Branch& branch : spec_.cgroup.branches()) {
    if (!os::try_write_control(branch.path() / "cgroup.procs", qemu)) {
      os::fail_errno("cannot move QEMU into {}", branch.path().string());
    }
  }
}

void QemuMachine::destroy() {
  // A libvirtd that stays must forget the domain before its name is used again. One that is away
  // notices the death when it is back.
  if (daemon_.is_chosen() && !daemon_.is_private() && daemon_.answers()) {
    if (auto guest = find_domain()) guest->destroy();
  }
  interrupt();
  if (!spec_.cgroup.empty()) os::kill_all(spec_.cgroup);
  remove_when_empty(spec_.cgroup);
  disk_files_.remove();
  for (const os::Path& file : {pid_path(), ram_path(), ram_excuse_path()}) {
    std::filesystem::remove(file);
  }
}

void QemuMachine::interrupt() const {
  daemon_.interrupt();
  kill();
}

void QemuMachine::kill() const {
  const auto qemu = process();
  if (qemu && !os::signal_and_wait(*qemu, SIGKILL, patience_with_death)) fail("QEMU does not end");
}

std::optional<pid_t> QemuMachine::process() const { return os::pid_file_holder(pid_path()); }

pid_t QemuMachine::running_process() const {
  const auto qemu = process();
  if (!qemu) fail("the machine does not run");
  return *qemu;
}

os::Fd QemuMachine::open_link() { return spec_.disk ? os::Fd() : connect_to(channel_path()); }

os::Path QemuMachine::console_socket(driver::Console console) const {
  return channel_path().replace_extension(console == driver::Console::vnc ? "vnc" : "serial");
}

os::Fd QemuMachine::open_console(driver::Console console) const {
  return spec_.disk ? connect_to(console_socket(console)) : Machine::open_console(console);
}

os::Fd QemuMachine::connect_to(const os::Path& channel) const {
  // By way of QEMU's own root, since a private libvirtd has a /run/libvirt of its own.
  os::Fd link =
      os::try_connect(fmt::format("/proc/{}/root{}", running_process(), channel.string()));
  if (!link) os::fail_errno("cannot reach the machine's channel");
  return link;
}

void QemuMachine::limit_cpu(Domain& domain, unsigned percent) {
  if (!daemon_.is_private()) {
    constexpr long long microseconds_a_percent = 1000;  // of the default period
    return domain.set_scheduler_parameter("global_quota",
                                          percent > 0 ? percent * microseconds_a_percent : -1);
  }
  // A host daemon that died while it paged the machine out may have left a limit.
  os::limit_memory(spec_.cgroup, 0);
  if (spec_.cgroup.branch_of("cpu") == nullptr) fail("this host has no cgroup for CPU time");
  os::limit_cpu_percent(spec_.cgroup, percent);
}

Bytes QemuMachine::resident_memory() const {
  const auto qemu = process();
  return qemu ? residence_of(*qemu).total() : 0;
}

bool QemuMachine::has_ram_file() const { return ::access(ram_path().c_str(), F_OK) == 0; }

bool QemuMachine::can_move_memory_out() const {
  const auto qemu = process();
  return qemu && (has_ram_file() || os::free_swap() > residence_of(*qemu).anonymous);
}

void QemuMachine::move_memory_out(const std::stop_token& stop) const {
  const pid_t qemu = running_process();
  if (!can_move_memory_out()) fail("the host has too little free swap for it");
  const bool in_file = has_ram_file();
  if (in_file) {
    shrink(stop);
  } else {
    page_out_process(qemu, stop);
    // What is on its way to swap stays in memory until something reclaims it.
    if (daemon_.is_private()) os::page_out(spec_.cgroup, stop);
  }
  if (stop.stop_requested()) fail("the machine was needed again");

  // QEMU's own memory is not in the RAM file, and stays where there is no swap.
  const Bytes left = in_file ? cached_size(ram_path()) : residence_of(qemu).total();
  if (left > most_left_behind) fail("{} of its memory did not leave", approximate_size(left));
}

// A guest in ordinary memory reports its free pages unasked. A balloon would do no more, and a job
// could outrun its deflation.
void QemuMachine::shrink(const std::stop_token& stop) const {
  if (!has_ram_file()) return;
  write_back(ram_path(), stop);
  page_out_process(running_process(), stop);
  if (!stop.stop_requested()) drop_cached_pages(ram_path());
}

std::string QemuMachine::remark() const {
  std::vector<std::string> remarks;
  if (obstacle_to_kvm_) {
    remarks.push_back("emulated, and so slow, because KVM does not work: " + *obstacle_to_kvm_);
  }
  if (const auto excuse = os::try_read_file(ram_excuse_path())) {
    remarks.push_back("its memory can leave only for swap: " + *excuse);
  }
  return join(remarks, "; ");
}

}  // namespace sublet::vm
