#include "lxc/lxc_driver.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>

#include "common/driver/tenancy.hpp"
#include "common/os/cgroup_limits.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"
#include "lxc/container.hpp"

namespace sublet::lxc {
namespace {

// Version numbers would not tell: distributions port these features back, and sites switch them
// off. So each file system is tried, once.
bool can_confine_on(os::Path directory) try {
  static std::map<dev_t, bool> known;
  struct stat status{};
  while (::stat(directory.c_str(), &status) != 0 && directory.has_relative_path())
    directory = directory.parent_path();
  if (!known.contains(status.st_dev)) {
    known[status.st_dev] =
        os::run({{os::sibling_program("sublet-lxc"), "--probe", directory}}).status == 0;
  }
  return known[status.st_dev];
} catch (const std::exception&) {
  return false;
}

// A tenant's boot scripts run in the slot's own group, and so does the making of a sealed cluster's
// accounts, from files that its root controls.
void limit_own_group(const driver::SlotSpec& spec) {
  constexpr Bytes for_agent_and_shell = 256 * mebibyte;
  constexpr std::uint64_t most_processes = 1024;
  if (spec.memory > 0) os::limit_memory(spec.cgroup, spec.memory + for_agent_and_shell);
  os::limit_cpu_percent(spec.cgroup, 100 * spec.cpus);
  os::limit_processes(spec.cgroup, most_processes);
}

}  // namespace

driver::Capabilities LxcDriver::capabilities() const {
  return {.confines = ::geteuid() == 0 && can_confine_on(spec().directory)};
}

bool LxcDriver::has_tried_root() const {
  return ::access((state() / tried_marker).c_str(), F_OK) == 0;
}

std::vector<std::string> LxcDriver::prepare() {
  if (spec().cgroup.empty())
    fail("containers need cgroups, and there are none to write to; use the driver native");
  driver::check_tenancy(spec());
  clean_up();
  os::make_directory(state(), 0700);
  std::vector<std::string> command{os::sibling_program("sublet-lxc"), spec().name, state()};
  if (!spec().root.empty()) {
    command.push_back(spec().root);
    command.insert(command.end(), spec().shared_folders.begin(), spec().shared_folders.end());
    command.emplace_back("--");
    command.insert(command.end(), spec().files.begin(), spec().files.end());
    for (const os::Path& script : spec().boot_scripts)
      command.push_back("--boot=" + script.string());
  }
  if (spec().tenant) command.push_back("--tenant=" + driver::to_argument(*spec().tenant));
  if ((spec().tenant && !spec().boot_scripts.empty()) || spec().sealed_ids != 0)
    limit_own_group(spec());
  if (spec().network.is_private())
    command.push_back("--network=" + driver::to_argument(spec().network));
  if (spec().sealed_ids != 0) command.push_back(fmt::format("--sealed={}", spec().sealed_ids));
  if (!spec().volume.empty()) command.push_back("--volume=" + spec().volume.string());
  for (const os::Path& device : spec().devices) command.push_back("--device=" + device.string());
  for (const os::Path& library : spec().driver_libraries)
    command.push_back("--library=" + library.string());
  return command;
}

// A job may have written millions of files to its root, or nested them deeper than a path can be.
bool LxcDriver::discard_bulk() try {
  if (!remover_) {
    const os::Path changes = state() / "changes";
    const auto rm = os::find_program("rm");
    if (!rm || !exists(changes)) return true;
    os::Pipe pipe = os::make_pipe();
    os::spawn_detached(
        {.arguments = {*rm, "-rf", "--", changes}, .descriptors = {-1, pipe.write.get()}});
    remover_ = std::move(pipe.read);
  }
  pollfd ended{.fd = remover_.get(), .events = POLLIN};
  if (::poll(&ended, 1, 0) <= 0) return false;
  remover_ = {};
  return true;
} catch (const std::exception&) {
  return true;  // clean_up() does it, or says why not
}

// Safe, because whatever is mounted in there is mounted only in the helper's own namespace.
void LxcDriver::clean_up() { std::filesystem::remove_all(state()); }

}  // namespace sublet::lxc
