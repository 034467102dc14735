#include "hostd/incarnation.hpp"

#include "common/model/text.hpp"
#include "common/os/machine.hpp"

namespace sublet::hostd {

std::string chosen_cgroups() {
  std::string own = os::try_read_file("/proc/self/cgroup").value_or("");
  const char* delegated = std::getenv("SUBLET_CGROUP");
  if (delegated == nullptr) return own;
  std::string chosen = fmt::format("0::{}\n", delegated);
  if (os::Cgroup::parse(chosen).empty()) {
    fail(
        "SUBLET_CGROUP: {} is not a v2 cgroup that you may write to; name it as /proc/self/cgroup "
        "would",
        delegated);
  }
  for (const std::string_view line : split(own, '\n')) {
    if (!line.empty() && !line.starts_with("0::")) chosen += fmt::format("{}\n", line);
  }
  return chosen;
}

// The file's lines are the boot's id, the tag, and the text of /proc/self/cgroup.
Incarnation Incarnation::current(const os::ClusterDir& dir) {
  const std::string boot = os::boot_id() + "\n";
  const std::string recorded = os::try_read_file(dir.host_incarnation()).value_or("");
  const auto tag_end = recorded.find('\n', boot.size());

  Incarnation incarnation{fmt::format("{:012x}", os::random_number() >> 16)};
  if (recorded.starts_with(boot) && tag_end != std::string::npos) {
    const std::string base = recorded.substr(tag_end + 1);
    incarnation = {recorded.substr(boot.size(), tag_end - boot.size()), os::Cgroup::parse(base)};
    // systemd removes a scope once it is empty; then there is nothing to adopt in it either.
    if (incarnation.base.child(incarnation.cgroup_name()).exists()) {
      incarnation.base_is_inherited = base != chosen_cgroups();
      return incarnation;
    }
  }
  const std::string own = chosen_cgroups();
  os::replace_file(dir.host_incarnation(), fmt::format("{}{}\n{}", boot, incarnation.tag, own));
  incarnation.base = os::Cgroup::parse(own);
  return incarnation;
}

}  // namespace sublet::hostd
