#pragma once

#include "common/model/error.hpp"
#include "common/os/cluster_dir.hpp"
#include "common/os/descriptor.hpp"
#include "common/wire/client.pb.h"
#include "common/wire/framing.hpp"
#include "common/wire/relay.hpp"

namespace sublet::wire {

// The server is not there, or went away before it replied.
class Unreachable : public Error {
 public:
  explicit Unreachable(const std::string& sentence) : Error(Fault::other, sentence) {}
};

// A command's blocking connection to the server, made at the first call: by its socket, or on a
// machine that has joined the cluster by the network.
class Client {
 public:
  explicit Client(os::ClusterDir dir = os::ClusterDir::find()) : dir_(std::move(dir)) {}

  // Throws the server's refusal as an Error. After Unreachable, the next call connects anew. The
  // pages of the nodes or of the status are put together.
  pb::Reply call(pb::Request request);
  // The two halves of a call, between which the caller can work on the reply before.
  void ask(pb::Request& request);
  pb::Reply await_reply();

 private:
  void connect(const pb::Request& first);
  // False if the socket is to be used after all.
  bool connect_by_network(bool forwards_ticket);
  void disconnect();
  std::optional<std::string> receive();

  os::ClusterDir dir_;
  std::unique_ptr<Relay> relay_;
  os::Fd socket_;
  FrameReader reader_;
  bool is_reply_due_ = false;
};

}  // namespace sublet::wire
