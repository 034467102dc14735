// sublet-libvirtd runs a libvirtd that shares nothing with the system's. Started by root, libvirtd
// has its paths compiled in, so a mount namespace puts private directories in their places.
#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "common/os/file.hpp"

namespace sublet::vm {
namespace {

constexpr std::string_view usage =
    "usage: sublet-libvirtd [--network=NAMESPACE] DIRECTORY LIBVIRTD [ARGUMENT...]\n"
    "Runs LIBVIRTD with its files in DIRECTORY, and that network or none; sublet-hostd\n"
    "starts it.\n";

constexpr auto private_directories = std::to_array<std::pair<const char*, const char*>>({
    {"cache", "/var/cache/libvirt"},
    {"etc", "/etc/libvirt"},
    {"lib", "/var/lib/libvirt"},
    {"log", "/var/log/libvirt"},
    {"run", "/run/libvirt"},
});

void bind(const os::Path& source, const os::Path& target) {
  if (::mount(source.c_str(), target.c_str(), nullptr, MS_BIND, nullptr) != 0) {
    os::fail_errno("cannot mount {} on {}", source.string(), target.string());
  }
}

// libvirtd looks up QEMU's account before it reads that it is to use another, and the account
// comes only with the package of the system's daemon.
void supply_entry(const os::Path& directory, const os::Path& database, std::string_view entry) {
  const std::string entries = "\n" + os::read_file(database);
  if (entries.find("\nlibvirt-qemu:") != std::string::npos) return;
  const os::Path copy = directory / "etc" / database.filename();
  os::replace_file(copy, fmt::format("{}{}\n", entries.substr(1), entry), 0644);
  bind(copy, database);
}

void enter_namespaces(const os::Path& directory, const os::Path& network) {
  if ((network.empty() ? ::unshare(CLONE_NEWNET)
                       : ::setns(os::open_file(network, O_RDONLY).get(), CLONE_NEWNET)) != 0)
    os::fail_errno("cannot enter a network namespace");
  // As a slave, it shows guests the host's later mounts and leaks none of its own.
  if (::unshare(CLONE_NEWNS) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    os::fail_errno("cannot make namespaces");
  }
  for (const auto& [name, place] : private_directories) {
    os::make_directory(directory / name, 0700);
    os::make_directory(place, 0755);
    bind(directory / name, place);
  }
  // The numbers are those that Debian reserves for it.
  supply_entry(directory, "/etc/passwd", "libvirt-qemu:x:64055:64055::/:/usr/sbin/nologin");
  supply_entry(directory, "/etc/group", "libvirt-qemu:x:64055:");
}

// libvirtd waits until each QEMU that it ends is reaped, which the init of a container may take
// seconds to do. So this process stays to reap them, until libvirtd and its guests are all gone.
void run_and_reap(char** command) {
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  const pid_t starter = ::fork();
  if (starter < 0) os::fail_errno("cannot start a process");
  if (starter == 0) {
    ::execv(command[0], command);
    os::fail_errno("cannot run {}", command[0]);
  }
  // Whoever started us reads these to their end, which comes when libvirtd has detached itself.
  ::close(STDOUT_FILENO);
  ::close(STDERR_FILENO);
  while (::wait(nullptr) > 0) {
  }
}

}  // namespace
}  // namespace sublet::vm

int main(int argc, char** argv) {
  using namespace sublet;
  constexpr std::string_view option = "--network=";
  const bool has_network = argc > 1 && std::string_view(argv[1]).starts_with(option);
  const int first = has_network ? 2 : 1;
  if (argc < first + 2) {
    const bool asked = argc == 2 && std::string_view(argv[1]) == "--help";
    os::write_all(asked ? STDOUT_FILENO : STDERR_FILENO, vm::usage);
    return asked ? 0 : 2;
  }
  try {
    vm::enter_namespaces(argv[first], has_network ? argv[1] + option.size() : "");
    vm::run_and_reap(argv + first + 1);
    return 0;
  } catch (const std::exception& error) {
    os::write_all(STDERR_FILENO, fmt::format("sublet-libvirtd: {}\n", error.what()));
    return 1;
  }
}
