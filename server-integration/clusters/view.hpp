// What users are shown of clusters, networks and volumes.
#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// queued, held, booked, starting, up, frozen or ending.
std::string_view state_of(const Batch& batch, const VirtualCluster& cluster);
// Changes whenever the cluster's state or a node's does, and is cheap.
std::string progress_of(const Batch& batch, const VirtualCluster& cluster);

// With an empty name all that the caller may see.
pb::ClusterList list_clusters(const Batch& batch, const std::string& name, const Caller& caller);
pb::ClusterList list_networks(const Batch& batch, const Caller& caller);
pb::ClusterList list_volumes(const Batch& batch, const Caller& caller);

// For pbsnodes inside a cluster.
pb::Objects list_nodes(const Batch& batch, const VirtualCluster& cluster, const std::string& name);

}  // namespace sublet::server
