#pragma once

#include "common/os/cluster_dir.hpp"
#include "common/tls/certificate.hpp"
#include "server-integration/gate/roster.pb.h"

namespace sublet::server {

// The tokens that are out, and which key each member has. A change is on disk when its call
// returns, or else has not happened. Refusals are thrown, in words for the other machine's admin.
class Roster {
 public:
  explicit Roster(const os::ClusterDir& dir);

  // Returns the new token's secret.
  std::string invite(const std::string& host, Seconds lifetime);
  // The same key may spend a token again, since the first answer may have been lost.
  void enrol(const std::string& secret, const std::string& host, const std::string& key);
  void revoke(const std::string& host);

  bool is_member(const std::string& host) const;
  std::string key_of(const std::string& host) const;
  void check(const std::string& host, const std::string& key) const;

 private:
  bool is_taken(const std::string& host) const;
  void commit(pb::StoredRoster changed);

  os::ClusterDir dir_;
  pb::StoredRoster roster_;
  bool is_unsaved_ = false;
};

}  // namespace sublet::server
