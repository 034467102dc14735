#pragma once

#include <optional>

#include "hostd/arbiter/arbiter.hpp"
#include "tests/faults/connection.hpp"
#include "tests/faults/machine.hpp"

namespace sublet::faults {

// The real arbiter, inside a model of the host daemon: its journal, its lease, its link, and a
// driver whose calls fail, hang, or succeed without a reply. Slot 0 is the owner's, and 1 the
// guests'.
class Host {
 public:
  // False if no server listens.
  using Dial = std::function<bool(const SharedConnection&)>;
  static constexpr unsigned cpus = 4;
  static constexpr Bytes memory = 8 * gibibyte;

  Host(Timeline& time, Machine::Tally& tally, std::string name, Dial dial);

  const std::string& name() const { return description_.name(); }
  const Machine& machine() const { return machine_; }
  bool is_clean() const {
    return runs_.empty() && results_.empty() && machine_.processes().empty();
  }
  // A guest that is stopped though nothing is in its way any more.
  std::optional<RunId> forgotten_victim() const;

  // Each comes to an end by itself.
  void crash_daemon(bool with_power_cut = false);
  void lose_slot(std::size_t slot);
  void cut_off(Milliseconds length);
  void reclaim(Milliseconds length);

 private:
  using Report = pb::RunReport;
  struct Ending {
    Report::Outcome outcome = Report::FINISHED;
    std::string reason;
    int exit_status = 0;
  };
  // As in the journal.
  struct Run {
    pb::Start order;
    Report report;
    std::uint64_t agent = 0;
    bool proceeds = false;
    bool is_held = false;
    bool is_displaced = false;
    bool moves_cards = false;
    std::optional<Ending> ending;

    bool awaits_leave() const {
      return (order.program().has_parallel() || order.has_node()) && !proceeds;
    }
  };
  enum class Fate { succeeds, fails, hangs, succeeds_silently };

  // In host.cpp.
  void start_daemon();
  void dial();
  void lose_link(bool silently = false);
  void await_message();
  void send_news(bool is_snapshot = false);
  void add_ping(pb::FromHost& message) const;
  void obey(const pb::ToHost& order);
  void renew_lease(const pb::ToHost::Lease& lease);
  void watch_lease();
  bool has_lease_run_out() const { return lease_ > 0ms && time_.now() >= lease_end_; }

  // In host_runs.cpp.
  void start_run(const pb::Start& order);
  void refuse(const pb::Start& order, const std::string& why);
  void recover_runs();
  hostd::ClaimRequest claim_for(const Run& run) const;
  Fate next_fate();
  // Unless the run or the daemon has ended by then. The arbiter is heard afterwards.
  void later(Milliseconds delay, RunId id, std::function<void(Run&)> action);
  void settle();
  void obey(RunId id, Run& run, const hostd::order::Start& order);
  void obey(RunId id, Run& run, const hostd::order::Resume& order);
  void obey(RunId id, Run& run, const hostd::order::Stop& order);
  void obey(RunId id, Run& run, const hostd::order::MoveMemoryOut& order);
  void obey(RunId id, Run& run, const hostd::order::ParkCards& order);
  void obey(RunId id, Run& run, const hostd::order::Evict& order);
  void end(RunId id, Run& run, Ending ending);
  void reconcile_soon(RunId id);
  void reconcile(RunId id, Run& run);
  void launch(RunId id, Run& run);
  void conclude(RunId id, Run& run);
  bool is_stopped(const Run& run) const;
  Report report_of(const Run& run) const;

  Timeline& time_;
  Dial dial_;
  pb::HostDescription description_;
  PreemptMode preempt_;
  Bytes swap_;
  Machine machine_;
  std::array<std::uint64_t, 2> agents_{1, 1};  // each slot's; 0 while it is down
  std::uint64_t boots_ = 1;
  Time cut_until_{};

  // On disk.
  std::map<RunId, Run> runs_;
  std::map<RunId, Report> results_;
  Milliseconds lease_{};
  Time lease_end_{};
  bool is_reclaimed_ = false;

  // The daemon's own.
  std::optional<hostd::Arbiter> arbiter_;
  std::map<RunId, Report> refusals_;
  std::map<RunId, std::string> reported_runs_;
  std::string reported_state_;
  SharedConnection link_;
  wire::Lifetime daemon_;
  wire::Lifetime silence_;
  wire::Lifetime ping_;
  wire::Lifetime this_lease_;
};

}  // namespace sublet::faults
