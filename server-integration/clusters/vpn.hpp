// Keys to a cluster's network. Both throw the reason for a refusal, and have then changed nothing.
#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

struct Grant {
  pb::VpnKey key;
  std::string configuration;  // has the private key, of which there is no other copy
};

// It replaces a key for the same member's device. An empty member is the caller.
Grant grant_vpn(Batch& batch, const VirtualCluster& cluster, const pb::VpnKey& wish,
                const Caller& caller);
void revoke_vpn(Batch& batch, const VirtualCluster& cluster, const pb::VpnKey& wish,
                const Caller& caller);

}  // namespace sublet::server
