#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// Rolling reboots. No I/O. Each step follows from the stored stages and the hosts' state, so a
// restart of the server only repeats it.
class Reboots {
 public:
  // To be sent once the changes are stored. Safe to repeat.
  struct Order {
    std::string host;
    std::string incarnation;
  };

  Reboots(Batch& batch, const Entries& stored);

  // Throws the reason for a refusal. The reply shows the rollout after its first steps.
  pb::Reply on_request(const pb::RebootCommand& command, const Caller& caller);
  // Whether an order for it still stands.
  bool is_due(const std::string& host) const;
  // The host has answered an order so.
  void on_failure(const std::string& host, const std::string& why);

  // Call after each event, and at next_deadline(), before the batch's effects are taken.
  void review();
  std::optional<Time> next_deadline() const;
  std::vector<Order> take_effects(Effects& effects);

 private:
  using Host = pb::Rollout::Host;

  void begin(const pb::RebootCommand& command, const Caller& caller);
  void cancel();
  void index();
  void advance(Host& host);
  void await_health(Host& host, const HostState& state);
  void enter(Host& host, Host::Stage stage, const std::string& note = "");
  void apply_drains();

  Batch& batch_;
  pb::Rollout rollout_;
  std::vector<int> active_;        // those out of service, by their places in the rollout
  int next_ = 0;                   // none before it is waiting
  std::set<std::string> ordered_;  // on their present connections
  std::map<std::string, std::string> drains_;  // to be made: a note, or nothing to resume
  std::vector<Order> orders_;
  std::vector<std::string> log_;
  bool is_unsaved_ = false;
};

}  // namespace sublet::server
