#pragma once

#include "common/config/server_config.hpp"

namespace sublet::server {

// Says where the server is, for the commands on its own machine, which use the port to hand over a
// ticket or to reach the other server of a pair, and for its host, if that has joined.
void describe_cluster(const os::ClusterDir& dir, const config::ServerConfig& settings,
                      const std::string& authority, const std::string& service);

}  // namespace sublet::server
