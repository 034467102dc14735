#include "scheduler-hooks/reasons.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "common/model/text.hpp"
#include "scheduler-hooks/pass.hpp"
#include "scheduler-hooks/quotas.hpp"
#include "scheduler-hooks/shortlist.hpp"

namespace sublet::scheduler {
namespace {

std::optional<std::string> why_no_node(const ClusterView& cluster, const Wish& wish,
                                       Demands demands) {
  std::vector<Place> places = typical_places(cluster, wish);
  for (const Requirement& requirement : requirements()) {
    if (requirement.counts_in < demands) continue;
    const auto fails = [&](Place place) { return !requirement.is_met(cluster, wish, place); };
    if (std::ranges::all_of(places, fails)) return requirement.explain(cluster, wish, places);
    std::erase_if(places, fails);
  }
  return std::nullopt;
}

class WhenIdle : public Judge {
 public:
  bool has_room(Place place, const Demand& demand) override {
    return demand.cpus <= place.host->load.cpus && demand.memory <= place.host->load.memory;
  }
  Ranks rank(const Wish& /*wish*/, Place /*place*/) override { return {}; }
};

std::uint64_t nodes_of(const Shape& shape) {
  std::uint64_t nodes = 0;
  for (const NodeRequest& part : shape.parts) nodes += part.nodes;
  return nodes;
}

std::string why_too_few(const Shape& shape, const Siting& siting) {
  std::set<const HostView*> hosts;
  const std::uint64_t nodes = nodes_of(shape);
  for (const std::vector<Place>& places : siting.parts) {
    for (const Place place : places) hosts.insert(place.host);
  }
  if (shape.parts[0].divisible) {
    return fmt::format(
        "it asks for {} CPUs, and the hosts that it could use together cannot give that many{}",
        shape.parts[0].demand.cpus, shape.parts[0].demand.memory > 0 ? " with their memory" : "");
  }
  if (hosts.size() >= nodes) return "the parts of its request need the same few hosts";
  return fmt::format("it asks for {} nodes, each on a host of its own, and only {} would do", nodes,
                     hosts.size());
}

// Completes "the node ...".
std::string cause_at(Room& room, const Wish& wish, Place place, Hindrance hindrance, Time now) {
  const HostView& host = *place.host;
  switch (hindrance) {
    case Hindrance::none:
      return wish.parallel || wish.request.divisible ? "has room, but the job needs more nodes"
                                                     : "has room";
    case Hindrance::load:
      return std::string(describe(room.obstacle_at(place, wish.demand).value()));
    case Hindrance::other_image:
      return host.boot.image == place.image->name ? "has jobs in an older version of its image"
                                                  : "has jobs in another image";
    case Hindrance::quiet_time:
      return "has just changed its image";
    case Hindrance::window: {
      const Window& window = *room.window_over(host, place.ready_at(now) + wish.shape.duration());
      if (window.start <= now) return fmt::format("is in the maintenance window {}", window.name);
      return fmt::format(
          "has the maintenance window {} {}, and the job {}", window.name,
          in_words(window.start, now),
          wish.shape.walltime == Seconds() ? "has no walltime" : "might run into it");
    }
    case Hindrance::reboot:
      return "is being drained to keep the images' ratios";
    case Hindrance::turn:
      return fmt::format("is on a host whose turn goes to job {}", job_label(host.turn->job));
    case Hindrance::booking:
      return fmt::format("is reserved for job {}", job_label(host.booking->job));
  }
  return "";
}

// Of a node with several images, what keeps the job from the one that comes nearest.
std::string causes_by_node(const ClusterView& cluster, const Applicant& applicant,
                           const Siting& siting, Room::Rules rules) {
  Room room(cluster, applicant, cluster.now, rules);
  std::map<std::string, std::set<std::string_view>> by_cause;
  const std::vector<Wish> wishes = wishes_of(*applicant.shape);
  for (std::size_t part = 0; part < wishes.size(); ++part) {
    std::map<std::string_view, std::pair<Hindrance, Place>> nearest;
    for (const Place place : siting.parts[part]) {
      const Hindrance hindrance = room.hindrance(place, wishes[part].demand);
      auto& known = nearest.try_emplace(place.node().name, hindrance, place).first->second;
      if (hindrance > known.first) known = {hindrance, place};
    }
    for (const auto& [node, found] : nearest)
      by_cause[cause_at(room, wishes[part], found.second, found.first, cluster.now)].insert(node);
  }
  std::vector<std::string> clauses;
  for (const auto& [cause, nodes] : by_cause) {
    std::string others = nodes.size() > 1 ? fmt::format(" (like {} more)", nodes.size() - 1) : "";
    if (siting.is_sample() && !siting.ranges[0].kinds.empty()) others = " (for one)";
    clauses.push_back(fmt::format("{}{} {}", *nodes.begin(), others, cause));
  }
  return join(clauses, "; ");
}

// For a job whose nodes all have room.
std::string why_not_booted(const Scheduler& scheduler, const Applicant& applicant,
                           const Siting& siting, Room::Rules rules, Time since) {
  const ClusterView& cluster = scheduler.cluster();
  const auto plan = plan_at(cluster, applicant, siting, cluster.now, rules);
  if (!plan) return "booting its image would pass a ratio's bound, and no idle host can be swapped";
  if (waits_rather_than_boots(cluster, applicant, siting, *plan, since))
    return "a node that is ready for it will be free sooner than another could boot";
  if (const auto broken = scheduler.reservations().broken_by(cluster, applicant, *plan);
      !broken.empty())
    return fmt::format("starting it would delay job {}, which has a reservation",
                       job_label(*broken.begin()));
  if (plan->swaps.must_stop_first)
    return "its image is at its maximum until another host has stopped running it";
  if (plan->reboots().empty()) return "it is about to start";
  return fmt::format("the server has max_installing_nodes = {}, and {} are booting",
                     cluster.policy.max_installing_nodes, cluster.mix.booting);
}

std::optional<std::string> why_behind(const Scheduler& scheduler, const Applicant& applicant) {
  const ClusterView& cluster = scheduler.cluster();
  if (scheduler.reservations().find(applicant.job) != nullptr) return std::nullopt;
  if (const auto holder = scheduler.reservations().quota_promised(
          cluster, applicant, cluster.now + applicant.shape->duration())) {
    return fmt::format("what a limit or its licences leave is reserved for job {}",
                       job_label(*holder));
  }
  if (cluster.policy.kind != Policy::Kind::fcfs) return std::nullopt;
  for (const auto& [job, reservation] : scheduler.reservations().all()) {
    if (reservation.holder.shape->queue == applicant.shape->queue)
      return fmt::format("the server has scheduling_policy = fcfs, and job {} is first",
                         job_label(job));
  }
  return std::nullopt;
}

}  // namespace

std::optional<std::string> why_never(const ClusterView& cluster, const Shape& shape,
                                     Demands demands) {
  return why_never(cluster, shape, Siting(cluster, shape, demands), demands);
}

std::optional<std::string> why_never(const ClusterView& cluster, const Shape& shape,
                                     const Siting& siting, Demands demands) {
  WhenIdle judge;
  if (const std::vector<Share> shares = find_shares(shape, siting, judge); !shares.empty())
    return why_beyond_ratios(cluster, shape, siting, static_cast<unsigned>(shares.size()));
  const std::uint64_t hosts = cluster.totals.hosts;
  if (hosts == 0) return "no host has joined the cluster yet";
  if (typical_places(cluster, wishes_of(shape)[0]).empty())
    return "every slot is bootable, and the site has no image; see `sublet image build`";
  if (nodes_of(shape) > hosts)
    return fmt::format("it asks for {} nodes, each on a host of its own, and the cluster has {}",
                       nodes_of(shape), hosts);
  for (const Wish& wish : wishes_of(shape)) {
    if (auto why = why_no_node(cluster, wish, demands)) return why;
  }
  const auto strange = cluster.strangers.find(shape.user);
  if (strange == cluster.strangers.end() || demands != Demands::all)
    return why_too_few(shape, siting);
  return fmt::format("{}; the user {} has no account on host {}", why_too_few(shape, siting),
                     shape.user, *strange->second.begin());
}

std::string why_waiting(const Scheduler& scheduler, const Lane& lane, JobNumber job) {
  const ClusterView& cluster = scheduler.cluster();
  const Shape& shape = *lane.shape;
  const Siting& siting = scheduler.siting_of(lane.shape);
  if (auto never = why_never(cluster, shape, siting, Demands::all)) return *never;
  if (!cluster.queues.at(shape.queue).started)
    return fmt::format("the queue {} is not started", shape.queue);
  if (shape.booked_for > cluster.now) {
    const Reservation* booking = scheduler.reservations().find(job);
    const bool is_safe = booking != nullptr && booking->start == shape.booked_for;
    return fmt::format("it is booked to start {}{}", in_words(shape.booked_for, cluster.now),
                       is_safe ? "" : ", but other jobs may still hold its hosts then");
  }
  for (const auto why : {why_never_allowed, why_over_a_limit, why_unlicensed}) {
    if (auto reason = why(cluster, shape)) return *reason;
  }
  const Applicant applicant{job, lane.shape, cluster.precedence_of(shape)};
  if (auto behind = why_behind(scheduler, applicant)) return *behind;

  const Room::Rules rules{Heed::broken, !scheduler.reservations().is_firm(job)};
  Room room(cluster, applicant, cluster.now, rules);
  const Siting few = siting.is_sample() ? vacancies(cluster, shape, siting, room) : Siting();
  if (find_shares(shape, siting.is_sample() ? few : siting, room).empty())
    return causes_by_node(cluster, applicant, siting, rules);
  return why_not_booted(scheduler, applicant, siting, rules, lane.jobs.at(job));
}

std::string in_words(Time time, Time now) {
  const Seconds wait = std::chrono::ceil<Seconds>(time - now);
  return wait <= Seconds::zero() ? "now" : "in " + format_duration(wait);
}

}  // namespace sublet::scheduler
