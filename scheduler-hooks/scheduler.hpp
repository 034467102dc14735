// Chooses which waiting job starts where, and which image each host runs. No I/O and no clock, and
// a copy can be run into the future.
#pragma once

#include <unordered_set>

#include "scheduler-hooks/lineup.hpp"
#include "scheduler-hooks/planner.hpp"

namespace sublet::scheduler {

struct Placement {
  JobNumber job = 0;
  std::vector<Share> shares;
  Time ready_at{};
};

// Their pointers are valid until the hosts or the images change.
struct Decisions {
  std::vector<Reboot> reboots;  // to be ordered before the placements
  std::vector<Placement> placements;
  // For each owner's job that waits for nothing but licences: how many it lacks.
  std::vector<Licences> shortages;
  std::optional<JobNumber> move;  // a stopped guest that would finish sooner if it were requeued
};

// What a host is doing.
struct Activity {
  HostLoad idle;                    // without the occupants
  std::vector<Occupant> occupants;  // a stopped one's end is as if it resumed now
  BootState boot;
  std::set<std::string> cached_images;
  PowerState power;
};

// Of a job that stands still.
struct Standstill {
  Time since{};
  Milliseconds progress{};
  bool is_movable = false;  // an owner has displaced it, and it can be rerun
};

// How much one call decides where the scheduler is crowded. Elsewhere it always decides all.
enum class Effort {
  whole,
  slice,   // a few starts
  owners,  // only theirs, and only if one of their jobs has come
};

class Scheduler {
 public:
  const ClusterView& cluster() const { return cluster_; }
  const Lanes& lanes() const { return lanes_; }
  const Reservations& reservations() const { return reservations_; }
  const FairShare& usage() const { return usage_; }
  FairShare& usage() { return usage_; }
  const Siting& siting_of(const SharedShape& shape) const {
    return sitings_.get().of(cluster_, shape);
  }

  // It has too many hosts or lanes to look at every lane in each pass.
  bool is_crowded() const;
  // A copy would take so long that an owner would notice.
  bool is_too_large_to_copy() const;

  // Call before each event, and at next_deadline().
  void advance(Time now);
  std::optional<Time> next_deadline() const { return wake_at_; }
  // Rises whenever a forecast might come out otherwise.
  std::uint64_t version() const { return version_; }

  // After a restart. Until then, no lasting conclusion is drawn from a host's being down.
  void expect_hosts_by(Time time) { hosts_return_by_ = time; }

  void set_policy(Policy policy);
  void set_host(HostView host);
  void set_activity(const std::string& name, Activity activity);
  void remove_host(const std::string& name);
  void set_queues(std::map<std::string, QueueView> queues, const Limits& servers_limits = {});
  void set_licences(std::map<std::string, LicenceView> licences);
  void set_account(const std::string& user, const std::string& host, bool exists);
  void set_windows(std::vector<Window> windows);
  void set_images(std::vector<ImageView> images);

  // One copy serves all the jobs of a shape.
  SharedShape intern(const Shape& shape);

  // Both may be repeated. A `place` in line replaces the one that the number gives.
  void enqueue(JobNumber job, int priority, const SharedShape& interned, Time since,
               std::uint64_t place = 0);
  void withdraw(JobNumber job, int priority, const Shape& interned);

  // A job counts against limits, licences and its user's share from schedule(), or from resume(),
  // until release().
  void resume(JobNumber job, const SharedShape& interned);
  void set_standstill(JobNumber job, std::optional<Standstill> standstill);
  void release(JobNumber job);

  // Takes the jobs that can start now off their lanes, and books what they need. Looks only at the
  // head of each lane, so its cost grows with the number of shapes, not with the number of jobs.
  Decisions schedule(Effort effort = Effort::whole);
  // Whether schedule() has work left.
  bool is_due() const { return is_due_; }
  // The same for one job, whatever the order, the limits and the reservations, and on `node` if
  // that is not empty. It needs room all the same, and stays in its lane.
  Decisions start_by_force(JobNumber job, const SharedShape& interned, const std::string& node);
  // For a job that cannot wait. It gets room for `sought`, which may be a part of it, only if that
  // passes no limit, delays no reservation and needs no boot.
  Decisions start_or_refuse(JobNumber job, const SharedShape& interned, const Shape& sought);

  // For a forecast: goes on to the next end of a walltime or a boot, or to next_deadline(). No
  // guest moves from then on. Returns false if nothing more will happen.
  bool skip_ahead();

 private:
  friend class Pass;

  struct Running {
    SharedShape shape;
    double cost = 0;  // which is charged unless it stands still
  };

  // Both the hash and the equality, of shapes and of pointers to them.
  struct ByValue {
    using is_transparent = void;
    static const Shape* of(const Shape& shape) { return &shape; }
    static const Shape* of(const SharedShape& shape) { return shape.get(); }
    std::size_t operator()(const auto& shape) const { return hash_of(*of(shape)); }
    bool operator()(const auto& one, const auto& other) const { return *of(one) == *of(other); }
  };

  void touch();
  void survey();
  void count_host(const HostView& host, int sign);
  void count_words(const HostView& host, int sign);
  void after_a_change_of_hosts();
  void take_out(const std::string& host);
  // Call before the job leaves its lane.
  void note_leaving(JobNumber job, int priority, const Shape& shape);

  ClusterView cluster_;
  std::unordered_set<SharedShape, ByValue, ByValue> shapes_;
  std::size_t shapes_after_sweep_ = 0;
  // How many nodes each queue has, and how many of them are high slots.
  std::map<std::string, int> queues_nodes_;
  std::map<std::string, int> queues_high_slots_;
  bool are_queues_stirred_ = false;
  bool has_users_images_ = false;
  Cache<Sitings> sitings_;
  Lanes lanes_;
  Cache<Lineup> lineup_;
  Reservations reservations_;
  FairShare usage_;
  std::unordered_map<JobNumber, Running> running_;
  std::map<JobNumber, Standstill> standing_still_;
  std::set<std::string> noted_hosts_;  // with a turn, or a reboot to come
  Time next_move_{};
  Time next_look_for_moves_{};
  Time hosts_return_by_{};

  std::optional<Time> wake_at_;
  std::uint64_t version_ = 0;
  bool is_due_ = false;
  bool has_an_owner_come_ = false;
  int fruitless_passes_ = 0;
};

}  // namespace sublet::scheduler
