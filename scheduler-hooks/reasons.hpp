// Sentences on why a job does not run. They are worded on demand.
#pragma once

#include <optional>

#include "scheduler-hooks/scheduler.hpp"

namespace sublet::scheduler {

// Why no node could run the job, even if it were up and idle.
std::optional<std::string> why_never(const ClusterView& cluster, const Shape& shape,
                                     Demands demands = Demands::all);
// For a caller who has the siting.
std::optional<std::string> why_never(const ClusterView& cluster, const Shape& shape,
                                     const Siting& siting, Demands demands);

// For a job of that lane, after schedule(). All but its reservation is the same for the whole lane.
std::string why_waiting(const Scheduler& scheduler, const Lane& lane, JobNumber job);

// "in 02:10:00", or "now".
std::string in_words(Time time, Time now);

}  // namespace sublet::scheduler
