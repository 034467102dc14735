// The waiting jobs, in lanes whose jobs are interchangeable, and the order in which they are
// served.
#pragma once

#include <functional>

#include "scheduler-hooks/hooks.hpp"

namespace sublet::scheduler {

struct Lane {
  SharedShape shape;
  int priority = 0;
  std::map<JobNumber, Time, InLine>
      jobs;  // each with the time since which it has waited; never empty
  // Each start of an earlier job of its user halves a lane's age. Otherwise a deep backlog would
  // outgrow fair share; with none left, a backlog of wide jobs would lose every node that it frees.
  Time ages_from{};
  std::map<JobNumber, std::uint64_t> moved;  // the few that have another job's place in line

  std::uint64_t place_of(JobNumber job) const;
  JobNumber head() const;

  Milliseconds age_of(JobNumber job, Time now) const {
    return std::max(now - std::max(jobs.at(job), ages_from), Milliseconds());
  }
};

// A job's place in line.
struct Rank {
  Precedence precedence;
  bool has_reservation = false;  // a firm one
  double score = 0;
  JobNumber job = 0;
  std::uint64_t place = 0;

  bool is_before(const Rank& other) const {
    return std::tie(precedence, has_reservation, score, other.place) >
           std::tie(other.precedence, other.has_reservation, other.score, place);
  }
};

class Lanes {
 public:
  // Both may be repeated, and return whether they changed anything.
  bool enqueue(JobNumber job, int priority, const SharedShape& shape, Time since,
               std::uint64_t place = 0);
  bool withdraw(JobNumber job, int priority, const Shape& shape);
  // Withdraws it, too.
  void note_start(JobNumber job, int priority, const Shape& shape, Time now);

  bool empty() const { return by_user_.empty(); }
  std::size_t size() const { return size_; }
  std::size_t jobs() const { return jobs_; }
  const Lane* find(int priority, const Shape& shape) const;
  // Looks through all of them.
  const Lane* lane_of(JobNumber job) const;

  // `floor` is the best score of the user's jobs that have a lower priority, which a job gets at
  // least.
  using Visit = std::function<void(const Lane& lane, double floor)>;
  void visit(const ClusterView& cluster, const FairShare& usage, const Visit& visit) const;
  // Only those of the first user whose name is not before this one. Returns the name of the next,
  // or an empty one after the last.
  std::string visit_user(const std::string& user, const ClusterView& cluster,
                         const FairShare& usage, const Visit& visit) const;

 private:
  using Key = std::pair<int, const Shape*>;
  using OfOneUser = std::map<Key, Lane>;

  static void visit(const OfOneUser& lanes, const ClusterView& cluster, const FairShare& usage,
                    const Visit& visit);

  std::map<std::string, OfOneUser> by_user_;
  std::size_t size_ = 0;
  std::size_t jobs_ = 0;
};

Contender contender_in(const Lane& lane, JobNumber job, const ClusterView& cluster,
                       const FairShare& usage);

}  // namespace sublet::scheduler
