#pragma once

#include <memory>

#include "common/os/cluster_dir.hpp"
#include "common/wire/channel.hpp"

namespace sublet::hostd {

// Makes connections to the server: by mutual TLS on a machine that has joined a cluster, where it
// also keeps the host's certificate fresh, and otherwise to the socket in the same directory.
class Dialer {
 public:
  // Null with the reason if it failed. The receiver must set the channel's handlers at once.
  using Dialled = std::function<void(std::unique_ptr<wire::Channel>, const std::string& error)>;

  // `on_successor` gets a connection when the other server of a pair has taken over from the one
  // that was dialled.
  Dialer(wire::EventLoop& loop, const os::ClusterDir& dir, Dialled on_successor = {});
  ~Dialer();

  bool is_remote() const;
  // Calls back in a later turn, and within seconds whatever the network does. One at a time.
  void dial(Dialled done);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sublet::hostd
