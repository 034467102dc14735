#include "scheduler-hooks/mix.hpp"

#include <algorithm>

#include "scheduler-hooks/host_index.hpp"

namespace sublet::scheduler {
namespace {

bool is_held_by_owner(const HostView& host, std::size_t slot) {
  const auto is_busy_owners = [](const SlotLoad& each) {
    return each.priority == Priority::high && each.jobs > 0;
  };
  return host.load.slots[slot].priority == Priority::low &&
         (host.load.reclaimed || std::ranges::any_of(host.load.slots, is_busy_owners));
}

Mix count_hosts(const ClusterView& cluster) {
  if (cluster.is_large()) return index_of(cluster).mix();
  Mix mix;
  for (const auto& [name, host] : cluster.hosts) {
    if (const auto share = BootShare::of(host)) share->count_in(mix, 1);
  }
  return mix;
}

}  // namespace

bool is_in_service(const HostView& host, std::size_t slot) {
  return host.load.slots[slot].up && !host.load.slots[slot].closed;
}

// A boot that an owner holds up may take days, and loads nothing meanwhile.
std::optional<BootShare> BootShare::of(const HostView& host) {
  const auto slot = host.bootable_slot();
  if (!slot) return std::nullopt;
  const SlotLoad& load = host.load.slots[*slot];
  return {{host.boot, load.cpus, is_in_service(host, *slot),
           host.boot.booting && load.up && !is_held_by_owner(host, *slot)}};
}

void BootShare::count_in(Mix& mix, int sign) const {
  mix.hosts += sign;
  mix.outdated += boot.outdated ? sign : 0;
  if (!boot.leaving.empty()) mix.images[boot.leaving].leaving += sign;
  if (boot.image.empty()) return;
  ImageCount& count = mix.images[boot.image];
  count.assigned += sign;
  count.busy_cpus += std::int64_t{sign} * busy_cpus;
  count.serving += is_serving ? sign : 0;
  mix.booting += is_loading ? sign : 0;
}

// An image that is no longer registered may have no host.
Mix count_mix(const ClusterView& cluster) {
  Mix mix = count_hosts(cluster);
  for (const ImageView& image : cluster.images) {
    ImageCount& count = mix.images[image.name];
    count.least = image.trouble.empty() ? image.ratio.least_of(mix.hosts) : 0;
    count.most = image.ratio.most_of(mix.hosts);
  }
  return mix;
}

}  // namespace sublet::scheduler
