#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// For qmgr's `list` and `print`, and for pbsnodes.
pb::Objects list_objects(const Batch& batch, pb::Manage::Kind kind, const std::string& name);

// For `print node`.
pb::Objects list_node_settings(const Batch& batch, const std::string& name);
// For `sublet status`.
pb::ClusterStatus cluster_status(const Batch& batch, const Caller& caller);

}  // namespace sublet::server
