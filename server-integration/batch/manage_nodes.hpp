// Nodes as qmgr knows them. One that a manager has created need not have joined yet, and one that
// is named like a host stands for all of that host's slots.
#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// What the command is to change in `settings`. Throws for a node that it cannot apply to.
Attributes& node_for(const Batch& batch, Settings& settings, const pb::Manage& command);

// Those that have been created, and that no slot or host answers to.
std::vector<std::string> absent_nodes(const Batch& batch);

}  // namespace sublet::server
