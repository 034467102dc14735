#include <algorithm>
#include <cmath>

#include "scheduler-hooks/hooks.hpp"
#include "scheduler-hooks/ratios.hpp"

namespace sublet::scheduler {
namespace {

using Preference = std::int64_t (*)(const Offer& offer);

bool weighs_reboot(const Offer& offer) {
  return offer.cluster.policy.image_affinity && offer.place.needs_reboot();
}

bool is_guest(const Offer& offer) { return offer.place.load().priority == Priority::low; }

std::int64_t effort_to_boot(const Offer& offer) {
  const Place place = offer.place;
  if (place.image == nullptr || !offer.cluster.policy.image_affinity) return 0;
  if (place.needs_reboot()) return 3;
  if (place.node().bootable) return place.host->boot.booting ? 1 : 0;
  return place.host->cached_images.contains(place.image->name) ? 1 : 2;
}

// Rent counts for less than a boot, so that a worker which runs is used, but only a last resort is
// started. A tenant's own workers go before all others.
std::int64_t needs_no_boot(const Offer& offer) {
  const Node& node = offer.place.node();
  if (!node.is_rented) return 2 * effort_to_boot(offer);
  const PowerState& power = offer.place.host->power;
  const std::int64_t wait = power.is_off ? 4 : power.ready_at > offer.cluster.now ? 1 : 0;
  return (2 * std::max(effort_to_boot(offer), wait)) + 1 - (node.tenant.empty() ? 0 : 10);
}

// An owner who must preempt goes where the guests have the fewest CPUs.
std::int64_t disturbs_fewest(const Offer& offer) {
  if (!would_preempt(offer.load, offer.place.slot, offer.wish.demand)) return 0;
  std::int64_t cpus = 1;
  for (const SlotLoad& slot : offer.load.slots)
    cpus += slot.priority == Priority::low ? slot.cpus : 0;
  return cpus;
}

std::int64_t cannot_be_preempted(const Offer& offer) { return is_guest(offer) ? 1 : 0; }

std::int64_t leaves_gpu_hosts_free(const Offer& offer) {
  return offer.wish.demand.gpus == 0 && offer.place.host->cards > 0 ? 1 : 0;
}

std::int64_t needs_no_swap(const Offer& offer) {
  return weighs_reboot(offer) ? bounds_in_the_way(offer.cluster.mix, offer.place) : 0;
}

// Worst is a host for which its owner waits already. Beyond that the past is the guide, in steps
// that are coarse enough to leave room for packing.
std::int64_t sees_its_owner_least(const Offer& offer) {
  if (!is_guest(offer)) return 0;
  const HostView& host = *offer.place.host;
  if (host.booking && host.booking->precedence.is_owners) return INT64_MAX;
  return std::lround(std::log2(1 + host.owners_visits.left(offer.cluster.now, visits_half_life)));
}

// The largest host that at most doubles what the image uses, or else the smallest. So a burst of
// jobs takes few boots, and a stray one does not tie up a large host.
std::int64_t grows_with_its_demand(const Offer& offer) {
  if (!weighs_reboot(offer)) return 0;
  const std::int64_t cpus = offer.load.cpus;
  const ImageCount& count = offer.cluster.mix.images.at(offer.place.image->name);
  return offer.load.cpus <= count.busy_cpus ? -cpus : cpus;
}

// A large host drains only if small jobs stay off it, even while it has some already.
std::int64_t is_small(const Offer& offer) { return offer.load.cpus; }

std::int64_t runs_already(const Offer& offer) {
  return offer.load.slots[offer.place.slot].jobs > 0 ? 0 : 1;
}

// Best fit, which keeps whole nodes free.
std::int64_t leaves_fewest_cpus(const Offer& offer) {
  std::int64_t cpus = offer.load.cpus;
  for (const SlotLoad& slot : offer.load.slots) cpus -= slot.cpus;
  return std::max<std::int64_t>(cpus, 0);
}

// An image that has just had a job is likely to get another.
std::int64_t replaces_the_stalest_image(const Offer& offer) {
  const HostView& host = *offer.place.host;
  return weighs_reboot(offer) && !host.boot.image.empty() ? host.last_start.count() : 0;
}

// For a job that several images would suit: the one that the site wants most of.
std::int64_t boots_the_usual_image(const Offer& offer) {
  if (!weighs_reboot(offer)) return 0;
  const ImageCount& count = offer.cluster.mix.images.at(offer.place.image->name);
  return -(std::int64_t{count.least} + count.most + count.assigned);
}

constexpr std::array<Preference, Ranks().size()> all_preferences{
    needs_no_boot, disturbs_fewest,      cannot_be_preempted,        leaves_gpu_hosts_free,
    needs_no_swap, sees_its_owner_least, grows_with_its_demand,      is_small,
    runs_already,  leaves_fewest_cpus,   replaces_the_stalest_image, boots_the_usual_image};

}  // namespace

Ranks ranks_of(const Offer& offer) {
  // The textbook policies take the first host that fits, if its image does.
  if (offer.cluster.policy.kind != Policy::Kind::standard)
    return {needs_no_boot(offer), needs_no_swap(offer)};
  Ranks ranks;
  std::ranges::transform(all_preferences, ranks.begin(),
                         [&offer](Preference rank) { return rank(offer); });
  return ranks;
}

}  // namespace sublet::scheduler
