#pragma once

#include "common/wire/poller.hpp"
#include "hostd/cards/run_cards.hpp"
#include "hostd/duties/run_duties.hpp"
#include "hostd/journal.hpp"
#include "hostd/lease.hpp"
#include "hostd/runs/credentials.hpp"
#include "hostd/runs/job_control.hpp"
#include "hostd/slot.hpp"

namespace sublet::hostd {

// Sees one run through: launches it, stops and resumes it on the arbiter's orders, keeps its time
// and its limits, and ends all of its processes. Every change is in the journal before it is made,
// and can be made again.
class Run {
 public:
  // Called in a later turn than the order that leads to them, except on_change.
  struct Events {
    wire::Callback on_change;  // of report()
    wire::Callback on_ready;   // nothing but room is needed to launch it
    wire::Callback on_stopped;
    std::function<void(bool freed)> on_memory_moved;
    std::function<void(bool parked)> on_cards_parked;
    wire::Callback on_overdue;
    wire::Callback on_account;  // has come while it awaits its slot
    // Set for a run in a slot of its own, which is then to go. Answered with on_slot_removed().
    wire::Callback on_done_with_slot;
    wire::Callback on_ended;  // may destroy the run
    // Set for a cluster's node. Called at once, before anything in it is signalled or killed.
    std::function<void(const pb::RunRecord::Ending&, Milliseconds kill_after)> on_ending;
  };

  // What the runs of a host share.
  struct Services {
    wire::EventLoop& loop;
    const Journal& journal;
    const Lease& lease;
    accounts::Directory& directory;
    HostTickets& tickets;
    HostCards& cards;
    HostDuties& duties;
    const LimitConfig& limits;
    Bytes host_memory;
  };

  Run(const Services& services, Journal::Entry entry, Slot& slot,
      std::unique_ptr<JobControl> control, Events events);

  // Carries on from where an earlier daemon's record left it.
  void recover();

  void obey(const order::Start& order);
  void obey(const order::Resume& order);
  void obey(const order::Stop& order);
  void obey(const order::MoveMemoryOut& order);
  void obey(const order::ParkCards& order);
  void obey(const order::Evict& order);
  void obey(const pb::ToHost::Proceed& order);
  void obey(const pb::ToHost::Hold& order);
  void obey(const pb::ToHost::Abort& order);
  void obey(const pb::ToHost::Signal& order);
  void obey(const pb::ToHost::Revision& order);
  // Until on_slot_ready(), the run neither starts nor ends with its slot. `why` is for its user.
  void await_slot(const std::string& why);
  bool awaits_slot() const { return awaited_.has_value() && !is_ending(); }
  void on_slot_ready();
  void on_slot_removed();
  // Counts against the job, unlike abandon() before the launch.
  void fail_to_start(const std::string& why);
  void set_ticket(const std::string& cache) { credentials_.set_ticket(cache); }
  void set_membership(const pb::Membership& membership);

  // Stands still while the server may be starting the job elsewhere.
  void follow_lease();
  // The job is deleted.
  void terminate();
  // Kills it at once, to be run again if it can be.
  void abandon(const std::string& why);
  // For a member's job, whose node is ending so.
  void end_with_node(const pb::RunRecord::Ending& ending, Milliseconds kill_after);
  // For a node with no job left in it. If it is ending, it need not wait any longer.
  void stop_lingering();

  void on_report(const pb::AgentRun& report);
  void on_pace_set() { control_->on_pace_set(); }
  void on_last_words_written();
  void on_delivered(const std::string& error);
  // `report` is null if the agent does not know the run.
  void on_snapshot(const pb::AgentRun* report);
  void on_slot_lost(const std::string& why);

  // Updates the usage, and ends the run if that is over a limit.
  void check_usage();

  RunId id() const;
  const pb::Start& order() const { return order_; }
  // Where it runs, which for a run from a pool is not the slot that its order names.
  Slot& slot() const { return slot_; }
  // Null until it is known.
  const pb::Account* account() const {
    return credentials_.are_complete() ? &credentials_.account() : nullptr;
  }
  os::Cgroup cgroup() const { return control_->cgroup(); }
  pb::RunReport report() const;
  Footprint footprint() const { return control_->footprint(); }
  Milliseconds walltime() const;
  bool can_park_cards() const {
    return launch_ == Launch::done && !unparking_ && !is_ending() && cards_.can_park();
  }
  // That a user's own machine is only delivering output is that user's word.
  bool claims_to_deliver() const {
    return delivering_ && order_.image().untrusted() && slot_.driver().machine() != nullptr;
  }
  // The top process is gone, or its end has been ordered.
  bool is_ending() const { return record_.has_ending() || closing_; }

 private:
  using Ending = pb::RunRecord::Ending;

  bool is_stopped() const { return record_.report().phase() == pb::RunReport::STOPPED; }
  // Stopped on the arbiter's order. A run that is only held or fenced keeps its CPUs.
  bool is_displaced() const { return is_stopped() && !record_.report().held(); }
  bool needs_lease() const;
  bool is_guest() const;
  std::vector<unsigned> cards() const;
  // Of its eviction, and given time to act on that.
  bool is_warned() const;
  // False if it could not be recorded.
  bool save();
  void guarded(const std::function<void()>& action);

  pb::ToAgent message() const;
  void on_credentials();
  void on_unknown_user();
  void advance_launch();
  void on_prepared(const std::optional<RunDuties::Objection>& objection);
  void launch();
  void unpark_cards();
  void send_ticket();
  void send_membership();
  void update_phase(bool displaced, Milliseconds since);
  void apply_pace(const wire::Callback& then = {});
  void adjust_pace();
  void apply_revision();
  void arm_time_limit();
  void update_usage();
  std::optional<Ending> limit_exceeded() const;

  void evict(const std::string& why);
  void end(Ending ending, Milliseconds kill_after);
  void pursue_ending();
  void kill();
  void close();
  bool ended_by_itself() const;
  void conclude();
  void clear_up();
  void deliver();
  void finish();

  const Journal& journal_;
  const Lease& lease_;
  pb::Start order_;
  pb::RunRecord record_;
  Slot& slot_;
  std::unique_ptr<JobControl> control_;
  Events events_;
  Credentials credentials_;
  RunCards cards_;
  RunDuties duties_;
  std::uint64_t process_limit_;
  Bytes host_memory_;

  std::optional<std::string> awaited_;  // what its slot is doing, until that is up
  bool fenced_ = false;
  // The steps from the arbiter's order to the agent's. A run that an earlier daemon began is taken
  // for launched, until its agent says otherwise.
  enum class Launch {
    done,
    needs_cards,
    acquiring,
    needs_duties,
    preparing,
    ready
  } launch_ = Launch::done;
  bool parking_ = false;
  bool unparking_ = false;
  bool awaits_cards_ = false;  // it has its CPUs back, but not yet its cards
  wire::Lifetime this_step_;   // of the launch, or of a move of its cards
  bool delivering_ = false;
  bool clearing_up_ = false;
  std::optional<pb::AgentRun> result_;
  bool closing_ = false;  // the result has come, or never will
  bool evicted_ = false;  // an owner waits for its end
  bool signalled_ = false;
  bool killing_ = false;
  bool overdue_ = false;
  std::optional<pb::RunReport> final_report_;
  std::optional<Milliseconds> ended_at_;

  wire::Timer time_limit_;  // walltime while it runs, max_preempted while it is stopped
  wire::Timer stop_deadline_;
  wire::Timer move_deadline_;
  wire::Timer ending_step_;
  wire::Poller emptying_;
};

}  // namespace sublet::hostd
