// Making reservations, and keeping their promises.
#include <algorithm>
#include <utility>

#include "scheduler-hooks/pass.hpp"
#include "scheduler-hooks/shortlist.hpp"

namespace sublet::scheduler {
namespace {

// Each costs a search of the cluster's future, which a tentative one is not always worth.
constexpr std::size_t most_failed_reservations = 16;

}  // namespace

// Valid until the next call.
const Siting& Pass::with_reserved_hosts(const Applicant& holder, const Siting& siting) {
  const Reservation* held = scheduler_.reservations_.find(holder.job);
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): the scheduler keeps its sitings.
  if (!siting.is_sample() || held == nullptr) return siting;
  return shortlist_ = prospects(cluster_, holder, siting, held->hosts);
}

// At its own time, on whichever hosts have room then.
std::optional<Plan> Pass::plan_to_keep(const Reservation& held) {
  return plan_at(cluster_, held.holder,
                 with_reserved_hosts(held.holder, scheduler_.siting_of(held.holder.shape)),
                 std::max(held.start, cluster_.now + Time(1)), {Heed::all});
}

// Tries the plan out, and looks for other hosts on which each delayed job could keep its time.
bool Pass::moves_reservations_aside(const Applicant& applicant, const Plan& plan) {
  Reservations& reservations = scheduler_.reservations_;
  const std::set<JobNumber> broken = reservations.broken_by(cluster_, applicant, plan);
  const std::vector<Reboot> reboots = plan.reboots();
  std::vector<BootState> before;
  for (const Reboot& reboot : reboots) {
    before.push_back(reboot.host->boot);
    set_image(reboot);
  }
  occupy(applicant, plan);

  const bool all_fit = std::ranges::all_of(broken, [&](JobNumber job) {
    const Reservation& held = *reservations.find(job);
    if (held.hosts.empty()) return true;
    const auto other = plan_to_keep(held);
    // With a trial reboot the new hosts would hold only if the plan is carried out.
    if (other && reboots.empty()) reservations.book(cluster_, held, *other);
    if (other && !reboots.empty()) stale_reservations_.insert(job);
    return other.has_value();
  });

  for (const auto& [place, demand] : plan.shares) {
    writable(*place.host).occupants.pop_back();
    writable(*place.host).load.slots[place.slot].remove(demand);
    refile(cluster_, *place.host);
  }
  for (std::size_t index = reboots.size(); index-- > 0;) {
    writable(*reboots[index].host).boot = before[index];
    refile(cluster_, *reboots[index].host);
  }
  if (!reboots.empty()) cluster_.mix = count_mix(cluster_);
  return all_fit;
}

void Pass::renew_stale_reservations() {
  for (const JobNumber job : std::exchange(stale_reservations_, {})) {
    const Reservation* held = scheduler_.reservations_.find(job);
    if (held == nullptr) continue;
    if (const auto plan = plan_to_keep(*held))
      scheduler_.reservations_.book(cluster_, *held, *plan);
  }
}

// It moves forward when jobs end early. It moves back only if its time can no longer be kept: after
// a job of greater precedence, a failure, or a new window.
void Pass::keep_reservation(const Head& head, const Siting& suitable, Moves moves) {
  const Applicant holder = head.applicant();
  const Siting& siting = with_reserved_hosts(holder, suitable);
  const Time promised = scheduler_.reservations_.find(holder.job)->start;
  const auto plan_for = [&](Time time) {
    return time > cluster_.now ? plan_at(cluster_, holder, siting, time, {Heed::all})
                               : std::nullopt;
  };
  auto plan = plan_for(promised);
  if (!plan ||
      (moves == Moves::both_ways && (!cluster_.windows.empty() || plan_for(promised - Time(1))))) {
    auto earliest = earliest_plan(cluster_, holder, siting);
    if (!plan || (earliest && earliest->start < promised)) plan = std::move(earliest);
  }
  if (!plan) {
    needs_another_ |= has_held_back_;
    return scheduler_.reservations_.cancel(cluster_, holder.job);
  }
  scheduler_.reservations_.book(cluster_, {holder, head.lane->priority, true}, *plan);
}

// For its own time, or the first one after that. It takes nothing that is promised to others.
void Pass::book_ahead(const Head& head, const Siting& siting) {
  const Applicant applicant = head.applicant();
  wake_at(applicant.shape->booked_for);
  if (const auto plan =
          earliest_plan(cluster_, applicant, with_reserved_hosts(applicant, siting))) {
    scheduler_.reservations_.book(cluster_, {applicant, head.lane->priority, true}, *plan);
  } else {
    scheduler_.reservations_.cancel(cluster_, applicant.job);
  }
}

bool Pass::has_waited_long(const Head& head) const {
  return head.lane->age_of(head.rank.job, cluster_.now) >= cluster_.policy.reserve_after;
}

// The best job of a queue that cannot start is safe from those behind it. One that has waited long
// is made safe from all, even if that leaves CPUs idle for nobody knows how long.
void Pass::try_to_reserve(const Head& head, const Siting& siting) {
  const Applicant applicant = head.applicant();
  const Policy& policy = cluster_.policy;
  Reservations& reservations = scheduler_.reservations_;
  const std::string& queue = applicant.shape->queue;
  const bool is_textbook = policy.kind != Policy::Kind::standard;
  const bool is_firm =
      reservations.count_in(queue, true) < (is_textbook ? 1 : policy.reservation_depth) &&
      (is_textbook || has_waited_long(head));
  if (!is_firm && (is_textbook || reservations.count_in(queue, false) > 0)) return;
  if (applicant.shape->is_admin() || unreservable_.contains({&siting, is_firm}) ||
      (!is_firm && unreservable_.size() >= most_failed_reservations) ||
      reservations.quota_promised(cluster_, applicant, Time::max()))
    return;
  const auto plan = earliest_plan(cluster_, applicant, siting);
  if (plan && (is_firm || !is_unknown(plan->start, cluster_.now))) {
    reservations.book(cluster_, {applicant, head.lane->priority, is_firm}, *plan);
  } else {
    unreservable_.emplace(&siting, is_firm);
    // The hosts that it was draining before a restart must not be filled one by one as they return.
    if (!is_firm || applicant.precedence.is_owners || cluster_.now >= scheduler_.hosts_return_by_)
      return;
    halted_queues_.insert(queue);
    wake_at(scheduler_.hosts_return_by_);
  }
}

}  // namespace sublet::scheduler
