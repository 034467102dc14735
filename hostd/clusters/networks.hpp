#pragma once

#include <map>
#include <set>

#include "common/model/job.hpp"
#include "common/wire/errand.hpp"
#include "hostd/clusters/network_site.hpp"

namespace sublet::hostd {

// Keeps the host on each network for as long as it has a node there, as the server's latest plan
// has it. Networks outlive the daemon. Each has a directory from before its first part is made
// until its last is gone, so the next daemon finds whatever this one leaves.
class Networks {
 public:
  using Serial = std::uint64_t;

  // `host` has the parents of each network's directory and cgroup. `on_change` is called, in a
  // later turn, when outcome() may have changed.
  Networks(wire::EventLoop& loop, NetworkSite host, wire::Callback on_change);

  // The plan in a recovered node's order may have been replaced since.
  void join(RunId node, const pb::NetworkPlan& plan, bool is_recovered);
  // Calls `done` in a later turn, and after the last node's only once the network is gone.
  void leave(RunId node, Serial serial, const wire::Callback& done);
  void update(const pb::NetworkPlan& plan);
  // Removes those that an earlier daemon has left, and that no node has joined.
  void sweep();

  // Nothing while work is under way. Then why it failed, or an empty text.
  std::optional<std::string> outcome(Serial serial) const;
  NetworkSite site_of(Serial serial) const;
  bool empty() const { return networks_.empty(); }

 private:
  struct Network {
    explicit Network(wire::EventLoop& loop) : work(loop) {}

    pb::NetworkPlan plan;
    std::set<RunId> nodes;
    wire::Errand work;
    bool is_due = true;
    std::string error;
    std::vector<wire::Callback> awaiting_removal;
  };

  Network& find_or_recall(Serial serial);
  void advance();
  void build(Serial serial, Network& network);
  void dismantle(Serial serial, Network& network);
  void watch();
  void release_leavers(Network& network);

  wire::EventLoop& loop_;
  NetworkSite host_;
  wire::Callback on_change_;
  std::map<Serial, Network> networks_;
  wire::Timer advancing_;
  wire::Timer watching_;
  unsigned looks_ = 0;
  wire::Lifetime lifetime_;
};

}  // namespace sublet::hostd
