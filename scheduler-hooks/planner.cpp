#include "scheduler-hooks/planner.hpp"

#include <algorithm>
#include <ranges>

#include "scheduler-hooks/quotas.hpp"
#include "scheduler-hooks/shortlist.hpp"

namespace sublet::scheduler {
namespace {

// The moments at which room can appear, in order.
std::vector<Time> openings(const ClusterView& cluster, const Siting& siting, Time earliest) {
  std::vector<Time> times{cluster.now};
  const auto add = [&](const HostView& host) {
    for (const Occupant& occupant : host.occupants) {
      times.push_back(occupant.ends_at);
      if (occupant.stopped) times.push_back(occupant.resumes_at);
    }
    if (!host.boot.image.empty()) times.push_back(quiet_until(host, cluster.policy));
  };
  if (cluster.is_large()) {
    for (const Place place : siting.parts | std::views::join) add(*place.host);
    for (const Place place : siting.pieces) add(*place.host);
  } else {
    // Any host may be needed for a swap of images.
    for (const auto& [name, host] : cluster.hosts) add(host);
  }
  for (const Window& window : cluster.windows) times.push_back(window.end);
  for (Time& time : times) time = std::max({time, cluster.now + Time(1), earliest});
  std::ranges::sort(times);
  times.erase(std::unique(times.begin(), times.end()), times.end());
  return times;
}

}  // namespace

std::vector<Reboot> Plan::reboots() const {
  std::vector<Reboot> all = swaps.reboots;
  for (const auto& [place, demand] : shares) {
    if (place.needs_reboot()) all.push_back({place.host, place.image});
  }
  return all;
}

std::optional<Plan> plan_at(const ClusterView& cluster, const Applicant& applicant,
                            const Siting& siting, Time time, Room::Rules rules) {
  Room room(cluster, applicant, time, rules);
  if (siting.is_sample()) {
    const Siting few = time == cluster.now ? vacancies(cluster, *applicant.shape, siting, room)
                                           : prospects(cluster, applicant, siting);
    return plan_at(cluster, applicant, few, time, rules);
  }
  Plan plan{time, time, find_shares(*applicant.shape, siting, room)};
  if (plan.shares.empty()) return std::nullopt;
  if (!plan.reboots().empty()) {
    const auto can_reboot = std::bind_front(&Room::can_reboot, &room);
    auto swaps = find_swaps(cluster, plan.shares, can_reboot);
    if (!swaps && spread_over_images(cluster.mix, siting, plan.shares) &&
        std::ranges::all_of(plan.shares, [&room](const Share& share) {
          return room.has_room(share.place, share.demand);
        }))
      swaps = find_swaps(cluster, plan.shares, can_reboot);
    if (!swaps) return std::nullopt;
    plan.swaps = std::move(*swaps);
  }
  for (const auto& [place, demand] : plan.shares)
    plan.ready_at = std::max(plan.ready_at, place.ready_at(time));
  return plan;
}

// Room only grows with time, so it can be found by bisection, except that it shrinks when the job
// would no longer end before a window.
std::optional<Plan> earliest_plan(const ClusterView& cluster, const Applicant& applicant,
                                  const Siting& siting) {
  if (siting.is_sample())
    return earliest_plan(cluster, applicant, prospects(cluster, applicant, siting));
  const auto plan_for = [&](Time time) {
    return plan_at(cluster, applicant, siting, time, {Heed::all});
  };
  std::set<Time> last_chances{Time::max()};
  for (const Window& window : cluster.windows)
    last_chances.insert(window.start - applicant.shape->duration());
  const std::vector<Time> times = openings(cluster, siting, applicant.shape->booked_for);
  auto first = times.begin();
  for (const Time last_chance : last_chances) {
    const auto end = std::upper_bound(first, times.end(), last_chance);
    if (first != end && plan_for(end[-1]))
      return plan_for(
          *std::partition_point(first, end - 1, [&](Time at) { return !plan_for(at); }));
    first = end;
  }
  return std::nullopt;
}

void Reservations::book(ClusterView& cluster, Reservation reservation, const Plan& plan) {
  const Reservation* before = find(reservation.holder.job);
  reservation = {reservation.holder, reservation.priority, reservation.is_firm,
                 before == nullptr ? ++made_ : before->serial, plan.start};
  const Applicant& holder = reservation.holder;
  unbook(cluster, holder.job);
  const auto book_on = [&](const HostView& view, std::size_t slot, Demand demand, bool reboots) {
    HostView& host = cluster.hosts.at(view.name);
    if (host.booking) unbook(cluster, host.booking->job);
    host.booking = {holder.job, holder.precedence, plan.start, slot, demand, reboots};
    reservation.hosts.push_back(host.name);
    reservation.reboots |= reboots;
  };
  for (const auto& [place, demand] : plan.shares) {
    book_on(*place.host, place.slot, demand, place.needs_reboot());
    reservation.nodes.push_back(place.node().name);
  }
  for (const Reboot& swap : plan.swaps.reboots)
    book_on(*swap.host, swap.host->bootable_slot().value(), {}, true);
  by_job_[reservation.holder.job] = reservation;
}

void Reservations::claim_quotas(Time now, const Applicant& holder, int priority) {
  const auto is_users = [&holder](const auto& entry) {
    return entry.second.is_for_quotas && entry.second.holder.shape->user == holder.shape->user;
  };
  if (std::ranges::any_of(by_job_, is_users)) return;
  by_job_[holder.job] = {holder, priority, true, ++made_, now};
  by_job_[holder.job].is_for_quotas = true;
}

void Reservations::unbook(ClusterView& cluster, JobNumber job) {
  const auto found = by_job_.find(job);
  if (found == by_job_.end()) return;
  for (const std::string& host : found->second.hosts) cluster.hosts.at(host).booking.reset();
  found->second.hosts.clear();
  found->second.nodes.clear();
}

void Reservations::cancel(ClusterView& cluster, JobNumber job) {
  unbook(cluster, job);
  by_job_.erase(job);
}

void Reservations::cancel_tentative(ClusterView& cluster) {
  for (const auto& [job, reservation] : by_job_) {
    if (!reservation.is_firm) unbook(cluster, job);
  }
  std::erase_if(by_job_, [](const auto& entry) { return !entry.second.is_firm; });
}

const Reservation* Reservations::find(JobNumber job) const {
  const auto found = by_job_.find(job);
  return found == by_job_.end() ? nullptr : &found->second;
}

std::size_t Reservations::count_in(const std::string& queue, bool firm) const {
  return std::ranges::count_if(by_job_, [&](const auto& entry) {
    return entry.second.holder.shape->queue == queue && entry.second.is_firm == firm &&
           !entry.second.is_for_quotas && entry.second.holder.shape->booked_for == Time();
  });
}

std::set<JobNumber> Reservations::broken_by(const ClusterView& cluster, const Applicant& applicant,
                                            const Plan& plan) const {
  std::set<JobNumber> broken;
  Room room(cluster, applicant, plan.start, {});
  for (const auto& [place, demand] : plan.shares) {
    if (room.breaks_booking(place, demand, plan.ready_at + applicant.shape->duration()))
      broken.insert(place.host->booking->job);
  }
  if (plan.reboots().empty()) return broken;
  // These count on what the ratios allow. Two may count on the same, and then the earlier has it.
  const Reservation* own = find(applicant.job);
  for (const auto& [job, other] : by_job_) {
    const bool is_earlier = own == nullptr || other.serial < own->serial;
    if (other.reboots && !other.hosts.empty() &&
        (other.holder.precedence > applicant.precedence ||
         (other.holder.precedence == applicant.precedence && is_earlier)))
      broken.insert(job);
  }
  return broken;
}

std::optional<JobNumber> Reservations::quota_promised(const ClusterView& cluster,
                                                      const Applicant& applicant,
                                                      Time ends_at) const {
  if (by_job_.empty() || !has_quotas(cluster, *applicant.shape)) return std::nullopt;
  Tally promised;
  for (const auto& [job, other] : by_job_) {
    if (job == applicant.job || other.start >= ends_at ||
        other.holder.precedence < applicant.precedence)
      continue;
    promised.add(*other.holder.shape);
    if (!fits_quotas_beside(cluster, *applicant.shape, promised)) return job;
  }
  return std::nullopt;
}

}  // namespace sublet::scheduler
