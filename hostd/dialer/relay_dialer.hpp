#pragma once

#include "common/joining/gate_call.hpp"
#include "common/wire/host.pb.h"

namespace sublet::hostd {

// Finds the first of a host's relays through which the server welcomes it.
class RelayDialer {
 public:
  // `relay` is empty, and the link has no channel, if there is none. May destroy the dialer.
  using Done = std::function<void(const std::string& relay, tls::Link, const pb::Ruling&)>;

  // Tries the relays that come before `present` in the route, or all. Calls back in a later turn.
  RelayDialer(wire::EventLoop& loop, pb::Route route, std::string present, tls::Identity identity,
              Milliseconds patience_with_each, Done done);

 private:
  void try_relay(int index);

  wire::EventLoop& loop_;
  pb::Route route_;
  std::string present_;
  tls::Identity identity_;
  Milliseconds patience_;
  Done done_;
  wire::Timer next_;
  std::unique_ptr<joining::GateCall> call_;
};

}  // namespace sublet::hostd
