#pragma once

#include <deque>

#include "server-integration/batch/batch.hpp"
#include "tests/faults/connection.hpp"

namespace sublet::faults {

// The real life cycle and scheduler, inside a model of the server: its store, its commits, its
// links, and a clock that jumps.
class Server {
 public:
  // What the store holds.
  struct Disk {
    server::Counters counters;
    std::optional<pb::ServerRecord> settings;
    std::map<std::string, pb::HostDescription> hosts;
    std::map<JobNumber, pb::JobRecord> jobs;
    std::map<JobNumber, server::JobContents> contents;
    std::map<JobNumber, pb::JobRecord> history;
    server::Entries entries;
  };
  // The server dies at the commit of this number, just before it is on disk or just after.
  struct CrashPoint {
    unsigned commit = 0;
    bool is_stored = false;
  };

  Server(Timeline& time, CrashPoint crash_point);

  const Disk& disk() const { return disk_; }
  unsigned commits() const { return commits_; }
  bool accept(const SharedConnection& connection);
  // Nothing happens while the server is down. A refusal is no violation. `then` is the reply.
  void request(const std::function<void(server::Batch&)>& action, const wire::Callback& then = {});

  void crash(bool silently);
  void jump_clock(Milliseconds by) { skew_ += by; }

 private:
  struct Link {
    SharedConnection connection;
    std::uint64_t latest = 0;  // of all that were accepted
    wire::Lifetime timer;      // for its silence, or its absence
  };
  struct Commit {
    server::Effects effects;
    wire::Callback then;
  };

  Time clock() const { return std::chrono::years(50) + time_.now() + skew_; }
  void start();
  void on_event(const wire::Callback& event, wire::Callback then = {});
  void write_soon();
  void store(const server::Changes& changes);
  void send_order(const server::HostOrder& order);
  void on_hello(const SharedConnection& connection, const pb::FromHost& snapshot);
  void await_message(const std::string& host);
  void drop(const std::string& host);
  void await_return(const std::string& host);
  Milliseconds lease_of(const std::string& host) const;

  Timeline& time_;
  CrashPoint crash_point_;
  Disk disk_;
  Milliseconds skew_{};
  unsigned commits_ = 0;
  std::uint64_t connections_ = 0;

  std::optional<server::Batch> batch_;
  std::deque<Commit> unwritten_;
  std::map<std::string, Link> links_;
  wire::Lifetime process_;
  wire::Lifetime deadline_;
};

}  // namespace sublet::faults
