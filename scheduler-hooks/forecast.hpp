// What would happen if every job used all of its walltime, and no other job or owner came.
#pragma once

#include "scheduler-hooks/scheduler.hpp"

namespace sublet::scheduler {

// Asked between steps. What is known by then is still true.
using GivesUp = std::function<bool()>;

struct Forecast {
  std::map<JobNumber, Time> starts;  // after any boots
  Time reached{};                    // no other job starts before this
  bool is_complete = false;          // nor at any time that can be known
};

// Stops early once `job` has started, or at the horizon.
Forecast forecast(Scheduler scheduler, const GivesUp& gives_up, JobNumber job = 0,
                  Time horizon = Time::max());

struct Flag {
  enum class Kind { never, long_wait };

  Kind kind = Kind::never;
  std::string why;
};

std::string_view name_of(Flag::Kind kind);

// If its wait will exceed `too_long`, unless that is 0.
std::optional<Flag> flag_for_wait(const Forecast& future, JobNumber job, Time since, Time now,
                                  Seconds too_long);
// By the wait so far, or because it can no longer run.
std::optional<Flag> flag_without_forecast(const Scheduler& scheduler, const SharedShape& shape,
                                          Time since, Seconds too_long);
// Those too that can no longer run.
std::map<JobNumber, Flag> find_flags(const Scheduler& scheduler, const Forecast& future,
                                     Seconds too_long);

}  // namespace sublet::scheduler
