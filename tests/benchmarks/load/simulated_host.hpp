#pragma once

#include "common/wire/host.pb.h"
#include "hostd/arbiter/arbiter.hpp"

namespace sublet::load {

// Speaks the host's side of the protocol, with the real arbiter, over a driver whose runs start,
// stop and end at once.
class SimulatedHost {
 public:
  using Send = std::function<void(const google::protobuf::MessageLite&)>;

  struct Events {
    std::function<void()> on_accepted;
    // For the part that would have the script.
    std::function<void(SimulatedHost&, RunId, bool is_owners)> on_start;
    std::function<void(int cpus)> on_claim;  // less than 0 when it is given back
  };

  // Its number chooses its model.
  SimulatedHost(unsigned number, const Events& events);

  static std::string name_of(unsigned number);
  const std::string& name() const { return description_.name(); }
  unsigned cpus() const { return description_.cpus(); }

  void greet(Send send);
  void lose_link();
  void obey(const pb::ToHost& order);
  // Every ten seconds, like a real host; with what its runs have used if that is due.
  void ping();
  // False if it has ended already.
  bool finish(RunId id);

 private:
  struct Run {
    pb::RunReport report;
    Milliseconds started_at{};
    unsigned cpus = 0;
    bool is_displaced = false;
    bool is_held = false;
  };

  bool is_live(RunId id) const;
  void start(const pb::Start& order);
  void end(RunId id, pb::RunReport::Outcome outcome);
  void carry_out(const hostd::Order& order);
  void set_phase(RunId id);
  void add_news(pb::FromHost& message);
  void report();

  const Events& events_;
  pb::HostDescription description_;
  hostd::Arbiter arbiter_;
  std::map<RunId, Run> runs_;
  std::vector<RunId> changed_;
  std::vector<RunId> launched_;
  std::vector<std::optional<SlotState>> reported_states_;
  Send send_;
  bool is_accepted_ = false;
  pb::ToHost::Lease lease_;
  Milliseconds usage_reported_at_{};
};

}  // namespace sublet::load
