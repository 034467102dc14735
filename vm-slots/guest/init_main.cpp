// sublet-guest-init is the first process of a virtual machine. It follows the plan that came in the
// initramfs to build the guest's tree, and then becomes the agent.
#include <fcntl.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/socket.h>
#include <termios.h>
#include <unistd.h>

#include <thread>

#include "common/boot/init_network.hpp"
#include "common/boot/init_steps.hpp"
#include "common/driver/boot_scripts.hpp"
#include "common/driver/root_layout.hpp"
#include "common/driver/site_files.hpp"
#include "common/model/text.hpp"
#include "common/os/process.hpp"
#include "vm-slots/guest/boot_plan.pb.h"

namespace sublet::vm {
namespace {

using namespace boot;

// Beneath /dev, the only place where a guest on the host's own tree can make a mount point.
constexpr const char* spool = "/dev/.sublet";
constexpr std::string_view nine_p = "version=9p2000.L,msize=512000,access=client,posixacl";

[[noreturn]] void power_off(std::string_view why) {
  os::write_all(STDERR_FILENO, fmt::format("sublet-guest-init: {}\n", why));
  // Exiting would panic the kernel, whose report would bury the reason.
  ::tcdrain(STDERR_FILENO);
  ::reboot(RB_POWER_OFF);
  ::_exit(1);
}

void mount_share(const pb::BootPlan& plan, const pb::BootPlan::Share& share,
                 const os::Path& place) {
  // The host serves as root, so permissions are checked here. What can change is not cached.
  const std::string options = fmt::format("trans={},{},cache={}", plan.transport(), nine_p,
                                          share.writable() ? "mmap" : "loose");
  const unsigned long flags = MS_NODEV | (share.writable() ? 0 : MS_RDONLY);
  os::make_directory(place, 0755);
  int cause = 0;
  eventually([&] {
    const int result = ::mount(share.tag().c_str(), place.c_str(), "9p", flags, options.c_str());
    cause = result == 0 ? 0 : errno;
    return cause != ENOENT && cause != EINVAL;  // how virtio and Xen say "no such device yet"
  });
  if (cause != 0) fail("cannot mount the host's {}: {}", share.path(), std::strerror(cause));
}

void enter_root(const pb::BootPlan& plan) {
  if (plan.root().writable()) {
    mount_share(plan, plan.root(), "/new");
    return switch_root("/new");
  }
  mount_share(plan, plan.root(), "/image");
  mount_new("tmpfs", "/changes", 0);
  os::make_directory("/changes/upper", 0755);
  os::make_directory("/changes/work", 0700);
  mount_new("overlay", "/new", 0, "lowerdir=/image,upperdir=/changes/upper,workdir=/changes/work");
  switch_root("/new");
  // The host's own links stay, since the host's folders are known by them.
  if (plan.root().path() == "/") return os::make_directory("/tmp", 01777);
  driver::complete_root();
  for (const auto& folder : plan.folders()) driver::make_mount_point(folder.path());
  for (const std::string& folder : plan.remote_folders()) driver::make_mount_point(folder);
}

bool try_bind(const os::Path& source, const os::Path& target) {
  return ::mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) == 0;
}

void cover(const driver::SiteFile& file) {
  const os::Path own = driver::accounts_in_slot / file.path.filename();
  os::replace_file(own, file.contents, file.mode);
  if (!try_bind(own, file.path)) os::fail_errno("cannot cover {}", file.path.string());
}

// Before the folders are mounted, so that nothing can be written to the host. On the host's own
// tree a file can only be covered.
void furnish(const pb::BootPlan& plan) {
  const auto put = [&](const driver::SiteFile& file) {
    if (plan.root().writable()) return cover(file);
    driver::install(file);
  };
  os::make_directory(driver::accounts_in_slot, 0700);
  for (const auto& file : plan.files()) put({file.path(), file.contents(), file.mode()});
  for (const driver::SiteFile& file : driver::extended_profiles()) put(file);
  if (!plan.root().writable()) {
    for (const std::string_view name : driver::account_files)
      cover({os::Path("/etc") / name, os::read_file(os::Path("/etc") / name)});
  }
  for (const auto& script : plan.boot_scripts())
    driver::install({script.path(), script.contents(), script.mode()});
  mount_share(plan, plan.programs(), driver::programs_in_slot);
}

// Xen's have no names.
os::Path await_port(const std::string& prefix, std::string_view name) {
  os::Path port;
  const bool found = eventually([&] {
    for (const auto& device : std::filesystem::directory_iterator("/dev")) {
      const os::Path file = device.path().filename();
      if (!file.native().starts_with(prefix)) continue;
      const auto label = os::try_read_file("/sys/class/virtio-ports" / file / "name");
      if (prefix != "vport" || trim(label.value_or("")) == name) port = device;
    }
    return !port.empty();
  });
  if (!found) fail("the channel to the host does not appear");
  return port;
}

// False at the source's end.
bool copy_some(int source, int target) {
  std::array<char, 64 * 1024UL> block;
  const ssize_t count = ::read(source, block.data(), block.size());
  return count > 0 && os::write_all(target, {block.data(), static_cast<std::size_t>(count)});
}

// The kernel's 9p can use a socket, but not a serial port.
[[noreturn]] void relay(int socket, int port) {
  os::try_write_control("/proc/self/oom_score_adj", "-1000");
  copy_some(socket, port);  // waits for the host, before which the port reads as ended
  std::thread([=] {
    while (copy_some(port, socket)) {
    }
    power_off("the host's sublet-files has ended");
  }).detach();
  while (copy_some(socket, port)) {
  }
  ::_exit(0);
}

void mount_remote_folders(const pb::BootPlan& plan) {
  const os::Fd port = os::open_file(await_port(plan.port_prefix(), "sublet.files"), O_RDWR);
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    os::fail_errno("cannot make a socket");
  os::Fd near(ends[0]);
  const os::Fd far(ends[1]);
  const pid_t child = ::fork();
  if (child < 0) os::fail_errno("cannot start a process");
  if (child == 0) {
    near = {};
    relay(far.get(), port.get());
  }
  const os::Path top = "/dev/.remote";
  const std::string options =
      fmt::format("trans=fd,rfdno={0},wfdno={0},{1},cache=mmap", near.get(), nine_p);
  mount_new("9p", top, MS_NODEV, options.c_str());
  int index = 0;
  for (const std::string& folder : plan.remote_folders()) {
    std::error_code ignored;
    std::filesystem::create_directories(folder, ignored);
    // One file server that is away should not keep the slot down.
    if (try_bind(top / std::to_string(index++), folder)) continue;
    os::write_all(STDERR_FILENO, fmt::format("sublet-guest-init: cannot mount the host's {}: {}\n",
                                             folder, std::strerror(errno)));
  }
  ::umount2(top.c_str(), MNT_DETACH);
  ::rmdir(top.c_str());
}

[[noreturn]] void start() {
  pb::BootPlan plan;
  if (!plan.ParseFromString(os::read_file("/plan"))) fail("the boot plan is damaged");
  for (const std::string& module : plan.modules()) load_module(module);
  const os::Fd agent = os::open_file("/sublet-agent", O_RDONLY);
  enter_root(plan);
  mount_kernel_file_systems();
  mount_new("tmpfs", spool, MS_NOSUID | MS_NODEV, "mode=711");
  furnish(plan);
  for (const auto& folder : plan.folders()) mount_share(plan, folder, folder.path());
  if (!plan.remote_folders().empty()) mount_remote_folders(plan);
  take_host_name(plan.host_name());
  if (const pb::BootPlan::Network& network = plan.network(); plan.has_network())
    take_address({"eth0", network.ip(), network.prefix(), network.gateway(), network.mtu()});
  driver::run_boot_scripts();

  std::vector<std::string> arguments{"sublet-agent", spool,
                                     await_port(plan.port_prefix(), "sublet.agent")};
  ::fexecve(agent.get(), os::c_strings(arguments).data(), environ);
  os::fail_errno("cannot run the agent");
}

}  // namespace
}  // namespace sublet::vm

int main() {
  using namespace sublet;
  if (::getpid() != 1) {
    os::write_all(STDERR_FILENO, "sublet-guest-init runs only as a virtual machine's init.\n");
    return 2;
  }
  try {
    vm::start();
  } catch (const std::exception& error) {
    vm::power_off(error.what());
  }
}
