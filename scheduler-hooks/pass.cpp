#include "scheduler-hooks/pass.hpp"

#include <algorithm>
#include <utility>

#include "scheduler-hooks/quotas.hpp"
#include "scheduler-hooks/shortlist.hpp"

namespace sublet::scheduler {
namespace {

// For the requeue, so that two guests do not move into one gap.
constexpr Seconds pause_between_moves{2};
constexpr std::size_t starts_in_a_slice = 64;

}  // namespace

Pass::End Pass::run(Effort effort) {
  decisions_.shortages.clear();
  scheduler_.wake_at_.reset();
  scheduler_.reservations_.cancel_tentative(cluster_);
  cluster_.awaited_licences.clear();
  for (const std::string& name : scheduler_.noted_hosts_) {
    HostView& host = cluster_.hosts.at(name);
    host.reboots_at.reset();
    if (host.turn) host.turn->is_renewed = false;
  }
  if (cluster_.mix.hosts > 0) correct_mix();

  offer_lanes(effort);
  if (!serve_heads(effort) || effort == Effort::owners) return End::cut_short;
  move_a_guest();

  std::erase_if(scheduler_.noted_hosts_, [this](const std::string& name) {
    HostView& host = cluster_.hosts.at(name);
    if (host.turn && !host.turn->is_renewed) {
      host.turn.reset();
      needs_another_ = true;
    }
    return !host.turn && !host.reboots_at;
  });
  if (!scheduler_.lanes_.empty()) {
    for (const Window& window : cluster_.windows) wake_at(window.end);
    if (cluster_.mix.hosts > 0) wake_after_quiet_times();
  }
  return needs_another_ ? End::needs_another : End::done;
}

void Pass::offer_lanes(Effort effort) {
  const Lanes& lanes = scheduler_.lanes_;
  if (!scheduler_.is_crowded()) {
    scheduler_.lineup_.clear();
    return lanes.visit(cluster_, scheduler_.usage_,
                       [this](const Lane& lane, double floor) { offer(lane, floor); });
  }
  Lineup& lineup = scheduler_.lineup_.get();
  lineup.refresh(lanes, cluster_, scheduler_.usage_, effort != Effort::owners);
  for (const auto& [job, reservation] : scheduler_.reservations_.all()) {
    if (const Lane* lane = lanes.find(reservation.priority, *reservation.holder.shape))
      reserved_lanes_.insert(lane);
  }
  for (const Lane* lane : reserved_lanes_) offer(*lane, lineup.floor_of(*lane));
  for (const auto& [need, group] : lineup.groups()) {
    if (effort != Effort::owners || cluster_.owner_queues.contains(need.queue))
      offer_next(cursors_.emplace_back(Cursor{&group}));
  }
}

// By value, since the last lane may be gone.
void Pass::offer_next(Cursor& cursor) {
  if (cursor.longest == Seconds::zero()) return;
  const auto next = std::find_if(
      cursor.last ? cursor.group->upper_bound(*cursor.last) : cursor.group->begin(),
      cursor.group->end(), [&](const Lineup::Standing& standing) {
        return standing.duration <= cursor.longest && !reserved_lanes_.contains(standing.lane);
      });
  if (next == cursor.group->end()) return;
  cursor.last = *next;
  offer(*next->lane, next->floor, &cursor);
}

// Returns whether it has come to the last.
bool Pass::serve_heads(Effort effort) {
  const std::size_t most = decisions_.placements.size() + starts_in_a_slice;
  while (!heads_.empty()) {
    std::ranges::pop_heap(heads_, std::less());
    const Head head = heads_.back();
    heads_.pop_back();
    if ((effort == Effort::owners && !head.rank.precedence.is_owners) ||
        (effort != Effort::whole && decisions_.placements.size() >= most))
      return false;
    const Seconds longest = serve(head);
    if (head.cursor == nullptr) continue;
    head.cursor->longest = std::min(head.cursor->longest, longest);
    offer_next(*head.cursor);
  }
  return true;
}

void Pass::wake_after_quiet_times() {
  if (!cluster_.is_large()) {
    for (const auto& [name, host] : cluster_.hosts) wake_at(quiet_until(host, cluster_.policy));
    return;
  }
  for (const Seconds quiet : {Seconds(), cluster_.policy.image_quiet_time}) {
    if (const auto ready = index_of(cluster_).next_ready_after(cluster_.now - quiet))
      wake_at(*ready + quiet);
  }
}

void Pass::force(const Applicant& applicant, const SharedShape& sought) {
  const auto plan = plan_at(cluster_, {applicant.job, sought, applicant.precedence},
                            scheduler_.siting_of(sought), cluster_.now, {Heed::none, false});
  if (plan) start_out_of_turn(applicant, *plan);
}

void Pass::admit(const Applicant& applicant, const SharedShape& sought) {
  const Shape& shape = *applicant.shape;
  const Reservations& reservations = scheduler_.reservations_;
  const bool is_behind = cluster_.policy.kind == Policy::Kind::fcfs &&
                         reservations.find(applicant.job) == nullptr && !reservations.all().empty();
  if (is_behind || !cluster_.queues.at(shape.queue).started || why_over_a_limit(cluster_, shape) ||
      why_unlicensed(cluster_, shape) ||
      reservations.quota_promised(cluster_, applicant, cluster_.now + shape.duration()))
    return;
  const auto plan =
      plan_at(cluster_, {applicant.job, sought, applicant.precedence}, scheduler_.siting_of(sought),
              cluster_.now, {.heed = Heed::broken, .takes_turns = true, .may_reboot = false});
  const auto is_on = [](const Share& share) { return share.place.host->power.ready_at == Time(); };
  if (plan && std::ranges::all_of(plan->shares, is_on) &&
      reservations.broken_by(cluster_, applicant, *plan).empty())
    start_out_of_turn(applicant, *plan);
}

void Pass::start_out_of_turn(const Applicant& applicant, const Plan& plan) {
  scheduler_.reservations_.cancel(cluster_, applicant.job);
  for (const Reboot& reboot : plan.reboots()) order_reboot(reboot);
  occupy(applicant, plan);
  decisions_.placements.push_back({applicant.job, plan.shares, plan.ready_at});
  scheduler_.resume(applicant.job, applicant.shape);
}

void Pass::offer(const Lane& lane, double floor, Cursor* cursor) {
  JobNumber job = lane.head();
  bool has_reservation = false;
  for (const auto& [holder, reservation] : scheduler_.reservations_.all()) {
    if (reservation.holder.shape != lane.shape || reservation.priority != lane.priority) continue;
    job = holder;
    has_reservation = true;
  }
  if (!cluster_.queues.at(lane.shape->queue).started)
    return scheduler_.reservations_.cancel(cluster_, job);
  const double score = score_of(contender_in(lane, job, cluster_, scheduler_.usage_));
  heads_.push_back({{cluster_.precedence_of(*lane.shape), has_reservation, std::max(score, floor),
                     job, lane.place_of(job)},
                    &lane,
                    floor,
                    cursor});
  std::ranges::push_heap(heads_, std::less());
}

Seconds Pass::serve(const Head& head) {
  constexpr Seconds any = Seconds::max();
  const Applicant applicant = head.applicant();
  if (halted_queues_.contains(applicant.shape->queue)) return {};
  const Siting& siting = scheduler_.siting_of(applicant.shape);
  if (applicant.shape->booked_for > cluster_.now) {
    book_ahead(head, siting);
    return any;
  }
  if (!is_within_quotas(head, siting)) return any;

  if (const auto plan = plan_now(applicant, siting, !head.rank.has_reservation)) {
    const Time since = head.lane->jobs.at(applicant.job);
    if (!head.rank.has_reservation &&
        waits_rather_than_boots(cluster_, applicant, siting, *plan, since)) {
      wake_at(since + (plan->ready_at - cluster_.now));
    } else if (!prepares_for(head, *plan)) {
      start(head, *plan);
    }
    return any;
  }
  await_turns(applicant, siting);
  head.rank.has_reservation ? keep_reservation(head, siting, Moves::both_ways)
                            : try_to_reserve(head, siting);
  if (cluster_.policy.kind == Policy::Kind::fcfs &&
      scheduler_.reservations_.find(applicant.job) != nullptr)
    halted_queues_.insert(applicant.shape->queue);
  return roomless_.contains(&siting) ? Seconds() : applicant.shape->duration() - Seconds(1);
}

bool Pass::is_within_quotas(const Head& head, const Siting& siting) {
  const Applicant applicant = head.applicant();
  const Shape& shape = *applicant.shape;
  if (!has_quotas(cluster_, shape)) return true;
  const bool is_over_a_limit = why_over_a_limit(cluster_, shape).has_value();
  const bool is_unlicensed = !is_over_a_limit && why_unlicensed(cluster_, shape);
  const Reservation* reservation = scheduler_.reservations_.find(applicant.job);
  if (!is_over_a_limit && !is_unlicensed) {
    return reservation != nullptr || !scheduler_.reservations_.quota_promised(
                                         cluster_, applicant, cluster_.now + shape.duration());
  }
  // Jobs that have backfilled may be using its part of a quota until its time comes.
  if (reservation != nullptr && reservation->start > cluster_.now) {
    wake_at(reservation->start);
    keep_reservation(head, siting, Moves::only_back);
    return false;
  }
  // Others must not take them one by one as they come free, unless the wait is for users outside.
  Licences lacking = licences_lacking(cluster_, shape);
  const bool waits_for_our_jobs = std::ranges::all_of(lacking, [this](const auto& entry) {
    return entry.second <= cluster_.running.of_licence(entry.first);
  });
  const bool is_starving = waits_for_our_jobs && !shape.is_admin() &&
                           cluster_.policy.reservation_depth > 0 && has_waited_long(head) &&
                           !why_never_allowed(cluster_, shape) &&
                           earliest_plan(cluster_, applicant, siting);
  if (!is_starving || (reservation != nullptr && !reservation->is_for_quotas))
    scheduler_.reservations_.cancel(cluster_, applicant.job);
  if (is_starving)
    scheduler_.reservations_.claim_quotas(cluster_.now, applicant, head.lane->priority);
  if (!is_unlicensed || !applicant.precedence.is_owners || !waits_for_our_jobs ||
      !plan_at(cluster_, applicant, siting, cluster_.now, {}))
    return false;
  for (const auto& [name, count] : shape.licences) cluster_.awaited_licences.insert(name);
  decisions_.shortages.push_back(std::move(lacking));
  return false;
}

std::optional<Plan> Pass::plan_now(const Applicant& applicant, const Siting& siting,
                                   bool takes_turns) {
  if (roomless_.contains(&siting)) return std::nullopt;
  const auto plan_heeding = [&](Heed heed) {
    return plan_at(cluster_, applicant, siting, cluster_.now, {heed, takes_turns});
  };
  const auto harms_nobody = [&](const Plan& plan) {
    return scheduler_.reservations_.broken_by(cluster_, applicant, plan).empty();
  };
  auto best = plan_heeding(Heed::none);
  if (!best) {
    const bool walltime_matters = !cluster_.windows.empty() || !scheduler_.noted_hosts_.empty();
    if (!walltime_matters) roomless_.insert(&siting);
    return std::nullopt;
  }
  if (harms_nobody(*best)) return best;
  auto beside = plan_heeding(Heed::broken);
  if (beside && (harms_nobody(*beside) || moves_reservations_aside(applicant, *beside)))
    return beside;
  if (moves_reservations_aside(applicant, *best)) return best;
  has_held_back_ = true;
  return std::nullopt;
}

void Pass::start(const Head& head, const Plan& plan) {
  const Applicant applicant = head.applicant();
  const int priority = head.lane->priority;
  scheduler_.reservations_.cancel(cluster_, applicant.job);
  for (const Reboot& reboot : plan.reboots()) order_reboot(reboot);
  occupy(applicant, plan);
  for (const auto& [place, demand] : plan.shares) {
    writable(*place.host).last_start = cluster_.now;
    if (place.load().priority != Priority::high || demand.admin) continue;
    Fading& visits = writable(*place.host).owners_visits;
    visits = {visits.left(cluster_.now, visits_half_life) + 1, cluster_.now};
  }
  renew_stale_reservations();
  needs_another_ |= has_held_back_;
  decisions_.placements.push_back({applicant.job, plan.shares, plan.ready_at});
  scheduler_.resume(applicant.job, applicant.shape);
  scheduler_.note_leaving(applicant.job, priority, *applicant.shape);
  scheduler_.lanes_.note_start(applicant.job, priority, *applicant.shape, cluster_.now);
  if (const Lane* lane = scheduler_.lanes_.find(priority, *applicant.shape))
    offer(*lane, head.floor);
}

// A job that waits only because a sibling slot holds the host keeps later jobs from feeding that
// sibling, so a steady stream for one system cannot starve the other.
void Pass::await_turns(const Applicant& applicant, const Siting& siting) {
  if (!awaiting_turns_.insert(&siting).second) return;
  // A parked slot does not drain, so keeping its host empty would gain nothing.
  const auto is_parked = [](const SlotLoad& slot) { return slot.parked && slot.jobs > 0; };
  const std::vector<Wish> wishes = wishes_of(*applicant.shape);
  const Siting few =
      siting.is_sample() ? held_by_siblings(cluster_, *applicant.shape, siting) : Siting();
  for (std::size_t part = 0; part < wishes.size(); ++part) {
    unsigned wanted = wishes[part].request.nodes;
    for (const Place place : (siting.is_sample() ? few : siting).parts[part]) {
      const HostView& host = *place.host;
      if (host.nodes.size() == 1 ||
          obstacle(host.load, place.slot, wishes[part].demand) != Obstacle::sibling ||
          std::ranges::any_of(host.load.slots, is_parked) ||
          (host.turn && host.turn->is_renewed &&
           place.load().priority <= host.load.slots[host.turn->slot].priority))
        continue;
      writable(host).turn = {applicant.job, applicant.precedence, place.slot};
      scheduler_.noted_hosts_.insert(host.name);
      if (--wanted == 0) break;
    }
  }
}

// Starting over pays if the job would otherwise stand still for longer than it has run. Walltimes
// overstate, so the stop is expected to last no longer again than it has lasted already.
void Pass::move_a_guest() {
  if (cluster_.policy.move_after == Seconds::zero() || scheduler_.standing_still_.empty()) return;
  if (scheduler_.is_crowded()) {
    if (cluster_.now < scheduler_.next_look_for_moves_)
      return wake_at(scheduler_.next_look_for_moves_);
    scheduler_.next_look_for_moves_ = cluster_.now + pause_between_moves;
  }
  for (const auto& [job, standstill] : scheduler_.standing_still_) {
    if (!standstill.is_movable) continue;
    const Time due = std::max(
        scheduler_.next_move_,
        standstill.since + std::max<Milliseconds>(cluster_.policy.move_after, standstill.progress));
    wake_at(due);
    if (due > cluster_.now || decisions_.move) continue;
    const SharedShape& shape = scheduler_.running_.at(job).shape;
    if (!cluster_.queues.at(shape->queue).started || halted_queues_.contains(shape->queue) ||
        why_never_allowed(cluster_, *shape))
      continue;
    const Applicant applicant{job, shape, cluster_.precedence_of(*shape)};
    const Siting& siting = scheduler_.siting_of(shape);
    const auto plan = roomless_.contains(&siting) ? std::nullopt
                                                  : plan_at(cluster_, applicant, siting,
                                                            cluster_.now, {Heed::broken, true});
    if (!plan || plan->ready_at + standstill.progress >= resumes_at(job)) continue;
    decisions_.move = job;
    wake_at(scheduler_.next_move_ = cluster_.now + pause_between_moves);
  }
}

Time Pass::resumes_at(JobNumber job) const {
  if (cluster_.is_large()) return index_of(cluster_).resumes_at(job);
  Time latest{};
  for (const auto& [name, host] : cluster_.hosts) {
    for (const Occupant& occupant : host.occupants) {
      if (occupant.job == job && occupant.stopped) latest = std::max(latest, occupant.resumes_at);
    }
  }
  return latest;
}

void Pass::occupy(const Applicant& applicant, const Plan& plan) {
  for (const auto& [place, demand] : plan.shares) {
    HostView& host = writable(*place.host);
    if (host.power.is_off) switch_on(host);
    host.load.slots[place.slot].add(demand);
    host.occupants.push_back(
        {applicant.job, place.slot, demand, plan.ready_at + applicant.shape->duration()});
    refile(cluster_, host);
  }
}

void Pass::wake_at(Time time) {
  if (time > cluster_.now) scheduler_.wake_at_ = std::min(time, scheduler_.wake_at_.value_or(time));
}

}  // namespace sublet::scheduler
