#include "common/boot/init_steps.hpp"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <thread>

namespace sublet::boot {

using namespace std::chrono_literals;

bool eventually(const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(10ms);
  }
  return true;
}

void load_module(const std::string& file) {
  const os::Fd module = os::open_file(file, O_RDONLY);
  if (::syscall(SYS_finit_module, module.get(), "", 0) != 0) os::fail_errno("cannot load {}", file);
  std::filesystem::remove(file);
}

void mount_new(const char* type, const os::Path& place, unsigned long flags, const char* options) {
  os::make_directory(place, 0755);
  if (::mount(type, place.c_str(), type, flags, options) != 0) {
    os::fail_errno("cannot mount {} on {}", type, place.string());
  }
}

void switch_root(const char* root) {
  if (::chdir(root) != 0 || ::mount(".", "/", nullptr, MS_MOVE, nullptr) != 0 ||
      ::chroot(".") != 0) {
    os::fail_errno("cannot enter the root");
  }
}

void mount_kernel_file_systems() {
  constexpr unsigned long inert = MS_NOSUID | MS_NODEV | MS_NOEXEC;
  mount_new("proc", "/proc", inert);
  mount_new("sysfs", "/sys", inert);
  mount_new("cgroup2", "/sys/fs/cgroup", inert);
  mount_new("devtmpfs", "/dev", MS_NOSUID);
  mount_new("devpts", "/dev/pts", MS_NOSUID | MS_NOEXEC, "gid=5,mode=620,ptmxmode=666");
  mount_new("tmpfs", "/dev/shm", MS_NOSUID | MS_NODEV, "size=100%");
  std::filesystem::create_symlink("/proc/self/fd", "/dev/fd");
  std::filesystem::create_symlink("fd/0", "/dev/stdin");
  std::filesystem::create_symlink("fd/1", "/dev/stdout");
  std::filesystem::create_symlink("fd/2", "/dev/stderr");
}

}  // namespace sublet::boot
