#include "hostd/cgroup_tree.hpp"

#include <algorithm>

#include "common/os/cgroup_limits.hpp"
#include "common/os/cgroup_processes.hpp"
#include "common/os/log.hpp"
#include "common/os/machine.hpp"

namespace sublet::hostd {
namespace {

void try_set_idle(const os::Cgroup& group, bool idle) noexcept {
  try {
    if (group.exists()) os::set_idle(group, idle);
  } catch (const std::exception& error) {
    log::write(log::Level::warning, error.what());
  }
}

}  // namespace

CgroupTree::CgroupTree(const Incarnation& incarnation)
    : base_is_inherited_(incarnation.base_is_inherited) {
  if (!os::can_freeze(incarnation.base)) return;
  base_ = incarnation.base;
  main_ = base_.child(incarnation.cgroup_name());
  guests_ = base_.child(incarnation.cgroup_name() + "-guests");
}

void CgroupTree::create() const {
  main_.create();
  guests_.create();
  // An inherited base may be a scope of systemd's, which would vanish with the last slot in it.
  if (base_is_inherited_ || !base_.delegate_controllers()) {
    const os::Cgroup daemon = main_.child("daemon");
    daemon.create();
    daemon.enter();
    base_.delegate_controllers();
  }
  main_.delegate_controllers();
  guests_.delegate_controllers();
  os::set_idle(guests_, true);
}

void CgroupTree::mend() const {
  if (!usable() || (main_.exists() && guests_.exists())) return;
  log::warning("something has removed the host's cgroups; making them again");
  create();
  if (guests_memory_ > 0) os::limit_memory(guests_, guests_memory_, os::any_swap);
}

bool CgroupTree::remove() const {
  os::kill_all(main_);
  os::kill_all(guests_);
  const bool main_removed = main_.remove();
  return guests_.remove() && main_removed;
}

// The guests' limit is for when the watch is too slow or the daemon is away, and so lies halfway
// into the reserve. The owners' group can have none, as the kernel might then kill an agent. Nor
// can one with a virtual machine in it, which needs more than its jobs do and is bounded anyway.
void CgroupTree::keep_reserve(wire::EventLoop& loop, const HostConfig& config) {
  if (main_.branch_of("memory") == nullptr) return;
  memory_watch_ = std::make_unique<MemoryWatch>(loop, config.memory, std::vector{main_, guests_});
  const bool has_machine = std::ranges::any_of(config.slots, &SlotConfig::is_guest_machine);
  const Bytes halfway = std::max(config.memory, config.memory / 2 + os::physical_memory() / 2);
  guests_memory_ = has_machine ? 0 : halfway;
  try {
    os::limit_memory(guests_, guests_memory_, os::any_swap);
  } catch (const Error& error) {
    log::warning("{}", error.what());
  }
}

std::vector<std::string> CgroupTree::shortcomings() const {
  if (!usable()) {
    return {
        "there are no cgroups for this user: memory and CPU limits are not enforced, nor is nproc, "
        "guests are stopped with SIGSTOP, which they can undo, and throttle stops them too"};
  }
  std::vector<std::string> sentences;
  const auto need = [&](std::string_view controller, std::string_view loss) {
    if (main_.branch_of(controller) != nullptr) return;
    sentences.push_back(
        fmt::format("the cgroup controller {} is not delegated to Sublet: {}", controller, loss));
  };
  need("memory", "memory is neither limited nor measured, and cannot be paged out");
  need("cpu", "guests do not yield to other processes, and throttle freezes them");
  need("cpuset", "jobs are not pinned to their CPUs");
  need("pids", "nproc and max_processes are not enforced");
  if (main_.branch_of("memory") != nullptr && !os::can_limit_swap(main_) && os::free_swap() > 0) {
    sentences.emplace_back(
        "the kernel does not count swap by cgroup, so jobs can swap beyond mem and vmem; boot it "
        "with swapaccount=1");
  }
  return sentences;
}

const os::Cgroup& CgroupTree::parent_of(const SlotConfig& slot) const {
  return slot.is_guest_machine() ? guests_ : main_;
}

os::Cgroup CgroupTree::for_slot(const SlotConfig& slot) const {
  return parent_of(slot).child("slot-" + slot.name);
}

os::Cgroup CgroupTree::for_own_slot(const SlotConfig& pool, std::string_view run) const {
  return parent_of(pool).child(fmt::format("own-{}", run));
}

os::Cgroup CgroupTree::for_run(RunId run, bool guest) const {
  return (guest ? guests_ : main_).for_jobs().child("run-" + to_string(run));
}

CgroupTree::Wakefulness CgroupTree::wake_guests() {
  if (auto token = awake_.lock()) return token;
  try_set_idle(guests_, false);
  Wakefulness token(this, [guests = guests_](void*) { try_set_idle(guests, true); });
  awake_ = token;
  return token;
}

}  // namespace sublet::hostd
