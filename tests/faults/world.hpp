// A whole cluster under faults, all of which follow from one seed.
#pragma once

#include <list>

#include "tests/faults/host.hpp"
#include "tests/faults/server.hpp"

namespace sublet::faults {

class World {
 public:
  explicit World(std::uint64_t seed, Server::CrashPoint crash_point = {}, bool is_traced = false);

  // Some minutes of work and faults, and then until all is done. Returns the first promise that
  // was broken, or nothing.
  std::string run();

  unsigned commits() const { return server_.commits(); }
  Time duration() const { return time_.now(); }
  const Machine::Tally& tally() const { return tally_; }

 private:
  // In world.cpp.
  void set_up();
  void keep_doing(Milliseconds longest_pause, void (World::*action)());
  pb::Submit next_job();
  void submit();
  void ask(const pb::Submit& request, const server::Caller& caller, Time until);
  void meddle();
  void break_something();
  void wind_down();
  bool is_done() const;

  // In promises.cpp.
  void check_step();
  void check_jobs_are_stored() const;
  void check_nothing_runs_twice() const;
  void check_networks() const;
  void check_victims();
  void check_end() const;
  const pb::JobRecord* stored(JobNumber job) const;

  Timeline time_;
  Machine::Tally tally_;
  Server server_;
  std::list<Host> hosts_;
  std::uint64_t requests_ = 0;
  std::map<std::uint64_t, JobNumber> acknowledged_;  // by request
  std::map<RunId, Time> forgotten_since_;
  unsigned checked_commits_ = 0;
  Time last_forward_jump_{-1};
};

}  // namespace sublet::faults
