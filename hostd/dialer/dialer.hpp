#pragma once

#include <memory>

#include "common/model/duration.hpp"
#include "common/os/cluster_dir.hpp"
#include "common/wire/channel.hpp"
#include "common/wire/host.pb.h"

namespace sublet::hostd {

// Makes connections to the server: by mutual TLS on a machine that has joined a cluster, where it
// also keeps the host's certificate fresh, and otherwise to the socket in the same directory.
class Dialer {
 public:
  // Null with the reason if it failed. The receiver must set the channel's handlers at once.
  using Dialled = std::function<void(std::unique_ptr<wire::Channel>, const std::string& error)>;

  // `on_successor` gets a connection that is to replace the present one, and the reason: the other
  // server of a pair has taken over, or a better relay has answered.
  Dialer(wire::EventLoop& loop, const os::ClusterDir& dir, Dialled on_successor = {});
  ~Dialer();

  bool is_remote() const;
  // Calls back in a later turn, and within seconds whatever the network does. One at a time.
  void dial(Dialled done);

  // For a remote server. The route is stored, so that a machine that boots goes to its relay.
  const pb::Route& route() const;
  void set_route(const pb::Route& route);
  // So that all relays and then the server are tried within it.
  void set_lease(Milliseconds length);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sublet::hostd
