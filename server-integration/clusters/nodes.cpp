#include "server-integration/clusters/nodes.hpp"

namespace sublet::server {
namespace {

using Needs = pb::JobRecord::Needs;

bool want_the_same_host(const Needs& one, const Needs& other) {
  return std::ranges::equal(one.required(), other.required()) &&
         std::ranges::equal(one.excluded(), other.excluded());
}

Needs sum_of(const std::vector<const ClusterNode*>& nodes) {
  Needs sum = nodes.front()->needs();
  pb::Demand& demand = *sum.mutable_demand();
  for (const ClusterNode* node : std::span(nodes).subspan(1)) {
    demand.set_cpus(demand.cpus() + node->needs().demand().cpus());
    demand.set_memory(demand.memory() + node->needs().demand().memory());
  }
  sum.set_nodes(1);
  return sum;
}

}  // namespace

std::vector<std::vector<const ClusterNode*>> shares_of(const pb::ClusterRecord& cluster,
                                                       JobNumber holder) {
  std::vector<std::vector<const ClusterNode*>> shares;
  for (const ClusterNode& node : cluster.nodes()) {
    if (node.job() != holder) continue;
    if (shares.empty() || shares.back().size() >= node.per_host() ||
        !want_the_same_host(shares.back().front()->needs(), node.needs()))
      shares.emplace_back();
    shares.back().push_back(&node);
  }
  return shares;
}

void set_needs(pb::JobRecord& holder, const pb::ClusterRecord& cluster) {
  holder.clear_needs();
  std::string last;
  for (const auto& share : shares_of(cluster, holder.number())) {
    const Needs needs = sum_of(share);
    if (const std::string bytes = needs.SerializeAsString(); std::exchange(last, bytes) != bytes) {
      *holder.add_needs() = needs;
    } else {
      Needs& alike = *holder.mutable_needs()->rbegin();
      alike.set_nodes(alike.nodes() + 1);
    }
  }
}

std::vector<NodePlace> places_of(const VirtualCluster& cluster, const Jobs& jobs) {
  std::map<std::string_view, std::pair<const Job*, int>> parts;
  for (const JobNumber number : cluster.holders) {
    const Job& job = jobs.at(number);
    for (int index = 0; job.is_placed() && index < job.parts().size(); ++index) {
      if (!has_ended(job.parts()[index])) parts[job.parts()[index].exec_host()] = {&job, index};
    }
  }
  std::vector<NodePlace> places;
  places.reserve(cluster.record.nodes_size());
  for (const ClusterNode& node : cluster.record.nodes()) {
    const auto [holder, index] = parts[node.name()];
    places.push_back({node, holder, index});
  }
  return places;
}

unsigned size_of(const pb::ClusterRecord& cluster) {
  return static_cast<unsigned>(std::ranges::count_if(cluster.nodes(), [](const ClusterNode& node) {
    return !node.is_login() && !node.is_leaving();
  }));
}

}  // namespace sublet::server
