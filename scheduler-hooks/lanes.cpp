#include "scheduler-hooks/lanes.hpp"

#include <algorithm>
#include <limits>
#include <utility>

namespace sublet::scheduler {
namespace {

// Enough to tell two scores apart, and no more.
constexpr double a_trifle = 1e-6;

}  // namespace

std::uint64_t Lane::place_of(JobNumber job) const {
  const auto found = moved.find(job);
  return found == moved.end() ? place_in_line(job) : found->second;
}

JobNumber Lane::head() const {
  const auto unmoved =
      std::ranges::find_if(jobs, [this](auto& job) { return !moved.contains(job.first); });
  JobNumber first = (unmoved == jobs.end() ? jobs.begin() : unmoved)->first;
  for (const auto& [job, place] : moved) {
    if (place < place_of(first)) first = job;
  }
  return first;
}

bool Lanes::enqueue(JobNumber job, int priority, const SharedShape& shape, Time since,
                    std::uint64_t place) {
  const auto [lane, is_new] =
      by_user_[shape->user].try_emplace({priority, shape.get()}, Lane{shape, priority});
  size_ += is_new ? 1 : 0;
  if (place != 0) lane->second.moved[job] = place;
  auto& jobs = lane->second.jobs;
  const std::size_t before = jobs.size();
  jobs.try_emplace(jobs.end(), job, since);
  jobs_ += jobs.size() - before;
  return jobs.size() > before;
}

bool Lanes::withdraw(JobNumber job, int priority, const Shape& shape) {
  const auto user = by_user_.find(shape.user);
  if (user == by_user_.end()) return false;
  const auto lane = user->second.find({priority, &shape});
  if (lane == user->second.end() || lane->second.jobs.erase(job) == 0) return false;
  --jobs_;
  lane->second.moved.erase(job);
  if (!lane->second.jobs.empty()) return true;
  --size_;
  user->second.erase(lane);
  if (user->second.empty()) by_user_.erase(user);
  return true;
}

void Lanes::note_start(JobNumber job, int priority, const Shape& shape, Time now) {
  for (auto& [key, lane] : by_user_.at(shape.user)) {
    const JobNumber head = lane.head();
    if (!InLine()(head, job) && lane.shape->queue == shape.queue)
      lane.ages_from = now - lane.age_of(head, now) / 2;
  }
  withdraw(job, priority, shape);
}

const Lane* Lanes::find(int priority, const Shape& shape) const {
  const auto user = by_user_.find(shape.user);
  if (user == by_user_.end()) return nullptr;
  const auto lane = user->second.find({priority, &shape});
  return lane == user->second.end() ? nullptr : &lane->second;
}

const Lane* Lanes::lane_of(JobNumber job) const {
  for (const auto& [user, lanes] : by_user_) {
    for (const auto& [key, lane] : lanes) {
      if (lane.jobs.contains(job)) return &lane;
    }
  }
  return nullptr;
}

void Lanes::visit(const ClusterView& cluster, const FairShare& usage, const Visit& visit) const {
  for (const auto& [user, lanes] : by_user_) Lanes::visit(lanes, cluster, usage, visit);
}

std::string Lanes::visit_user(const std::string& user, const ClusterView& cluster,
                              const FairShare& usage, const Visit& visit) const {
  auto found = by_user_.lower_bound(user);
  if (found != by_user_.end()) Lanes::visit((found++)->second, cluster, usage, visit);
  return found == by_user_.end() ? "" : found->first;
}

void Lanes::visit(const OfOneUser& lanes, const ClusterView& cluster, const FairShare& usage,
                  const Visit& visit) {
  double floor = std::numeric_limits<double>::lowest();
  double best = floor;
  int priority = lanes.begin()->second.priority;
  for (const auto& [key, lane] : lanes) {
    if (std::exchange(priority, lane.priority) != lane.priority) floor = best + a_trifle;
    visit(lane, floor);
    if (priority == lanes.rbegin()->second.priority) continue;
    best = std::max({best, floor, score_of(contender_in(lane, lane.head(), cluster, usage))});
  }
}

Contender contender_in(const Lane& lane, JobNumber job, const ClusterView& cluster,
                       const FairShare& usage) {
  return {cluster, usage, *lane.shape, lane.priority, lane.age_of(job, cluster.now)};
}

}  // namespace sublet::scheduler
