#include "scheduler-hooks/ratios.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "scheduler-hooks/room.hpp"

namespace sublet::scheduler {
namespace {

// The mix as it would be after some reboots of hosts that are in service.
class Draft {
 public:
  explicit Draft(const ClusterView& cluster) : cluster_(cluster), counts_(cluster.mix.images) {}

  ImageCount& operator[](const std::string& image) { return counts_[image]; }

  void add(Reboot reboot) {
    taken_.insert(reboot.host);
    if (const std::string& before = reboot.host->boot.image; !before.empty()) {
      --counts_[before].serving;
      --counts_[before].assigned;
    }
    if (reboot.image == nullptr) return;
    ++counts_[reboot.image->name].serving;
    ++counts_[reboot.image->name].assigned;
  }

  void keep(const HostView& host) { taken_.insert(&host); }
  bool is_taken(const HostView& host) const { return taken_.contains(&host); }

  // Whether its image can do without it.
  bool is_spare(const HostView& host) {
    if (is_taken(host)) return false;
    const std::string& image = host.boot.image;
    return image.empty() || counts_[image].serving > counts_[image].least;
  }

  bool lacks(const ImageView& image) {
    return counts_[image.name].serving < counts_[image.name].least;
  }

  bool can_add(const ImageView& image, const HostView& host) {
    const ImageCount& count = counts_[image.name];
    return host.boot.image != image.name &&
           !image.failures.contains(host.nodes[host.bootable_slot().value()].name) &&
           count.assigned + count.leaving < count.most;
  }

  // For a host that must give up its image: one that is below its minimum, or none.
  const ImageView* successor_on(const HostView& host) {
    const auto image = std::ranges::find_if(
        cluster_.images, [&](const ImageView& each) { return lacks(each) && can_add(each, host); });
    return image == cluster_.images.end() ? nullptr : &*image;
  }

 private:
  const ClusterView& cluster_;
  std::map<std::string, ImageCount, std::less<>> counts_;
  std::set<const HostView*> taken_;
};

// Those that are off first, then the ones whose image has stood longest.
std::vector<const HostView*> rebootable_hosts(const ClusterView& cluster,
                                              const std::function<bool(const HostView&)>& is_one) {
  std::vector<const HostView*> hosts;
  for (const auto& [name, host] : cluster.hosts) {
    const auto slot = host.bootable_slot();
    if (slot && is_in_service(host, *slot) && is_one(host)) hosts.push_back(&host);
  }
  std::ranges::stable_sort(hosts, {}, [](const HostView* host) {
    return std::tuple(!host->boot.image.empty(), host->load.cpus, host->boot.ready_at);
  });
  return hosts;
}

// An owner's hold on the host has no end that could be known.
Time idle_at(const HostView& host, const ClusterView& cluster) {
  const std::size_t slot = host.bootable_slot().value();
  Time idle = std::max(cluster.now, quiet_until(host, cluster.policy));
  const bool is_changing = host.boot.booting || !host.boot.leaving.empty();
  const bool is_blocked = obstacle(host.load, slot, Demand{}).has_value();
  if (is_changing || is_blocked || host.load.slots[slot].jobs > 0)
    idle = std::max(idle, cluster.now + Time(1));
  for (const Occupant& occupant : host.occupants) {
    if (occupant.slot == slot || is_blocked) idle = std::max(idle, occupant.ends_at);
  }
  for (const Window& window : cluster.windows) {
    if (window.covers(host) && window.start <= idle) idle = std::max(idle, window.end);
  }
  return is_blocked && host.load.reclaimed ? std::max<Time>(idle, cluster.now + endless) : idle;
}

// A host counts towards a maximum until it has stopped. Boots for a minimum that have no room until
// then are left to the corrections, and the job's own wait for a first step that makes the room.
void stop_before_booting(const Mix& mix, std::span<const Share> shares, Swaps& swaps) {
  auto counts = mix.images;
  const auto take_room = [&counts](const ImageView& image) {
    ImageCount& count = counts.at(image.name);
    return ++count.assigned + count.leaving <= count.most;
  };
  std::set<std::string> crowded;
  for (const auto& [place, demand] : shares) {
    if (place.needs_reboot() && place.host->boot.image != place.image->name &&
        !take_room(*place.image))
      crowded.insert(place.image->name);
  }
  for (Reboot& reboot : swaps.reboots) {
    if (reboot.image == nullptr || take_room(*reboot.image)) continue;
    // Unless it was chosen to stop its image, it need not change at all.
    reboot = {crowded.contains(reboot.host->boot.image) ? reboot.host : nullptr};
  }
  std::erase_if(swaps.reboots, [](Reboot reboot) { return reboot.host == nullptr; });
  for (const auto& [place, demand] : shares) {
    if (place.needs_reboot() && crowded.contains(place.host->boot.image))
      swaps.reboots.push_back({place.host});
  }
  swaps.must_stop_first = !crowded.empty();
}

bool needs_correction(const ClusterView& cluster) {
  const auto is_outside = [](const auto& entry) {
    return entry.second.serving < entry.second.least || entry.second.assigned > entry.second.most;
  };
  return std::ranges::any_of(cluster.mix.images, is_outside) || cluster.mix.outdated > 0;
}

}  // namespace

int bounds_in_the_way(const Mix& mix, Place place) {
  const std::string& before = place.host->boot.image;
  if (before == place.image->name) return 0;
  const ImageCount& gaining = mix.images.at(place.image->name);
  const bool is_needed =
      !before.empty() && mix.images.at(before).serving <= mix.images.at(before).least;
  return (gaining.assigned + gaining.leaving >= gaining.most ? 1 : 0) + (is_needed ? 1 : 0);
}

std::optional<Swaps> find_swaps(const ClusterView& cluster, std::span<const Share> shares,
                                const std::function<bool(const HostView&)>& can_reboot) {
  Draft draft(cluster);
  for (const auto& [place, demand] : shares)
    place.needs_reboot() ? draft.add({place.host, place.image}) : draft.keep(*place.host);

  Swaps swaps;
  std::optional<std::vector<const HostView*>> idle;
  const auto swap = [&](auto&& suits, auto&& image_for) {
    if (!idle) idle = rebootable_hosts(cluster, can_reboot);
    const auto host = std::ranges::find_if(*idle, [&](auto* each) { return suits(*each); });
    if (host == idle->end()) return false;
    draft.add(swaps.reboots.emplace_back(Reboot{*host, image_for(**host)}));
    return true;
  };
  // A bound that is passed already only must not be passed further.
  for (const ImageView& image : cluster.images) {
    const ImageCount& before = cluster.mix.images.at(image.name);
    ImageCount& count = draft[image.name];
    if (count.assigned <= before.assigned) continue;
    const auto has_it = [&](const HostView& host) {
      return !draft.is_taken(host) && host.boot.image == image.name;
    };
    while (count.assigned > count.most) {
      if (!swap(has_it, [&](auto& host) { return draft.successor_on(host); })) return std::nullopt;
    }
  }
  for (const ImageView& image : cluster.images) {
    const ImageCount& before = cluster.mix.images.at(image.name);
    const auto can_take_it = [&](const HostView& host) {
      return draft.is_spare(host) && draft.can_add(image, host);
    };
    while (draft[image.name].serving < std::min(before.least, before.serving)) {
      if (!swap(can_take_it, [&image](auto&) { return &image; })) return std::nullopt;
    }
  }
  stop_before_booting(cluster.mix, shares, swaps);
  return swaps;
}

bool spread_over_images(const Mix& mix, const Siting& siting, std::span<Share> shares) {
  auto counts = mix.images;
  const auto has_room = [&counts](const ImageView* image) {
    return counts.at(image->name).assigned < counts.at(image->name).most;
  };
  bool has_changed = false;
  for (Share& share : shares) {
    if (!share.place.needs_reboot()) continue;
    // Whichever part it is for, the other image must suit that too.
    const auto suits = [&](Place other) {
      return std::ranges::all_of(siting.parts, [&](const std::vector<Place>& places) {
        return std::ranges::count(places, share.place) <= std::ranges::count(places, other);
      });
    };
    for (const Place other : siting.parts | std::views::join) {
      if (has_room(share.place.image)) break;
      if (&other.node() != &share.place.node() || !has_room(other.image) || !suits(other)) continue;
      share.place = other;
      has_changed = true;
    }
    ++counts.at(share.place.image->name).assigned;
  }
  return has_changed;
}

std::vector<Correction> find_corrections(const ClusterView& cluster) {
  if (!needs_correction(cluster)) return {};
  std::vector<std::pair<Time, const HostView*>> hosts;
  for (const HostView* host : rebootable_hosts(cluster, [](auto& each) { return !each.booking; }))
    hosts.emplace_back(idle_at(*host, cluster), host);
  std::ranges::stable_sort(hosts, {}, [](const auto& entry) { return entry.first; });

  Draft draft(cluster);
  std::vector<Correction> corrections;
  const auto correct = [&](const HostView* host, const ImageView* image, Time due) {
    draft.add({host, image});
    corrections.push_back({{host, image}, due});
  };
  for (const auto& [due, host] : hosts) {
    const std::string& image = host->boot.image;
    if (!image.empty() && draft[image].assigned > draft[image].most)
      correct(host, draft.successor_on(*host), due);
  }
  for (const auto& [due, host] : hosts) {
    if (draft.is_taken(*host)) continue;
    const ImageView* image = draft.is_spare(*host) ? draft.successor_on(*host) : nullptr;
    if (image != nullptr) {
      correct(host, image, due);
    } else if (host->boot.outdated && due == cluster.now) {
      const auto same = std::ranges::find(cluster.images, host->boot.image, &ImageView::name);
      if (same != cluster.images.end() && same->trouble.empty()) correct(host, &*same, due);
    }
  }
  return corrections;
}

// Only for the parts that have no choice of image, about which it can be sure.
std::optional<std::string> why_beyond_ratios(const ClusterView& cluster, const Shape& shape,
                                             const Siting& siting, unsigned fewest_nodes) {
  std::map<const ImageView*, unsigned> needed;
  for (std::size_t part = 0; part < shape.parts.size(); ++part) {
    const std::vector<Place>& places = siting.parts[part];
    const auto is_like_first = [&](Place place) {
      return place.node().bootable && place.image == places[0].image;
    };
    if (!places.empty() && std::ranges::all_of(places, is_like_first))
      needed[places[0].image] +=
          shape.parts[part].divisible ? fewest_nodes : shape.parts[part].nodes;
  }
  if (needed.empty()) return std::nullopt;
  const Mix mix = count_mix(cluster);
  std::uint64_t minima = 0;
  std::uint64_t hosts = 0;
  for (const ImageView& image : cluster.images) {
    const ImageCount& count = mix.images.at(image.name);
    if (needed[&image] > count.most) {
      return fmt::format("it needs the image {} on {} hosts, and its maximum is {} of {}",
                         image.name, needed[&image], count.most, mix.hosts);
    }
    minima += count.least;
    hosts += std::max(needed[&image], count.least);
  }
  if (hosts <= std::max<std::uint64_t>(mix.hosts, minima)) return std::nullopt;
  return fmt::format("the minima of other images leave it too few of the {} bootable hosts",
                     mix.hosts);
}

}  // namespace sublet::scheduler
