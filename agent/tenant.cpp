#include "agent/tenant.hpp"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "common/driver/boot_scripts.hpp"
#include "common/os/process.hpp"

namespace sublet::agent {
namespace {

// Enough to install packages. With fewer than the agent has, root cannot trace it or its children,
// which are outside the job's cgroup and hold descriptors of the host's.
constexpr std::array roots_capabilities{CAP_CHOWN, CAP_DAC_OVERRIDE, CAP_FOWNER, CAP_FSETID,
                                        CAP_KILL,  CAP_SETGID,       CAP_SETUID, CAP_SYS_CHROOT};

// In a sealed cluster the network is the node's own, and packages set capabilities on files.
constexpr std::array admins_capabilities{CAP_NET_BIND_SERVICE, CAP_NET_RAW, CAP_SETFCAP};

bool confined = false;
std::optional<uid_t> tenants_uid;
gid_t tenants_gid = 0;

void check(int result, std::string_view action) {
  if (result != 0) os::fail_errno("cannot {}", action);
}

// Of the programs that are executed from now on.
void bound_capabilities(bool is_sealed) {
  for (int number = 0; ::prctl(PR_CAPBSET_READ, number) >= 0; ++number) {
    if (is_sealed && std::ranges::count(admins_capabilities, number) > 0) continue;
    if (std::ranges::count(roots_capabilities, number) == 0)
      check(::prctl(PR_CAPBSET_DROP, number), "give up a capability");
  }
}

// Each change undoes these. LXC had asked for the second.
void after_changing_user() {
  check(::prctl(PR_SET_DUMPABLE, 0), "forbid tracing");
  check(::prctl(PR_SET_PDEATHSIG, SIGKILL), "follow the container's monitor");
}

// Private, or an automount that comes later would be writable.
void make_read_only(const std::vector<os::Path>& folders) {
  if (folders.empty()) return;
  check(::unshare(CLONE_NEWNS), "make a mount namespace");
  for (const os::Path& folder : folders) {
    mount_attr change{.attr_set = MOUNT_ATTR_RDONLY, .propagation = MS_PRIVATE};
    check(::mount_setattr(AT_FDCWD, folder.c_str(), AT_RECURSIVE, &change, sizeof change),
          fmt::format("make {} read-only", folder.string()));
  }
}

}  // namespace

void confine(const Confinement& confinement) {
  if (::getpid() != 1) fail("only a container's init can have a tenant");
  // sshd gives a terminal to its user, which it can only if the terminal's group is one of its own.
  if (confinement.terminals != 0) {
    const std::string options =
        fmt::format("gid={},mode=620,ptmxmode=666,max=1024", confinement.terminals);
    check(
        ::mount(nullptr, "/dev/pts", nullptr, MS_REMOUNT | MS_NOSUID | MS_NOEXEC, options.c_str()),
        "hand over the terminals");
  }
  const os::Fd user_namespace(confinement.user_namespace);
  const std::vector<gid_t> groups = confinement.tenant.value_or(driver::Tenant()).groups;
  // Nobody can change a tenant's in there.
  check(::setgroups(groups.size(), groups.data()), "take the tenant's groups");
  check(::setns(user_namespace.get(), CLONE_NEWUSER), "enter the tenant's user namespace");
  check(::setresgid(0, 0, 0), "take the namespace's root group");
  check(::setresuid(0, 0, 0), "become the namespace's root");
  bound_capabilities(!confinement.tenant);
  after_changing_user();
  if (!confinement.unguarded.empty())
    check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "disarm setuid programs");
  confined = true;
  if (!confinement.tenant) return;
  tenants_uid = confinement.tenant->uid;
  tenants_gid = confinement.tenant->gid;
}

void run_boot_scripts_for_tenant(const Confinement& confinement) {
  const os::Pipe failure = os::make_pipe();
  const pid_t runner = os::fork_into({});
  if (runner == 0) {
    try {
      make_read_only(confinement.unguarded);
      driver::run_boot_scripts();
    } catch (const std::exception& error) {
      os::write_all(failure.write.get(), error.what());
      ::_exit(1);
    }
    ::_exit(0);
  }
  int status = 0;
  while (::wait(&status) != runner) {
  }
  ::kill(-1, SIGKILL);
  while (::waitpid(-1, nullptr, __WALL) > 0) {
  }
  if (status == 0) return;
  if (WIFSIGNALED(status)) fail("the boot scripts were killed");
  os::set_nonblocking(failure.read.get());
  fail("{}", os::read_all(failure.read.get()));
}

void make_files_as_tenant(const std::function<void()>& action) {
  if (!tenants_uid) return action();
  ::setfsgid(tenants_gid);
  ::setfsuid(*tenants_uid);
  action();
  ::setfsuid(0);
  ::setfsgid(0);
  after_changing_user();
}

bool is_confined() { return confined; }

std::optional<uid_t> sole_user() { return tenants_uid; }

}  // namespace sublet::agent
