#pragma once

#include <map>
#include <set>

#include "common/model/error.hpp"
#include "common/model/index_set.hpp"
#include "scheduler-hooks/cluster_view.hpp"
#include "server-integration/records.pb.h"

namespace sublet::server {

using Part = pb::JobRecord::Part;

inline bool has_ended(const Part& part) { return part.report().phase() == pb::RunReport::ENDED; }

// Stopped for its own host's sake, and not for that of the job's other nodes.
inline bool is_displaced(const Part& part) {
  return part.report().phase() == pb::RunReport::STOPPED && !part.report().held();
}

// A slot that is frozen at its user's request gives a reason; an owner's preemption does not.
inline bool is_preempted(const Part& part) {
  return is_displaced(part) && part.report().reason().empty();
}

// A job's facts are in its record; the states that users see are derived from them.
struct Job {
  // What a part's host has said and been told on its present connection.
  struct Exchange {
    bool reported = false;
    bool told_to_proceed = false;
    bool told_to_end = false;
    std::optional<bool> told_to_hold;
  };

  pb::JobRecord record;
  scheduler::SharedShape shape;
  bool resting = false;                 // between a failed start and the next
  bool is_early = false;                // for the time that -a names
  std::vector<Exchange> exchanges;      // one for each part, while it is placed
  std::uint64_t* counted_in = nullptr;  // by the Census

  JobNumber number() const { return record.number(); }
  RunId run(int part) const {
    const bool is_one_of_many = record.has_cluster() || (part > 0 && parts()[part].is_abroad());
    return {record.number(), record.attempt().number(),
            is_one_of_many ? static_cast<std::uint32_t>(part) : 0};
  }
  bool is_waiting() const { return record.stage() == pb::JobRecord::WAITING; }
  bool is_placed() const { return record.stage() == pb::JobRecord::PLACED; }
  bool is_complete() const { return record.stage() == pb::JobRecord::COMPLETE; }
  bool is_stopped() const;
  // It waits until its last task has ended, and is then complete.
  bool is_array() const { return record.has_array(); }
  bool awaits_others() const { return record.awaited_jobs() > 0 || !record.dependencies().empty(); }
  bool has_started() const { return record.has_started() || record.attempt().started_at() != 0; }
  bool has_succeeded() const {
    return record.has_exit_status() && record.exit_status() == 0 && !record.deleted();
  }
  // It will not be requeued.
  bool ends_for_good() const;
  bool holds_nodes() const { return record.cluster().holds_nodes(); }
  // It is a member's job, or holds the nodes that a resize has added.
  bool has_founder() const {
    return record.has_cluster() && record.cluster().founder() != number();
  }
  bool is_members() const { return record.has_cluster() && !holds_nodes(); }

  // Of the latest attempt.
  const google::protobuf::RepeatedPtrField<Part>& parts() const { return record.attempt().parts(); }
  // The one with the script; all empty if the job was never placed.
  const Part& first_part() const { return parts().empty() ? Part::default_instance() : parts()[0]; }
  Part& part(int index) { return *record.mutable_attempt()->mutable_parts(index); }
  // Of all its parts together.
  pb::Usage usage() const;

  // The walltime that it has used. Hosts report only now and then; in between, the clock runs on.
  Milliseconds progress(Time now) const;
  // Nothing if it has no limit.
  std::optional<Seconds> walltime_left(Time now) const;
  // By its walltime, if it is placed.
  Time planned_end(Time now) const;
  Time eligible_at() const {
    return Time(std::max({record.created_at(), record.eligible_at(), record.not_before()}));
  }
  // These two may be another job's, after qorder.
  std::uint64_t place_in_line() const;
  Time in_line_since() const;
  // Of which that part is one node.
  const pb::JobRecord::Needs& needs_of(int part) const;
  // How many lines a part has in the node file.
  unsigned slots_of(int part) const;

  // TORQUE's letter: Q, H, W, R, S, E or C.
  char state() const;
};

inline int tasks_in(const pb::JobRecord& job) {
  return job.has_array() ? static_cast<int>(job.array().size()) : 1;
}

using Jobs = IndexedMap<JobNumber, Job, InLine>;

// Of an array that has not ended.
struct ArrayState {
  struct Offer {
    int priority = 0;
    scheduler::SharedShape shape;

    bool operator==(const Offer&) const = default;
  };

  IndexSet pending;  // as in its record
  // Those that have a record.
  std::set<JobNumber> waiting;
  std::set<JobNumber> ready;  // of those that wait
  std::set<JobNumber> placed;
  std::map<JobNumber, Offer> offered;  // to the scheduler
  mutable std::optional<Job> model;    // of a pending task, until the array changes
};

inline std::string name_of_task(std::string_view name, JobNumber task) {
  return fmt::format("{}-{}", name, index_of_task(task));
}

// As in "n1/0-3+n2/0".
std::string exec_host_of(const Part& part);
std::string exec_host_of(const Job& job);

scheduler::Shape shape_of(const pb::JobRecord& record);

ResourceList resources_of(const pb::JobOptions& options);

}  // namespace sublet::server
