#pragma once

#include <map>

#include "common/wire/event_loop.hpp"
#include "server-integration/batch/batch.hpp"
#include "server-integration/links/clients.hpp"

namespace sublet::server {

// Where an interactive job and its qsub meet; see wire::TerminalLine. Nothing of it is stored.
class Terminals {
 public:
  // `on_abandoned` is for a job whose qsub has fallen silent.
  Terminals(wire::EventLoop& loop, const Batch& batch, std::function<void(JobNumber)> on_abandoned);

  // From its submission on, a job needs its qsub.
  void expect(JobNumber job);
  // Both throw the reason for a refusal.
  void from_user(const Caller& caller, const pb::TerminalCall& call, const Respond& respond);
  void from_job(const Job& job, const pb::TerminalCall& call, const Respond& respond);
  // Call when jobs may have changed their states.
  void review();

 private:
  struct End {
    explicit End(wire::EventLoop& loop) : patience(loop) {}

    std::optional<pb::Terminal> posted;
    pb::TerminalCall seen;
    Respond listener;
    wire::Timer patience;
  };

  struct Session {
    explicit Session(wire::EventLoop& loop) : user(loop), job(loop), silence(loop) {}

    End user;
    End job;
    wire::Timer silence;
  };

  void take(JobNumber job, End& end, End& other, const pb::TerminalCall& call,
            const Respond& respond);
  void tell(JobNumber job, End& end, const End& other);

  wire::EventLoop& loop_;
  const Batch& batch_;
  std::function<void(JobNumber)> on_abandoned_;
  std::map<JobNumber, Session> sessions_;
};

}  // namespace sublet::server
