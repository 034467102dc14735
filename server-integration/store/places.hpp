// Where a server's directory has its store.
#pragma once

#include "common/os/cluster_dir.hpp"

namespace sublet::server {

inline os::Path sqlite_file(const os::ClusterDir& dir) { return dir.server_state() / "store.db"; }
// Exists once the directory has used PostgreSQL, so that a lost setting begins no empty site.
inline os::Path postgres_marker(const os::ClusterDir& dir) {
  return dir.server_state() / "uses-postgresql";
}

}  // namespace sublet::server
