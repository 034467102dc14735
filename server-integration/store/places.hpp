// Where a server's directory has its store.
#pragma once

#include "common/os/cluster_dir.hpp"

namespace sublet::server {

inline os::Path sqlite_file(const os::ClusterDir& dir) { return dir.server_state() / "store.db"; }

}  // namespace sublet::server
