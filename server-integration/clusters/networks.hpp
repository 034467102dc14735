// Making networks, and giving out their ids, addresses and ports. Nothing here changes the
// registry. Each throws the reason for a refusal.
#pragma once

#include "common/model/subnet.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// `wish` has an id only if it is one of the site's own VLANs.
pb::NetworkRecord new_network(const Batch& batch, pb::Network wish, const Caller& caller,
                              pb::NetworkCounters& counters);

bool may_join(const pb::Network& network, const Caller& caller);

// The first of the network's addresses.
Ipv4 gateway_address(const pb::Network& network);

// What the clusters on a network leave of its addresses. Nodes get the lowest, and VPNs the
// highest.
class FreeAddresses {
 public:
  FreeAddresses(const ClusterRegistry& registry, const pb::NetworkRecord& network);

  std::string take_lowest();
  std::string take_highest();

 private:
  std::string take(Ipv4& end, int step);

  std::string network_;
  Range left_;
  std::set<Ipv4> taken_;
};

// One on which no cluster and no VPN listens, on any host.
std::uint32_t take_port(const Batch& batch, pb::NetworkCounters& counters);

// Throws if the caller, who has `count` clusters, networks or volumes, may not have another.
void check_allowance(const Settings& settings, const Caller& caller, std::ptrdiff_t count,
                     std::string_view thing);

// A root that is not the site's can pass for any machine on its network. Throws if that is one of
// the site's own VLANs, unless the cluster is of the manager who has opened it.
void check_may_forge_frames(const pb::Network& network, const pb::ClusterRecord& cluster);

}  // namespace sublet::server
