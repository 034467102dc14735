// One look at the waiting jobs, best first. Each starts if it can without delaying a reservation;
// one that cannot may get a reservation of its own.
#pragma once

#include <deque>

#include "scheduler-hooks/scheduler.hpp"

namespace sublet::scheduler {

// Whether a job that could start now after a reboot does better to wait for a node that runs its
// image. It waits no longer than the boot would have taken.
bool waits_rather_than_boots(const ClusterView& cluster, const Applicant& applicant,
                             const Siting& siting, const Plan& plan, Time waiting_since);

class Pass {
 public:
  Pass(Scheduler& scheduler, Decisions& decisions)
      : scheduler_(scheduler), cluster_(scheduler.cluster_), decisions_(decisions) {}

  enum class End {
    done,
    needs_another,  // a reservation or a turn may have held a job back, and has gone
    cut_short,
  };

  End run(Effort effort);
  // Starts the job where one of the shape `sought` has room, if any does.
  void force(const Applicant& applicant, const SharedShape& sought);
  // The same, but within the rules.
  void admit(const Applicant& applicant, const SharedShape& sought);

 private:
  // How far the pass has come among the lanes of one need.
  struct Cursor {
    const Lineup::Group* group = nullptr;
    std::optional<Lineup::Standing> last;
    Seconds longest = Seconds::max();  // that is still worth a look
  };

  // The job of a lane that is next.
  struct Head {
    Rank rank;
    const Lane* lane = nullptr;
    double floor = 0;
    Cursor* cursor = nullptr;

    Applicant applicant() const { return {rank.job, lane->shape, rank.precedence}; }
    bool operator<(const Head& other) const { return other.rank.is_before(rank); }
  };

  void offer_lanes(Effort effort);
  void offer_next(Cursor& cursor);
  void offer(const Lane& lane, double floor, Cursor* cursor = nullptr);
  bool serve_heads(Effort effort);
  // Returns the longest duration for which a job of the same need is still worth a look.
  Seconds serve(const Head& head);
  void wake_after_quiet_times();
  bool is_within_quotas(const Head& head, const Siting& siting);
  std::optional<Plan> plan_now(const Applicant& applicant, const Siting& siting, bool takes_turns);
  void start(const Head& head, const Plan& plan);
  void start_out_of_turn(const Applicant& applicant, const Plan& plan);
  void occupy(const Applicant& applicant, const Plan& plan);
  void await_turns(const Applicant& applicant, const Siting& siting);
  void move_a_guest();
  Time resumes_at(JobNumber job) const;
  void wake_at(Time time);
  HostView& writable(const HostView& host) { return cluster_.hosts.at(host.name); }

  // In pass_reservations.cpp.
  const Siting& with_reserved_hosts(const Applicant& holder, const Siting& siting);
  void try_to_reserve(const Head& head, const Siting& siting);
  void book_ahead(const Head& head, const Siting& siting);
  bool has_waited_long(const Head& head) const;
  enum class Moves { both_ways, only_back };
  void keep_reservation(const Head& head, const Siting& suitable, Moves moves);
  bool moves_reservations_aside(const Applicant& applicant, const Plan& plan);
  void renew_stale_reservations();
  std::optional<Plan> plan_to_keep(const Reservation& held);

  // In pass_images.cpp.
  void correct_mix();
  bool prepares_for(const Head& head, const Plan& plan);
  void order_reboot(Reboot reboot);
  void set_image(Reboot reboot);
  void switch_on(HostView& host) const;
  bool may_boot(std::size_t hosts) const;

  Scheduler& scheduler_;
  ClusterView& cluster_;
  Decisions& decisions_;
  bool has_held_back_ = false;
  bool needs_another_ = false;
  std::vector<Head> heads_;  // a heap
  std::deque<Cursor> cursors_;
  std::set<const Lane*> reserved_lanes_;  // which are offered before their turn in the lineup
  Siting shortlist_;
  // Where one job has found no room, another's like it would not either.
  std::set<const Siting*> roomless_;
  std::set<std::pair<const Siting*, bool>> unreservable_;  // with whether firmly
  std::set<const Siting*> awaiting_turns_;
  std::set<JobNumber> stale_reservations_;  // to be moved once the plan at hand is carried out
  std::set<std::string> halted_queues_;
};

}  // namespace sublet::scheduler
