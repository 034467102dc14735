// The submissions that make a cluster, or add nodes to one. Nothing here changes the registry. Each
// completes what accept() has returned, or throws the reason for a refusal.
#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// `secret` is 32 random bytes.
void found_cluster(const Batch& batch, Submission& submission, const Caller& caller,
                   const std::string& secret, Feasibility feasibility);
void grow_cluster(const Batch& batch, const VirtualCluster& cluster, Submission& submission,
                  Feasibility feasibility);

// What asks for that many more nodes like the cluster's last.
pb::Submit growth_request(const Batch& batch, const VirtualCluster& cluster, unsigned nodes);

}  // namespace sublet::server
