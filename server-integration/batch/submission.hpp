#pragma once

#include "server-integration/batch/access.hpp"
#include "server-integration/batch/job.hpp"
#include "server-integration/clusters/registry.hpp"
#include "server-integration/store/store.hpp"

namespace sublet::server {

struct Submission {
  pb::JobRecord record;  // without its times
  JobContents contents;
  std::vector<std::string> warnings;
  std::optional<ClusterChange> cluster;  // to be stored with it
};

// Whether a job that could never run is refused, or left for a dry run to explain.
enum class Feasibility { required, ignored };

// Checks what qsub sent, trusting none of it, and fills in the defaults for the job that is to have
// this number. Throws the reason for a refusal.
Submission accept(const pb::Submit& request, const Caller& caller, JobNumber number,
                  const Settings& settings, const scheduler::ClusterView& cluster,
                  Feasibility feasibility = Feasibility::required);
// The same for a member's job in the cluster that `founder` holds, which has those `nodes`.
Submission accept_within(const pb::Submit& request, const Caller& caller, JobNumber number,
                         const Settings& settings, const pb::JobRecord& founder,
                         const scheduler::ClusterView& nodes, Feasibility feasibility);

// The value of its resource `cluster`; empty if it has none.
std::string cluster_named_in(const pb::JobOptions& options);

// Throws if such a job could never run.
void check_feasible(const scheduler::ClusterView& cluster, const scheduler::Shape& shape);

}  // namespace sublet::server
