#pragma once

#include "cli/sublet/clusters/calls.hpp"

namespace sublet::cli {

void print_clusters(const pb::ClusterList& list, bool json);
void print_cluster(const ClusterView& cluster, bool json);
void print_networks(const pb::ClusterList& list, bool json);
void print_volumes(const pb::ClusterList& list, bool json);

// One line on what the cluster is waiting for.
std::string progress_of(const ClusterView& cluster);

}  // namespace sublet::cli
