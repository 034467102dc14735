#pragma once

#include "common/os/cluster_dir.hpp"
#include "server-integration/store/store.hpp"

namespace sublet::server {

// The server's small files, without which another machine could not take its place: the authority,
// the roster and the tickets. A shared store has a copy of each among its entries, and that counts.
class KeptFiles {
 public:
  static constexpr const char* kind = "file";

  // Makes the directory's files those of the entries. Without any, it leaves them as they are.
  KeptFiles(const os::ClusterDir& dir, const Entries& stored);

  // Some of them may have changed.
  void stir() { is_stirred_ = true; }
  void take_changes(Changes& changes);

 private:
  std::map<std::string, std::string> read() const;

  os::ClusterDir dir_;
  std::map<std::string, std::string> stored_;  // by their paths in the server's folder
  bool is_stirred_ = true;
};

}  // namespace sublet::server
