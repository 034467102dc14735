#include "scheduler-hooks/forecast.hpp"

#include "scheduler-hooks/quotas.hpp"
#include "scheduler-hooks/reasons.hpp"

namespace sublet::scheduler {
namespace {

std::optional<std::string> why_no_longer(const Scheduler& scheduler, const SharedShape& shape) {
  const ClusterView& cluster = scheduler.cluster();
  if (auto never = why_never_allowed(cluster, *shape)) return never;
  if (!why_never(cluster, *shape, scheduler.siting_of(shape), Demands::all)) return std::nullopt;
  return why_never(cluster, *shape, Demands::standing);
}

}  // namespace

Forecast forecast(Scheduler scheduler, const GivesUp& gives_up, JobNumber job, Time horizon) {
  Forecast future;
  while (true) {
    future.reached = scheduler.cluster().now;
    if (future.reached > horizon) return future;
    for (const Placement& placement : scheduler.schedule().placements)
      future.starts[placement.job] = placement.ready_at;
    future.is_complete = scheduler.lanes().empty();
    if (future.is_complete || future.starts.contains(job) || gives_up()) return future;
    future.is_complete = !scheduler.skip_ahead();
    if (future.is_complete) return future;
  }
}

std::string_view name_of(Flag::Kind kind) { return kind == Flag::Kind::never ? "never" : "long"; }

std::optional<Flag> flag_for_wait(const Forecast& future, JobNumber job, Time since, Time now,
                                  Seconds too_long) {
  const auto start = future.starts.find(job);
  // A job that no end would help may yet start at any moment, as when its host returns.
  const Time at_least = future.is_complete ? now : future.reached;
  const Time wait = (start == future.starts.end() ? at_least : start->second) - since;
  if (too_long == Seconds::zero() || wait <= too_long) return std::nullopt;
  return Flag{Flag::Kind::long_wait, "its wait exceeds " + format_duration(too_long)};
}

std::optional<Flag> flag_without_forecast(const Scheduler& scheduler, const SharedShape& shape,
                                          Time since, Seconds too_long) {
  const ClusterView& cluster = scheduler.cluster();
  if (const auto never = why_no_longer(scheduler, shape)) return Flag{Flag::Kind::never, *never};
  return flag_for_wait({.reached = cluster.now}, 0, since, cluster.now, too_long);
}

std::map<JobNumber, Flag> find_flags(const Scheduler& scheduler, const Forecast& future,
                                     Seconds too_long) {
  const ClusterView& cluster = scheduler.cluster();
  std::map<JobNumber, Flag> flags;
  scheduler.lanes().visit(cluster, scheduler.usage(), [&](const Lane& lane, double /*floor*/) {
    const auto never =
        future.starts.contains(lane.head()) ? std::nullopt : why_no_longer(scheduler, lane.shape);
    for (const auto& [job, since] : lane.jobs) {
      const auto flag = never ? Flag{Flag::Kind::never, *never}
                              : flag_for_wait(future, job, since, cluster.now, too_long);
      if (flag) flags[job] = *flag;
    }
  });
  return flags;
}

}  // namespace sublet::scheduler
