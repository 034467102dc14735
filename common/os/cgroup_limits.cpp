#include "common/os/cgroup_limits.hpp"

#include <libcgroup.h>
#include <unistd.h>

#include <memory>

#include "common/model/job.hpp"
#include "common/model/text.hpp"

namespace sublet::os {
namespace {

constexpr unsigned cpu_period_us = 100'000;
constexpr std::uint64_t most_processes = 1 << 22;  // that the kernel can number

struct FreeCgroup {
  void operator()(cgroup* group) const { cgroup_free(&group); }
};

void check(int result, const Cgroup::Branch& branch, std::string_view setting) {
  if (result == 0) return;
  fail("cannot set {} of {}: {}", setting, branch.path().string(), cgroup_strerror(result));
}

bool has_setting(const Cgroup::Branch& branch, const char* setting) {
  return ::access((branch.path() / setting).c_str(), F_OK) == 0;
}

const char* swap_setting(const Cgroup::Branch& branch) {
  return branch.unified() ? "memory.swap.max" : "memory.memsw.limit_in_bytes";
}

// For what is set at each start of a job. libcgroup reads /proc/mounts at every call.
void write(const Cgroup::Branch& branch, const char* setting, const std::string& value) {
  if (!try_write_control(branch.path() / setting, value))
    fail_errno("cannot set {} of {}", setting, branch.path().string());
}

// Only values go through libcgroup. Its call that creates a v2 group also enables controllers in
// every ancestor, and those are not ours to change.
void set(const Cgroup::Branch& branch, const std::string& setting, const std::string& value) {
  static const int initialised = cgroup_init();
  check(initialised, branch, setting);
  const std::unique_ptr<cgroup, FreeCgroup> group(cgroup_new_cgroup(branch.name.c_str()));
  const std::string controller_name = setting.substr(0, setting.find('.'));
  cgroup_controller* controller = cgroup_add_controller(group.get(), controller_name.c_str());
  if (controller == nullptr) check(ECGROUPNOTMOUNTED, branch, setting);
  check(cgroup_set_value_string(controller, setting.c_str(), value.c_str()), branch, setting);
  check(cgroup_modify_cgroup(group.get()), branch, setting);
}

}  // namespace

void limit_memory(const Cgroup& group, Bytes limit, Bytes swap) {
  const Cgroup::Branch* branch = group.branch_of("memory");
  if (branch == nullptr) return;
  const std::string none = branch->unified() ? "max" : "-1";
  const std::string value = limit > 0 ? std::to_string(limit) : none;
  const bool counts_swap = has_setting(*branch, swap_setting(*branch));
  const bool limits_swap = limit > 0 && swap < any_swap - limit;
  // v1 wants the limit with swap at or above the one without, at every moment. And v2 kills if it
  // cannot get beneath a new limit, so the way into swap is closed last.
  if (counts_swap && !limits_swap) write(*branch, swap_setting(*branch), none);
  if (branch->unified()) {
    write(*branch, "memory.max", value);
    write(*branch, "memory.high", none);  // which page_out lowers before Linux 5.19
  } else {
    write(*branch, "memory.limit_in_bytes", value);
  }
  if (counts_swap && limits_swap)
    write(*branch, swap_setting(*branch), std::to_string(branch->unified() ? swap : limit + swap));
}

bool can_limit_swap(const Cgroup& group) {
  const Cgroup::Branch* branch = group.branch_of("memory");
  return branch != nullptr && has_setting(*branch, swap_setting(*branch));
}

void limit_processes(const Cgroup& group, std::uint64_t limit) {
  if (const auto* branch = group.branch_of("pids"))
    write(*branch, "pids.max",
          limit > 0 && limit <= most_processes ? std::to_string(limit) : "max");
}

void pin_to_cpus(const Cgroup& group, std::span<const unsigned> cpus) {
  const Cgroup::Branch* branch = group.branch_of("cpuset");
  if (branch == nullptr) return;
  const std::string list = format_cpu_list(cpus);
  // On v1 the groups beneath do not follow, and must stay within this one at every moment.
  if (!branch->unified() && hard_link_count(branch->path()) > 2) {
    write(*branch, "cpuset.cpus",
          fmt::format("{},{}", list, trim(read_file(branch->path() / "cpuset.cpus"))));
    for (const auto& entry : std::filesystem::directory_iterator(branch->path())) {
      if (entry.is_directory()) try_write_control(entry.path() / "cpuset.cpus", list);
    }
  }
  write(*branch, "cpuset.cpus", list);
}

void limit_cpu_percent(const Cgroup& group, unsigned percent) {
  const Cgroup::Branch* branch = group.branch_of("cpu");
  if (branch == nullptr) return;
  const std::string quota_us = std::to_string(percent * (cpu_period_us / 100));
  if (branch->unified()) {
    set(*branch, "cpu.max", fmt::format("{} {}", percent > 0 ? quota_us : "max", cpu_period_us));
  } else {
    set(*branch, "cpu.cfs_quota_us", percent > 0 ? quota_us : "-1");
  }
}

void set_idle(const Cgroup& group, bool idle) {
  const Cgroup::Branch* branch = group.branch_of("cpu");
  if (branch == nullptr) return;
  if (has_setting(*branch, "cpu.idle")) {
    set(*branch, "cpu.idle", idle ? "1" : "0");
  } else if (branch->unified()) {  // before Linux 5.15, the least weight comes closest
    set(*branch, "cpu.weight", idle ? "1" : "100");
  } else {
    set(*branch, "cpu.shares", idle ? "2" : "1024");
  }
}

}  // namespace sublet::os
