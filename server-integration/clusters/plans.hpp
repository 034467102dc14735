// What the hosts are told of clusters and their networks.
#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// Those that have a node on the network, the host of its oldest cluster's first node first.
// `lasting` leaves out the nodes that are going down.
std::vector<std::string> hosts_on(const Batch& batch, NetworkSerial serial, bool lasting = false);

pb::NetworkPlan plan_for(const Batch& batch, NetworkSerial serial, const std::string& host);

// Completes the order for a cluster's node, or for a member's job in one.
void add_cluster_to(pb::Start& order, const Batch& batch, const Job& job, int index);

// At which the network's ports are reached. Empty while it has no node.
std::string outside_address(const Batch& batch, NetworkSerial serial);

std::string domain_of(const pb::Network& network);

}  // namespace sublet::server
