#include "common/network/namespaces.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/vfs.h>

#include <future>

namespace sublet::network {

os::Fd find_namespace(const os::Path& file) {
  os::Fd space(::open(file.c_str(), O_RDONLY | O_CLOEXEC));
  struct statfs system{};
  if (!space || ::fstatfs(space.get(), &system) != 0 || system.f_type != NSFS_MAGIC) return {};
  return space;
}

os::Fd pin_namespace(const os::Path& file) {
  if (os::Fd space = find_namespace(file)) return space;
  os::open_file(file, O_WRONLY | O_CREAT);
  std::async(std::launch::async, [&file] {
    if (::unshare(CLONE_NEWNET) != 0) os::fail_errno("cannot make a network namespace");
    // It must say nothing of its own, and its bridges have no business with the firewall.
    tune("ipv6/conf/default/disable_ipv6", "1");
    tune("bridge/bridge-nf-call-iptables", "0");
    tune("bridge/bridge-nf-call-ip6tables", "0");
    if (::mount("/proc/thread-self/ns/net", file.c_str(), nullptr, MS_BIND, nullptr) != 0)
      os::fail_errno("cannot keep a network namespace at {}", file.string());
  }).get();
  return os::open_file(file, O_RDONLY);
}

// Removing the file also takes the mount out of the containers that have a copy of it.
void unpin_namespace(const os::Path& file) {
  ::umount2(file.c_str(), MNT_DETACH);
  std::filesystem::remove(file);
}

void within(const os::Fd& space, const std::function<void()>& action) {
  std::async(std::launch::async, [&] {
    if (::setns(space.get(), CLONE_NEWNET) != 0) os::fail_errno("cannot enter a network namespace");
    action();
  }).get();
}

void tune(std::string_view name, std::string_view value) {
  if (!os::try_write_control(os::Path("/proc/sys/net") / name, value) && errno != ENOENT)
    os::fail_errno("cannot set net/{}", name);
}

}  // namespace sublet::network
