// All that can be said of one waiting job.
#pragma once

#include "scheduler-hooks/advice.hpp"

namespace sublet::scheduler {

struct Explanation {
  // Of the nodes that are left after the requirements before it.
  struct Cut {
    std::string requirement;
    std::size_t rules_out = 0;
  };

  struct Part {
    std::size_t nodes = 0;  // of the cluster
    std::vector<Cut> cuts;  // those that rule out any
  };

  struct Rival {
    Rank rank;
    std::string user;
  };

  bool can_run = true;
  std::string reason;                  // empty if it starts at once
  std::vector<std::string> nodes_now;  // where it then starts
  std::vector<Part> parts;

  // The jobs before it in line that could use any of the same hosts, and the first few of them.
  std::uint64_t jobs_ahead = 0;
  std::vector<Rival> ahead;
  std::string score;

  std::optional<Reservation> reservation;
  std::optional<Time> expected_start;
  std::string no_expectation;  // why there is none
  std::optional<Flag> flag;
  std::optional<Advice> advice;
};

// The job must be in one of the lanes.
Explanation explain(Scheduler scheduler, JobNumber job, Seconds too_long, const GivesUp& gives_up);

// What can be said without a copy of the scheduler, and so without a look ahead. The job need not
// be in a lane.
Explanation outline(const Scheduler& scheduler, const Lane& lane, JobNumber job, Seconds too_long);

}  // namespace sublet::scheduler
