// Changing the images of bootable slots.
#include <algorithm>

#include "scheduler-hooks/pass.hpp"

namespace sublet::scheduler {
namespace {

constexpr Seconds pause_for_a_jobs_boot{5};

}  // namespace

bool waits_rather_than_boots(const ClusterView& cluster, const Applicant& applicant,
                             const Siting& siting, const Plan& plan, Time waiting_since) {
  const auto starts_a_host = [](const Share& share) { return share.place.needs_power(); };
  const auto is_tenants = [](const Share& share) { return !share.place.node().tenant.empty(); };
  return cluster.policy.image_affinity &&
         (!plan.reboots().empty() || std::ranges::any_of(plan.shares, starts_a_host)) &&
         std::ranges::none_of(plan.shares, is_tenants) &&
         cluster.now - waiting_since < plan.ready_at - cluster.now &&
         plan_at(cluster, applicant, siting, plan.ready_at - Time(1), {.may_reboot = false});
}

// If not all of a plan's reboots may be ordered at once, those that may are, and the job keeps the
// hosts in the meantime.
bool Pass::prepares_for(const Head& head, const Plan& plan) {
  const std::vector<Reboot> all = plan.reboots();
  const auto boots = std::ranges::count_if(all, [](Reboot each) { return each.image != nullptr; });
  const Applicant applicant = head.applicant();
  if (!plan.swaps.must_stop_first &&
      (boots == 0 || applicant.precedence.is_owners || may_boot(boots)))
    return false;
  // It might have ended in time on another job's hosts, but must not keep them.
  const auto is_anothers = [&applicant](const Share& share) {
    const auto& booking = share.place.host->booking;
    return booking && booking->job != applicant.job && booking->precedence >= applicant.precedence;
  };
  if (std::ranges::any_of(plan.shares, is_anothers)) {
    const Siting& siting = scheduler_.siting_of(applicant.shape);
    const auto other = plan_at(cluster_, applicant, siting, cluster_.now, {Heed::all});
    if (other && scheduler_.reservations_.broken_by(cluster_, applicant, *other).empty() &&
        !prepares_for(head, *other))
      start(head, *other);
    return true;
  }
  scheduler_.reservations_.book(cluster_, {applicant, head.lane->priority, true}, plan);
  for (const Reboot& reboot : plan.swaps.must_stop_first ? plan.swaps.reboots : all) {
    if (reboot.image != nullptr && !may_boot(1)) break;
    order_reboot(reboot);
  }
  renew_stale_reservations();
  return true;
}

// A busy host is only drained, and takes jobs that end in time.
void Pass::correct_mix() {
  cluster_.mix = count_mix(cluster_);
  if (cluster_.now < scheduler_.hosts_return_by_) return wake_at(scheduler_.hosts_return_by_);
  // Room within a maximum that was made for a job is not for the minimum to take back.
  const bool a_job_is_about_to_boot =
      std::ranges::any_of(scheduler_.reservations_.all(), [this](const auto& entry) {
        return entry.second.reboots && entry.second.start <= cluster_.now;
      });
  for (const auto& [reboot, due] : find_corrections(cluster_)) {
    if (a_job_is_about_to_boot && due <= cluster_.now && reboot.image != nullptr) {
      wake_at(cluster_.now + pause_for_a_jobs_boot);
      continue;
    }
    if (due <= cluster_.now && (reboot.image == nullptr || may_boot(1))) {
      order_reboot(reboot);
      continue;
    }
    writable(*reboot.host).reboots_at = due;
    scheduler_.noted_hosts_.insert(reboot.host->name);
    wake_at(quiet_until(*reboot.host, cluster_.policy));
    for (const Window& window : cluster_.windows) wake_at(window.end);
  }
}

void Pass::order_reboot(Reboot reboot) {
  set_image(reboot);
  decisions_.reboots.push_back(reboot);
}

void Pass::set_image(Reboot reboot) {
  HostView& host = writable(*reboot.host);
  BootState boot;
  if (reboot.image != nullptr) {
    const Place place{&host, host.bootable_slot().value(), reboot.image};
    boot = {.image = reboot.image->name, .booting = true, .ready_at = place.ready_at(cluster_.now)};
    if (place.needs_power()) switch_on(host);
  }
  if (host.boot.image != boot.image) boot.leaving = host.boot.image;
  host.boot = std::move(boot);
  refile(cluster_, host);
  cluster_.mix = count_mix(cluster_);
}

void Pass::switch_on(HostView& host) const {
  host.power.is_off = false;
  host.power.ready_at = cluster_.now + host.power.start_time;
}

bool Pass::may_boot(std::size_t hosts) const {
  return cluster_.mix.booting + hosts <= cluster_.policy.max_installing_nodes;
}

}  // namespace sublet::scheduler
