// Keeping each image between its bounds: see docs/ratios.md.
#pragma once

#include <functional>

#include "scheduler-hooks/mix.hpp"
#include "scheduler-hooks/placement.hpp"

namespace sublet::scheduler {

// For a host's bootable slot.
struct Reboot {
  const HostView* host = nullptr;
  const ImageView* image = nullptr;  // none switches it off
};

// How many of the two images' bounds a reboot of this place alone would pass.
int bounds_in_the_way(const Mix& mix, Place place);

struct Swaps {
  std::vector<Reboot> reboots;
  bool must_stop_first = false;  // a maximum has room only once other hosts have stopped
};

// What other hosts must boot, so that the reboots for these shares pass no bound. Nothing if there
// are too few hosts to spare.
std::optional<Swaps> find_swaps(const ClusterView& cluster, std::span<const Share> shares,
                                const std::function<bool(const HostView&)>& can_reboot);

// Where shares would boot an image beyond its maximum, picks others that suit them as well. Returns
// whether it has changed any.
bool spread_over_images(const Mix& mix, const Siting& siting, std::span<Share> shares);

struct Correction {
  Reboot reboot;
  Time due{};  // when the slot will be idle
};

// What would bring every image within its bounds soonest, and idle slots to their images' new
// versions.
std::vector<Correction> find_corrections(const ClusterView& cluster);

// Why the bounds would never leave the job enough hosts. A divisible one needs `fewest_nodes`.
std::optional<std::string> why_beyond_ratios(const ClusterView& cluster, const Shape& shape,
                                             const Siting& siting, unsigned fewest_nodes);

}  // namespace sublet::scheduler
