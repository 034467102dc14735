// Where Sublet is installed with its units, systemd runs the daemons of root's cluster.
#pragma once

#include "common/os/cluster_dir.hpp"

namespace sublet::cli {

// `program` is sublet-server or sublet-hostd. False for any other directory, and for other programs
// than those that the units name.
bool is_service(const os::ClusterDir& dir, const std::string& program);

// Returns once it is ready. Throws with the end of its log.
void start_service(const std::string& program, const os::Path& log);
void stop_service(const std::string& name);

}  // namespace sublet::cli
