#include "lxc/container.hpp"

#include <fcntl.h>
#include <lxc/lxccontainer.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#include "common/driver/host_mounts.hpp"
#include "common/network/links.hpp"
#include "common/network/namespaces.hpp"
#include "common/os/process.hpp"
#include "lxc/id_map.hpp"
#include "lxc/own_root.hpp"
#include "lxc/settings.hpp"

namespace sublet::lxc {
namespace {

struct PutContainer {
  void operator()(lxc_container* container) const { lxc_container_put(container); }
};

// An automounter that restarts takes over a mount of its own that is busy. Any other it replaces,
// which would leave a shared folder dead in the container.
std::vector<os::Fd> hold_automounts(const std::vector<os::Path>& folders) {
  std::vector<os::Fd> held;
  for (const driver::Mount& mount : driver::host_mounts()) {
    const auto is_it = [&](const os::Path& folder) { return canonical(folder) == mount.path; };
    if (mount.is_automatic() && std::ranges::any_of(folders, is_it))
      held.push_back(os::open_file(mount.path, O_PATH));
  }
  return held;
}

// Where / is a shared mount, as under systemd, LXC's own mounts would otherwise show on the host.
// As a slave the namespace still receives the host's later mounts.
void leave_host_mounts() {
  // Without systemd nothing is shared, and a job that sets off an automount would never see it.
  for (const driver::Mount& mount : driver::host_mounts()) {
    if (mount.is_automatic() && !mount.propagates)
      ::mount(nullptr, mount.path.c_str(), nullptr, MS_SHARED, nullptr);
  }
  if (::unshare(CLONE_NEWNS) != 0 ||
      ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0) {
    os::fail_errno("cannot make a mount namespace");
  }
}

// The container inherits it, and it goes with the container's last process.
void enter_network(const driver::GuestNetwork& place, const UserNamespace* ids) {
  if ((ids == nullptr ? ::unshare(CLONE_NEWNET) : ::setns(ids->network(), CLONE_NEWNET)) != 0)
    os::fail_errno("cannot make a network namespace");
  network::plug_in(os::open_file("/proc/self/ns/net", O_RDONLY), place);
  const gid_t first = ids == nullptr ? 0 : ids->root_group();
  network::tune("ipv4/ping_group_range",
                fmt::format("{} {}", first, ids == nullptr ? INT32_MAX : first + mapped_ids - 1));
}

void log_errors_to_stderr(const ContainerSpec& spec) {
  lxc_log log{.name = spec.name.c_str(),
              .lxcpath = spec.state.c_str(),
              .file = "none",
              .level = "ERROR",
              .prefix = "lxc",
              .quiet = false};
  lxc_log_init(&log);
}

}  // namespace

void run_container(const ContainerSpec& spec) try {
  const std::vector<os::Fd> held = hold_automounts(spec.shared_folders);
  leave_host_mounts();
  log_errors_to_stderr(spec);
  const std::unique_ptr<lxc_container, PutContainer> container(
      lxc_container_new(spec.name.c_str(), spec.state.c_str()));
  if (!container) fail("liblxc cannot make the container {}", spec.name);
  std::optional<UserNamespace> ids;
  if (spec.tenant) ids.emplace(*spec.tenant);
  if (spec.sealed_ids != 0) ids.emplace(spec.sealed_ids);
  if (spec.network.is_private()) enter_network(spec.network, ids ? &*ids : nullptr);
  Settings settings = prepare_settings(spec, ids ? &*ids : nullptr);
  for (const auto& [key, value] : settings.keys) {
    if (!container->set_config_item(container.get(), key, value.c_str()))
      fail("liblxc refuses {} = {}", key, value);
  }

  // Only a container in the foreground inherits descriptors.
  container->want_daemonize(container.get(), false);
  container->want_close_all_fds(container.get(), false);
  if (ids) ::fcntl(ids->descriptor(), F_SETFD, 0);
  os::open_file(spec.state / tried_marker, O_WRONLY | O_CREAT);
  if (!container->start(container.get(), 0, os::c_strings(settings.init).data()))
    fail("the container did not start");
} catch (const UnfitRoot&) {
  os::open_file(spec.state / tried_marker, O_WRONLY | O_CREAT);
  throw;
}

void try_confining(const os::Path& directory) {
  constexpr std::uint32_t nobody = 65534;
  leave_host_mounts();
  const UserNamespace ids({.uid = nobody, .gid = nobody, .groups = {nobody}});
  // Only the image is on that file system, and it is the directory itself, so nothing is written.
  const os::Path state = "/dev/shm";
  const os::Fd image = os::open_file(directory, O_PATH | O_DIRECTORY);
  if (::mount("tmpfs", state.c_str(), "tmpfs", 0, "mode=700") != 0)
    os::fail_errno("cannot mount a tmpfs");
  const OwnRoot root(fmt::format("/proc/self/fd/{}", image.get()), state, &ids);
}

}  // namespace sublet::lxc
