// A backup is a directory that looks like a server's own, with the store in SQLite.
#pragma once

#include <string>

#include "common/os/cluster_dir.hpp"

namespace sublet::server {

// While the server runs or not. The backup appears whole and on disk, or not at all. Both return a
// report for the user.
std::string back_up(const os::ClusterDir& dir, const os::Path& backup, bool with_images);
// With `force`, a site that is there already is put aside.
std::string restore(const os::ClusterDir& dir, const os::Path& backup, bool force);

}  // namespace sublet::server
