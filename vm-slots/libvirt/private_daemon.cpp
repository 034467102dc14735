#include "vm-slots/libvirt/private_daemon.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/process.hpp"
#include "common/os/socket.hpp"

namespace sublet::vm {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 60s;

constexpr std::string_view daemon_settings = R"(auth_unix_rw = "none"
unix_sock_rw_perms = "0700"
unix_sock_ro_perms = "0700"
log_outputs = "3:file:/var/log/libvirt/libvirtd.log"
)";

// QEMU is root, since it acts on shared folders for every user. Its cgroup is the slot's, so
// libvirt must make none; and there is no virtlogd to write its log.
constexpr std::string_view qemu_settings = R"(user = "+0"
group = "+0"
dynamic_ownership = 0
remember_owner = 0
security_driver = "none"
cgroup_controllers = []
namespaces = []
stdio_handler = "file"
)";

os::Path installed(std::string_view name) {
  const auto program = os::find_program(name);
  if (!program) fail("{} is not installed", name);
  return *program;
}

void offer_only(const os::Path& file, const os::Path& directory) {
  std::filesystem::remove_all(directory);
  os::make_directory(directory, 0700);
  std::filesystem::create_symlink(file, directory / file.filename());
}

// The directory behind the link, unless it went with a reboot and another user has taken its name.
std::optional<os::Path> own_directory_behind(const os::Path& link) {
  std::error_code ignored;
  os::Path directory = std::filesystem::read_symlink(link, ignored);
  struct stat status{};
  if (::lstat(directory.c_str(), &status) != 0 || status.st_uid != ::geteuid()) return std::nullopt;
  return directory;
}

// libvirtd syncs a guest's status to its file before it confirms a pause. On a busy disk that takes
// longer than a whole preemption may.
void link_to_directory_in_memory(const os::Path& link) {
  if (own_directory_behind(link)) return;
  std::string directory = "/dev/shm/sublet-libvirtd-XXXXXX";
  if (::mkdtemp(directory.data()) == nullptr) os::fail_errno("cannot make a directory in /dev/shm");
  std::filesystem::remove(link);
  std::filesystem::create_symlink(directory, link);
}

// Those in the daemon's mount namespaces, past and present. Their pid files would miss a QEMU that
// is starting, or that libvirtd runs to probe it. The youngest come first, before their reaper.
std::vector<pid_t> processes_that_mount(const os::Path& run_directory) {
  const std::string mount = fmt::format("/{} /run/libvirt ", run_directory.filename().string());
  std::vector<pid_t> processes;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const auto number = parse_unsigned(entry.path().filename().native());
    if (!number) continue;
    const std::string mounts = os::try_read_file(entry.path() / "mountinfo").value_or("");
    if (mounts.find(mount) != std::string::npos) processes.push_back(static_cast<pid_t>(*number));
  }
  std::ranges::reverse(processes);
  return processes;
}

void kill_all_that_mount(const os::Path& run_directory) {
  for (std::vector<pid_t> left; !(left = processes_that_mount(run_directory)).empty();) {
    for (const pid_t process : left) {
      if (!os::signal_and_wait(process, SIGKILL, patience))
        fail("process {} does not end", process);
    }
  }
}

}  // namespace

void PrivateDaemon::configure() const {
  const os::Path etc = directory_ / "etc";
  os::make_directory(directory_, 0700);
  os::make_directory(etc, 0700);
  os::replace_file(etc / "libvirtd.conf", daemon_settings);
  os::replace_file(etc / "qemu.conf",
                   fmt::format("{}{}", qemu_settings,
                               sandbox_ == Sandbox::guests_own ? "seccomp_sandbox = 0\n" : ""));
  link_to_directory_in_memory(directory_ / "run");
  // Other drivers would set up firewalls and scan devices, and other emulators take seconds each
  // to probe.
  offer_only(os::Path(SUBLET_LIBVIRT_DRIVERS) / "libvirt_driver_qemu.so", etc / "drivers");
  offer_only(installed("qemu-system-x86_64"), etc / "bin");
}

void PrivateDaemon::start() const {
  configure();
  os::Pipe output = os::make_pipe();
  std::vector<std::string> command{os::sibling_program("sublet-libvirtd"),
                                   directory_,
                                   installed("libvirtd"),
                                   "--daemon",
                                   "--pid-file",
                                   pid_path()};
  if (!network_.empty()) command.insert(command.begin() + 1, "--network=" + network_.string());
  os::spawn_detached(
      {.arguments = command,
       .environment = {{"PATH=/etc/libvirt/bin", "LIBVIRT_DRIVER_DIR=/etc/libvirt/drivers"}},
       .descriptors = {-1, output.write.get(), output.write.get()}});
  output.write = {};
  // With --daemon, its output ends when it listens or has failed.
  const std::string complaints = os::read_all(output.read.get());
  if (!os::try_connect(socket_path())) {
    fail("libvirtd does not start: {}{}", complaints,
         os::last_lines(directory_ / "log/libvirtd.log", 3));
  }
}

void PrivateDaemon::ensure_running() const {
  if (!os::pid_file_holder(pid_path())) start();
}

void PrivateDaemon::kill() const {
  const auto process = os::pid_file_holder(pid_path());
  if (process && !os::signal_and_wait(*process, SIGKILL, patience)) fail("libvirtd does not end");
}

void PrivateDaemon::remove() const {
  if (const auto run = own_directory_behind(directory_ / "run")) {
    kill_all_that_mount(*run);
    std::filesystem::remove_all(*run);
  }
  for (const char* part : {"etc", "lib", "run", "libvirtd.pid"}) {
    std::filesystem::remove_all(directory_ / part);
  }
}

}  // namespace sublet::vm
