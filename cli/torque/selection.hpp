// Choosing jobs by their attributes, for qselect and for libtorque's pbs_selstat.
#pragma once

#include <functional>
#include <span>

#include "common/wire/client.hpp"

namespace sublet::torque {

struct Criterion {
  enum class Relation { eq, ne, ge, gt, le, lt };

  std::string attribute;  // as in `qstat -f`; User_List stands for the owner
  Relation relation = Relation::eq;
  std::string value;  // a time in seconds since the epoch
};

// Throws Fault::bad_value for a value that cannot be compared with the job's.
bool meets(const pb::JobSummary& job, const Criterion& criterion);

// Arrays come as their tasks. The jobs have their attributes if `full` is set.
void select_jobs(wire::Client& client, std::span<const Criterion> criteria, bool full,
                 const std::function<void(const pb::JobSummary&)>& take);

// The names in "ann,bob@head".
std::vector<std::string> users_in(std::string_view list);

}  // namespace sublet::torque
