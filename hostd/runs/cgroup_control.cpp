#include "hostd/runs/cgroup_control.hpp"

#include <algorithm>

#include "common/driver/tenancy.hpp"
#include "common/os/cgroup_limits.hpp"
#include "common/os/cgroup_memory.hpp"
#include "common/os/cgroup_processes.hpp"
#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/wire/convert.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;
using driver::Pace;

os::Cgroup group_for(const CgroupTree& tree, const pb::Start& order, bool guest) {
  const RunId run = wire::to_model(order.run());
  if (!order.has_within()) return tree.for_run(run, guest);
  return tree.for_run(wire::to_model(order.within()), guest).child("run-" + to_string(run));
}

// Locked pages and the like stay behind after any paging.
bool has_left(Bytes before, Bytes after) { return after <= std::max(before / 20, 8 * mebibyte); }

}  // namespace

CgroupControl::CgroupControl(wire::EventLoop& loop, CgroupTree& tree, const Topology& topology,
                             const pb::Start& order, bool guest)
    : loop_(loop),
      tree_(tree),
      group_(group_for(tree, order, guest)),
      guest_(guest),
      is_node_(order.has_node()),
      has_tenant_(order.image().untrusted() || order.has_account() || order.node().first_id() != 0),
      has_claim_(order.demand().memory() > 0),
      memory_limit_(order.demand().memory()),
      swap_limit_(has_claim_ ? order.demand().swap() : os::any_swap),
      topology_(topology),
      freezing_(loop),
      wakefulness_limit_(loop) {
  // A run that an older version started is in fewer hierarchies. The others stay empty.
  try {
    if (exists(group_.branches().front().path())) group_.create();
  } catch (const std::exception& error) {
    log::warning("{}", error.what());
  }
  MemoryWatch* watch = tree.memory_watch();
  if (watch == nullptr || order.demand().admin() || order.has_within()) return;
  if (!has_claim_) memory_limit_ = watch->offered();
  watched_ = watch->watch({.describe = [this] { return describe_memory(); },
                           .page_out = [this] { start_pager(); },
                           .kill = [this] { kill_for_memory(); }});
}

std::vector<os::Fd> CgroupControl::prepare(pb::ToAgent::Launch& launch) {
  try {
    group_.create();
  } catch (const Error&) {
    tree_.mend();
    group_.create();
  }
  if (memory_limit_ > 0) limit_memory();
  if (launch.process_limit() > 0) os::limit_processes(group_, launch.process_limit());
  if (is_node_) {
    group_.delegate_controllers();
    cgroup().create();
  }
  std::vector<os::Fd> descriptors =
      has_tenant_ ? driver::entrances_for_tenant(cgroup()) : cgroup().entrances();
  if (launch.needs_lease()) {
    os::Brake brake = os::brake_of(group_);
    launch.set_brake(brake.word);
    descriptors.push_back(std::move(brake.file));
  }
  return descriptors;
}

void CgroupControl::pin(std::span<const unsigned> cpus) {
  if (const auto real = topology_.real_cpus(cpus); !real.empty()) os::pin_to_cpus(group_, real);
}

void CgroupControl::set_pace(Pace pace, wire::Callback done) {
  pace_ = pace;
  on_pace_set_ = std::move(done);
  // The pager lowers the memory limit as it goes, so the run may go on only after it has returned.
  if (pager_.joinable() && pace != Pace::frozen) pager_.request_stop();
  const bool pager_is_leaving = pager_.joinable() && pager_.get_stop_token().stop_requested();
  if (!pager_is_leaving) apply_pace();
}

void CgroupControl::apply_pace() {
  if (!group_.exists()) return;  // the last daemon died before the launch, which is yet to come
  if (pace_ == Pace::full) restore_memory_limit();
  if (pace_ != Pace::frozen) paged_out_ = false;
  driver::set_pace(group_, pace_);
  // Or else an owner who has claimed no memory would be swapped out in this run's stead.
  if (pace_ == Pace::frozen && has_claim_) os::allow_swap(group_);
  freezing_.await([this] { return pace_ != Pace::frozen || os::is_frozen(group_); }, 1s,
                  [this](bool) { std::exchange(on_pace_set_, [] {})(); });
}

void CgroupControl::limit_memory() {
  os::limit_memory(group_, lifted_ ? 0 : memory_limit_, swap_limit_);
}

// v1 refuses a limit that the run is over, which is no reason to leave it frozen.
void CgroupControl::restore_memory_limit() {
  try {
    limit_memory();
    limit_is_due_ = false;
  } catch (const Error& error) {
    if (!std::exchange(limit_is_due_, true)) log::warning("{}", error.what());
  }
}

void CgroupControl::lift_memory_limit(bool lifted) {
  if (lifted_ && !lifted) meter_.read(group_);  // the peak until now was not the job's
  lifted_ = lifted;
  was_lifted_ |= lifted;
  // A pager would undo it, and is followed by apply_pace() before the run goes on.
  if (was_lifted_ && !pager_.joinable() && group_.exists()) restore_memory_limit();
}

// A process that has been told to freeze cannot return to its own code. One at idle priority may
// take milliseconds to get a CPU and say so, and the owner would gain nothing by waiting for that.
Milliseconds CgroupControl::patience_for_stopping() const { return 0ms; }

void CgroupControl::signal(int number) { os::signal_all(group_, number); }

bool CgroupControl::kill(bool /*at_any_cost*/) {
  pager_.request_stop();
  if (!os::has_processes(group_)) return !pager_.joinable();
  os::kill_all(group_);
  if (guest_ && !std::exchange(killed_, true)) {
    os::limit_cpu_percent(group_, 0);
    awake_to_die_ = tree_.wake_guests();
    wakefulness_limit_.start(2s, [this] { awake_to_die_.reset(); });
  }
  return false;
}

void CgroupControl::clean_up() {
  awake_to_die_.reset();
  watched_.reset();
  group_.remove();
}

pb::Usage CgroupControl::measure() {
  if (limit_is_due_ && pace_ == Pace::full && !pager_.joinable()) {
    restore_memory_limit();
    if (limit_is_due_ && !lifted_ && memory_limit_ > 0 && os::held_memory(group_) > memory_limit_)
      killed_for_memory_ = true;  // as v2 would have it; the run sees to the killing
  }
  pb::Usage usage = meter_.read(group_);
  if (lifted_) {
    usage.clear_peak_memory();
    usage.clear_peak_virtual();
  }
  // One member's excess is not to end the cluster.
  if (is_node_) {
    usage.clear_oom_kills();
    usage.clear_refused_forks();
  }
  pb::Usage also;
  // That figure has the pages that the process shares with other jobs, which no limit counts.
  const Bytes ceiling = memory_limit_ > 0 ? memory_limit_ : largest_process_;
  also.set_peak_memory(was_lifted_ ? 0 : std::min(largest_process_, ceiling));
  also.set_oom_kills(killed_for_memory_ ? 1 : 0);
  driver::accumulate(usage, also);
  return usage;
}

// The agent knows how large the script or any process that it waited for has been, however briefly.
void CgroupControl::on_report(const pb::AgentRun& report) {
  largest_process_ = report.usage().peak_memory();
}

Footprint CgroupControl::footprint() const { return {os::held_memory(group_), os::free_swap()}; }

MemoryHolder CgroupControl::describe_memory() const {
  const bool is_frozen = pace_ == Pace::frozen;
  return {
      .held = os::held_memory(group_),
      .is_guest = guest_,
      .has_claim = has_claim_,
      .can_page_out = is_frozen && !paged_out_ && os::free_swap() > 0,
      // A run whose cards' contents are on their way is judged when they have arrived.
      .is_leaving = killed_ || killed_for_memory_ || pager_.joinable() || (lifted_ && !is_frozen)};
}

void CgroupControl::kill_for_memory() {
  log::warning("jobs hold more memory than the host offers; killing {}, which has {}",
               group_.branches().front().name.filename().string(),
               approximate_size(os::held_memory(group_)));
  killed_for_memory_ = true;
  kill(true);
}

void CgroupControl::move_memory_out(const std::function<void(bool)>& done) {
  on_memory_moved_ = done;
  if (!pager_.joinable()) start_pager();
}

void CgroupControl::start_pager() {
  const Bytes before = os::held_memory(group_);
  const auto finish = lifetime_.guard([this, before] {
    const bool cancelled = pager_.get_stop_token().stop_requested();
    pager_.join();
    const auto done = std::exchange(on_memory_moved_, nullptr);
    paged_out_ = !cancelled;
    try {
      if (cancelled && !killed_) apply_pace();
    } catch (const Error& error) {
      log::warning("{}", error.what());
    }
    if (!cancelled && done) done(has_left(before, os::held_memory(group_)));
  });
  pager_ = std::jthread([&loop = loop_, group = group_, finish](const std::stop_token& stop) {
    os::page_out(group, stop);
    loop.post(finish);
  });
}

}  // namespace sublet::hostd
