// The files in which each end keeps who it is.
#pragma once

#include "common/os/cluster_dir.hpp"
#include "common/tls/context.hpp"

namespace sublet::joining {

inline os::Path authority_file(const os::ClusterDir& dir) {
  return dir.server_state() / "authority.pem";
}

// The server's record of tokens and members.
inline os::Path roster_file(const os::ClusterDir& dir) { return dir.server_state() / "roster"; }

// Exists while the server is not active, and completes "the server ...".
inline os::Path waiting_file(const os::ClusterDir& dir) { return dir.server_state() / "waiting"; }

// Exists once the directory has used PostgreSQL, so that a lost setting begins no empty site.
inline os::Path postgres_marker(const os::ClusterDir& dir) {
  return dir.server_state() / "uses-postgresql";
}

// One file holds a key and its certificate, so that the two are replaced as one.
// `remedy` ends the sentence that a missing or damaged file throws.
tls::Identity read_identity(const os::Path& file, std::string_view remedy);
void write_identity(const os::Path& file, const tls::Identity& identity);

// Like os::replace_file(), and on disk when it returns.
void write_durably(const os::Path& file, std::string_view contents, mode_t mode = 0600);

}  // namespace sublet::joining
