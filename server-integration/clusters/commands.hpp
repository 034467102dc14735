// The commands of `sublet cluster`, `network` and `volume` that need nothing from a host. Each
// throws the reason for a refusal, and has then changed nothing.
#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// Throws unless the caller is its owner. Completes "only its owner may ...".
const VirtualCluster& own_cluster(const Batch& batch, const std::string& name, const Caller& caller,
                                  std::string_view action);

// Returns how many nodes are yet to be added.
unsigned resize(Batch& batch, const pb::ClusterCommand& command, const Caller& caller);
pb::Reply change_members(Batch& batch, const pb::ClusterCommand& command, const Caller& caller);
void change_network(Batch& batch, const pb::ClusterCommand& command, const Caller& caller);

// Keeps it from being used again. Returns a host that can delete its files, or nothing if the site
// has none any more.
std::optional<std::string> doom_volume(Batch& batch, const std::string& name, const Caller& caller);

}  // namespace sublet::server
