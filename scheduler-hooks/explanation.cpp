#include "scheduler-hooks/explanation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "common/model/text.hpp"
#include "scheduler-hooks/quotas.hpp"
#include "scheduler-hooks/reasons.hpp"

namespace sublet::scheduler {
namespace {

constexpr std::size_t rivals_named = 5;

// A node has a place for each of its images.
std::size_t count_nodes(std::span<const Place> places) {
  std::set<const Node*> nodes;
  for (const Place place : places) nodes.insert(&place.node());
  return nodes.size();
}

Explanation::Part count_cuts(const ClusterView& cluster, const Wish& wish) {
  std::vector<Place> places = all_places(cluster);
  Explanation::Part part{count_nodes(places)};
  std::size_t left = part.nodes;
  for (const Requirement& requirement : requirements()) {
    std::erase_if(places, [&](Place place) { return !requirement.is_met(cluster, wish, place); });
    const std::size_t before = std::exchange(left, count_nodes(places));
    if (left < before) part.cuts.push_back({requirement.name(wish), before - left});
  }
  return part;
}

std::set<const HostView*> hosts_for(const ClusterView& cluster, const Shape& shape) {
  std::set<const HostView*> hosts;
  for (const std::vector<Place>& places : Siting(cluster, shape).parts) {
    for (const Place place : places) hosts.insert(place.host);
  }
  return hosts;
}

void find_rivals(const Scheduler& scheduler, const Lane& own, JobNumber job, Explanation& found) {
  const ClusterView& cluster = scheduler.cluster();
  const auto rank_of = [&](const Lane& lane, JobNumber each, double floor) {
    return Rank{cluster.precedence_of(*lane.shape), scheduler.reservations().is_firm(each),
                std::max(floor, score_of(contender_in(lane, each, cluster, scheduler.usage()))),
                each, lane.place_of(each)};
  };
  Rank own_rank;
  scheduler.lanes().visit(cluster, scheduler.usage(), [&](const Lane& lane, double floor) {
    if (&lane == &own) own_rank = rank_of(lane, job, floor);
  });
  const std::set<const HostView*> own_hosts = hosts_for(cluster, *own.shape);
  scheduler.lanes().visit(cluster, scheduler.usage(), [&](const Lane& lane, double floor) {
    if (!cluster.queues.at(lane.shape->queue).started) return;
    std::optional<bool> competes;
    for (const auto& [other, since] : lane.jobs) {
      const Rank rank = rank_of(lane, other, floor);
      if (!rank.is_before(own_rank)) continue;
      if (!competes) {
        competes = std::ranges::any_of(hosts_for(cluster, *lane.shape),
                                       [&](auto* host) { return own_hosts.contains(host); });
      }
      if (!*competes) return;
      ++found.jobs_ahead;
      const auto place = std::ranges::find_if(
          found.ahead, [&rank](auto& rival) { return rank.is_before(rival.rank); });
      found.ahead.insert(place, {rank, lane.shape->user});
      if (found.ahead.size() > rivals_named) found.ahead.pop_back();
    }
  });
}

std::string describe_score(const Contender& job) {
  if (job.cluster.policy.kind != Policy::Kind::standard) return "";
  std::vector<std::string> terms;
  for (const Factor& factor : factors()) {
    const double points = factor.points(job);
    if (std::abs(points) >= 0.05) terms.push_back(fmt::format("{} {:+.1f}", factor.name, points));
  }
  return fmt::format("{:.1f}{}{}", score_of(job), terms.empty() ? "" : ": ", join(terms, ", "));
}

std::string why_no_expectation(const Forecast& future, Time now) {
  if (future.is_complete) {
    return "no walltime that is known brings it nearer: it waits for a job without one, for a "
           "host, an owner or a manager";
  }
  return fmt::format("too many jobs are ahead to tell; not before {} from now",
                     format_duration(whole_seconds(future.reached - now)));
}

}  // namespace

Explanation outline(const Scheduler& scheduler, const Lane& lane, JobNumber job, Seconds too_long) {
  const ClusterView& cluster = scheduler.cluster();
  Explanation found{.can_run = !why_never(cluster, *lane.shape, Demands::lasting) &&
                               !why_never_allowed(cluster, *lane.shape),
                    .reason = why_waiting(scheduler, lane, job),
                    .no_expectation = "the cluster is too large to look ahead"};
  if (const Reservation* reservation = scheduler.reservations().find(job);
      reservation != nullptr && !reservation->is_for_quotas) {
    found.reservation = *reservation;
    if (!is_unknown(reservation->start, cluster.now)) found.expected_start = reservation->start;
  }
  found.flag = flag_without_forecast(scheduler, lane.shape, lane.jobs.at(job), too_long);
  return found;
}

Explanation explain(Scheduler scheduler, JobNumber job, Seconds too_long, const GivesUp& gives_up) {
  const ClusterView& cluster = scheduler.cluster();
  const SharedShape shape = scheduler.lanes().lane_of(job)->shape;
  Explanation found;
  for (const Wish& wish : wishes_of(*shape)) found.parts.push_back(count_cuts(cluster, wish));
  for (const Placement& placement : scheduler.schedule().placements) {
    if (placement.job != job) continue;
    for (const Share& share : placement.shares) found.nodes_now.push_back(share.place.node().name);
    found.expected_start = placement.ready_at;
    return found;
  }

  const Lane& lane = *scheduler.lanes().lane_of(job);
  found.can_run =
      !why_never(cluster, *shape, Demands::lasting) && !why_never_allowed(cluster, *shape);
  found.reason = why_waiting(scheduler, lane, job);
  if (found.can_run) {
    find_rivals(scheduler, lane, job, found);
    found.score = describe_score(contender_in(lane, job, cluster, scheduler.usage()));
    if (const Reservation* reservation = scheduler.reservations().find(job);
        reservation != nullptr && !reservation->is_for_quotas)
      found.reservation = *reservation;
    const Forecast future = forecast(scheduler, gives_up, job);
    if (const auto start = future.starts.find(job); start != future.starts.end()) {
      found.expected_start = start->second;
    } else {
      found.no_expectation = why_no_expectation(future, cluster.now);
    }
    found.flag = flag_for_wait(future, job, lane.jobs.at(job), cluster.now, too_long);
  }
  if (!found.can_run || why_never(cluster, *shape, Demands::standing))
    found.flag = {Flag::Kind::never, found.reason};
  found.advice = advise(scheduler, lane, job, found.expected_start, gives_up);
  return found;
}

}  // namespace sublet::scheduler
