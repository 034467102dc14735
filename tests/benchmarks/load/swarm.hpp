#pragma once

#include <deque>

#include "common/joining/gate_call.hpp"
#include "common/os/cluster_dir.hpp"
#include "hostd/relay/multiplexer.hpp"
#include "tests/benchmarks/load/simulated_host.hpp"

namespace sublet::load {

// The hosts. The first few are the relays: each has a certificate and a TLS connection of its own,
// and carries its share of the rest through the real multiplexer.
class Swarm {
 public:
  Swarm(wire::EventLoop& loop, os::ClusterDir dir, unsigned hosts, unsigned relays,
        SimulatedHost::Events events);

  // Writes them into the roster of a server that is not running.
  void enrol();
  // All of them anew.
  void connect();

  std::size_t size() const { return hosts_.size(); }
  std::uint64_t cpus() const;

 private:
  struct Relay {
    explicit Relay(wire::EventLoop& loop) : multiplexer(loop) {}

    tls::Identity identity;
    std::unique_ptr<joining::GateCall> call;
    std::unique_ptr<wire::Channel> channel;
    hostd::Multiplexer multiplexer;
    bool carries = false;
  };

  void arrange_relays() const;
  void on_link(unsigned number, tls::Link link, const pb::Ruling& ruling);
  void on_order(unsigned number, const std::string& bytes);
  void carry(Relay& relay, unsigned number);
  void ping_some();

  wire::EventLoop& loop_;
  os::ClusterDir dir_;
  SimulatedHost::Events events_;
  std::deque<SimulatedHost> hosts_;
  std::deque<Relay> relays_;
  wire::Timer pinging_;
  Milliseconds pings_since_;
  std::uint64_t pings_ = 0;
};

}  // namespace sublet::load
