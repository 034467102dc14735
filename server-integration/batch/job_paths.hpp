// Where a job's output goes, and whether its nodes see that place.
#pragma once

#include "server-integration/batch/access.hpp"
#include "server-integration/batch/job.hpp"

namespace sublet::server {

// Fills in the defaults and the variables. Throws for what is no path.
void resolve_paths(pb::JobOptions& options, const Caller& caller, const pb::JobRecord& job,
                   const Settings& settings);

std::optional<std::string> warning_of_unshared(const pb::JobOptions& options,
                                               std::span<const scheduler::Place> places);
// For a job in a sealed cluster.
std::optional<std::string> warning_of_sealed(const pb::JobOptions& options, const Caller& caller);

}  // namespace sublet::server
