#include "lxc/user_namespace.hpp"

#include <fcntl.h>
#include <grp.h>
#include <linux/securebits.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/os/process.hpp"
#include "lxc/id_map.hpp"

namespace sublet::lxc {
namespace {

// One byte for each block, locked by the container that has it, of whichever cluster.
constexpr const char* lock_file = "/run/sublet-ids.lock";

IdsInUse ids_on_host() {
  IdsInUse used;
  for (const char* file : {"/etc/passwd", "/etc/group"})
    used.add_accounts(os::try_read_file(file).value_or(""));
  for (const char* file : {"/etc/subuid", "/etc/subgid"})
    used.add_subordinates(os::try_read_file(file).value_or(""));
  return used;
}

std::uint32_t checked_block(std::uint32_t first) {
  if (ids_on_host().is_free(first)) return first;
  fail(
      "sealed clusters have the ids from {} on, and an account of this host or /etc/subuid has one "
      "of them",
      first);
}

std::uint32_t take_block(const os::Fd& lock, const driver::Tenant& tenant) {
  IdsInUse used = ids_on_host();
  used.add(tenant.uid);
  for (const gid_t group : tenant.groups) used.add(group);
  for (const std::uint32_t first : used.free_blocks()) {
    struct flock byte{.l_type = F_WRLCK, .l_start = first / block_size, .l_len = 1};
    if (::fcntl(lock.get(), F_OFD_SETLK, &byte) == 0) return first;
  }
  fail("no ids between {} and {} are free for a user's own image; see /etc/subuid", first_block_id,
       end_of_blocks);
}

// Exits with errno. The kernel charges what the namespace uses to its maker, and gives the maker
// power over it, so that is neither root nor the tenant.
[[noreturn]] void hold_new_namespace(uid_t maker, int others) {
  if (::prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) != 0 ||
      ::setresuid(maker, maker, maker) != 0 || ::unshare(CLONE_NEWUSER | others) != 0 ||
      !os::try_write_control("/proc/sys/user/max_user_namespaces", "0")) {
    ::_exit(errno);
  }
  ::raise(SIGSTOP);
  ::_exit(0);
}

// With `network` it is a sealed cluster's, and that gets its network namespace.
os::Fd make_namespace(uid_t maker, const std::string& users, const std::string& groups,
                      os::Fd* network = nullptr) {
  const pid_t child = os::fork_into({});
  if (child == 0) hold_new_namespace(maker, network == nullptr ? 0 : CLONE_NEWNET);
  int status = 0;
  ::waitpid(child, &status, WUNTRACED);
  if (!WIFSTOPPED(status))
    fail("cannot make a user namespace: {}", std::strerror(WEXITSTATUS(status)));
  const os::Path process = fmt::format("/proc/{}", child);
  os::Fd made;
  if (network != nullptr)
    *network = os::Fd(::open((process / "ns/net").c_str(), O_RDONLY | O_CLOEXEC));
  if ((network != nullptr || os::try_write_control(process / "setgroups", "deny")) &&
      os::try_write_control(process / "uid_map", users) &&
      os::try_write_control(process / "gid_map", groups)) {
    made = os::Fd(::open((process / "ns/user").c_str(), O_RDONLY | O_CLOEXEC));
  }
  const int cause = errno;
  ::kill(child, SIGKILL);
  ::waitpid(child, nullptr, 0);
  if (!made) fail("cannot give a user namespace its ids: {}", std::strerror(cause));
  return made;
}

// Leaves errno set when it fails.
os::Fd try_view(const os::Path& tree, const os::Fd& ids, unsigned recursive, std::uint64_t flags) {
  os::Fd mount(
      ::open_tree(AT_FDCWD, tree.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | recursive));
  // Private, since what the host mounts there later would come without the map.
  mount_attr change{.attr_set = MOUNT_ATTR_IDMAP | MOUNT_ATTR_NODEV | flags,
                    .propagation = MS_PRIVATE,
                    .userns_fd = static_cast<std::uint64_t>(ids.get())};
  if (!mount ||
      ::mount_setattr(mount.get(), "", AT_EMPTY_PATH | recursive, &change, sizeof change) != 0) {
    return {};
  }
  return mount;
}

}  // namespace

UserNamespace::UserNamespace(const driver::Tenant& tenant)
    : kept_users_{tenant.uid},
      kept_groups_(tenant.groups),
      lock_(os::open_file(lock_file, O_RDWR | O_CREAT | O_NOFOLLOW)),
      first_id_(take_block(lock_, tenant)),
      namespace_(make_namespace(first_id_ + mapped_ids, id_map(first_id_, kept_users_),
                                id_map(first_id_, kept_groups_))),
      all_but_block_(make_namespace(first_id_ + mapped_ids, id_map_without(first_id_),
                                    id_map_without(first_id_))) {}

UserNamespace::UserNamespace(std::uint32_t first_id)
    : first_id_(checked_block(first_id)),
      namespace_(make_namespace(first_id_ + mapped_ids, id_map(first_id_, {}),
                                id_map(first_id_, {}), &network_)) {}

uid_t UserNamespace::root_user() const { return root_on_host(first_id_, kept_users_); }

gid_t UserNamespace::root_group() const { return root_on_host(first_id_, kept_groups_); }

os::Fd UserNamespace::view_of_image(const os::Path& tree) const {
  os::Fd view = try_view(tree, namespace_, 0, MOUNT_ATTR_RDONLY);
  if (!view) {
    fail(
        "cannot mount {} with other owners ({}); that takes a file system such as ext4, XFS or "
        "Btrfs",
        tree.string(), std::strerror(errno));
  }
  return view;
}

os::Fd UserNamespace::guarded_view_of(const os::Path& folder) const {
  return try_view(folder, all_but_block_, AT_RECURSIVE, MOUNT_ATTR_NOSUID);
}

void UserNamespace::enter() const {
  if (::setgroups(0, nullptr) != 0 || ::setns(namespace_.get(), CLONE_NEWUSER) != 0 ||
      ::setresgid(0, 0, 0) != 0 || ::setresuid(0, 0, 0) != 0) {
    os::fail_errno("cannot enter the tenant's user namespace");
  }
}

void attach(const os::Fd& mount, const os::Path& place) {
  os::make_directory(place, 0700);
  if (::move_mount(mount.get(), "", AT_FDCWD, place.c_str(), MOVE_MOUNT_F_EMPTY_PATH) != 0)
    os::fail_errno("cannot mount on {}", place.string());
}

}  // namespace sublet::lxc
