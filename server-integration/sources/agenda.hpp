#pragma once

#include "server-integration/sources/services.hpp"

namespace sublet::server {

// Has things looked at by name, each in an event and when its time has come.
class Agenda {
 public:
  using Review = std::function<void(const std::string& name)>;

  Agenda(const SourceServices& services, Review review);

  // The earliest wish for a name holds. Never in the present turn.
  void review_at(const std::string& name, Time time);
  void review_soon(const std::string& name) { review_at(name, Time()); }
  // During a review: what must wait until its changes are on disk.
  void once_stored(wire::Callback action) { actions_->push_back(std::move(action)); }

 private:
  void wind();
  void review_the_due();

  const SourceServices& services_;
  Review review_;
  std::map<std::string, Time> times_;
  std::set<std::pair<Time, std::string>> line_;
  std::shared_ptr<std::vector<wire::Callback>> actions_;
  wire::Timer timer_;
};

// Tells when a host that is on has had nothing to do for long enough, or has been away too long.
class IdleWatch {
 public:
  // Call after every change of the host.
  void observe(const HostState& host, Time now);

  bool is_spare(const Batch& batch, const HostState& host, Seconds idle_time) const;
  // Its jobs go first, by host_timeout.
  bool is_gone(const Batch& batch, const HostState& host, Seconds patience) const;
  // When to ask again, unless the host changes before.
  Time next_look(Time now, Seconds idle_time, Seconds patience) const;

 private:
  std::optional<Time> idle_since_;
  std::optional<Time> away_since_;
};

}  // namespace sublet::server
