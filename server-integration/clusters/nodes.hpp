// How a cluster's nodes become a job's request, and where they are now.
#pragma once

#include "server-integration/batch/job.hpp"
#include "server-integration/clusters/registry.hpp"

namespace sublet::server {

// The scheduler gives a job one share of each of its hosts. These are the nodes that each of the
// holder's shares is for.
std::vector<std::vector<const ClusterNode*>> shares_of(const pb::ClusterRecord& cluster,
                                                       JobNumber holder);
// Sets the holder's needs to those shares.
void set_needs(pb::JobRecord& holder, const pb::ClusterRecord& cluster);

struct NodePlace {
  const ClusterNode& node;
  const Job* holder = nullptr;  // null unless the node is on a host
  int index = 0;

  const Part& part() const { return holder->parts()[index]; }
  bool serves() const {
    return holder != nullptr && holder->state() != 'E' && !part().is_retired() &&
           part().report().serves();
  }
  bool takes_jobs() const {
    return !node.is_login() &&
           (holder == nullptr ? !node.is_disk() : part().image().machine().empty());
  }
};

// In the order of the record.
std::vector<NodePlace> places_of(const VirtualCluster& cluster, const Jobs& jobs);

// Without the login node, and without those that are leaving.
unsigned size_of(const pb::ClusterRecord& cluster);

}  // namespace sublet::server
