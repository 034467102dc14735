#pragma once

#include <cstdint>

#include "common/os/file.hpp"

namespace sublet::os {

constexpr std::uint16_t usual_web_port = 15580;

// The directory in which a cluster keeps everything, and through which commands find it.
class ClusterDir {
 public:
  explicit ClusterDir(const Path& path);

  // Where the caller's own cluster belongs: $SUBLET_DIR, or the default for this user.
  static ClusterDir own();
  // The cluster that commands talk to: the caller's own if that is up or $SUBLET_DIR names it,
  // else root's if that is up. One that this machine has joined counts as up.
  static ClusterDir find();

  // Whether the cluster's server is on another machine.
  bool has_joined() const;

  const Path& path() const { return path_; }
  Path server_socket() const { return path_ / "server.sock"; }
  Path server_pid() const { return path_ / "server.pid"; }
  Path server_log() const { return path_ / "server.log"; }
  Path server_state() const { return path_ / "server"; }
  // Exists where `sublet server init` has run: how the server listens to the network.
  Path server_config() const { return path_ / "server.toml"; }
  // Exists while the web page is on.
  Path web_config() const { return path_ / "web.toml"; }
  // Both exist on a machine that has joined a cluster, and are for all to read: where the server
  // is, and the authority that vouches for it.
  Path membership() const { return path_ / "cluster.toml"; }
  Path authority_certificate() const { return path_ / "cluster.pem"; }
  Path hostd_socket() const { return path_ / "hostd.sock"; }
  Path host_config() const { return path_ / "host.toml"; }
  Path hostd_pid() const { return path_ / "hostd.pid"; }
  Path hostd_log() const { return path_ / "hostd.log"; }
  Path host_state() const { return path_ / "host"; }
  // What the host runs with, which an edit of host_config() changes only by a reload.
  Path running_config() const { return host_state() / "running.toml"; }
  // The key and certificate of a host that has joined, which may be in its server's directory.
  Path host_identity() const { return host_state() / "identity.pem"; }
  bool host_has_joined() const { return has_joined() || exists(host_identity()); }
  // One line from the host daemon: ready, booting, "down: REASON" or "failed: REASON".
  Path host_link() const { return host_state() / "link"; }
  // Exists from the host daemon's first start until its slots are torn down.
  Path host_incarnation() const { return host_state() / "incarnation"; }

 private:
  Path path_;
};

}  // namespace sublet::os
