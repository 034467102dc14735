#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// With a `cursor`, these give the nodes of a few hosts only, and move it on. It is empty before the
// first page and after the last.

// For qmgr's `list` and `print`, and for pbsnodes.
pb::Objects list_objects(const Batch& batch, pb::Manage::Kind kind, const std::string& name,
                         std::string* cursor = nullptr);
// For `print node`.
pb::Objects list_node_settings(const Batch& batch, const std::string& name,
                               std::string* cursor = nullptr);
// For `sublet status`.
pb::ClusterStatus cluster_status(const Batch& batch, const Caller& caller,
                                 std::string* cursor = nullptr);

pb::ClusterStatus::Host host_status(const Batch& batch, const HostState& host,
                                    const Caller& caller);
// By the cards' numbers.
std::map<unsigned, JobNumber> card_holders(const Batch& batch, const HostState& host);

}  // namespace sublet::server
