// In a large cluster, the few nodes that are worth weighing. Each list is in the order of
// all_places(), and has enough nodes for the job if the cluster has.
#pragma once

#include "scheduler-hooks/room.hpp"

namespace sublet::scheduler {

Range range_of(const ClusterView& cluster, const Wish& wish, Demands demands);
std::vector<Place> sample_of(const ClusterView& cluster, const Wish& wish, const Range& range,
                             Demands demands);

// Whether or not they suit: the largest of each kind, and those that the wish names. In a small
// cluster, all.
std::vector<Place> typical_places(const ClusterView& cluster, const Wish& wish);

// Those that have room now: first the ones that need no boot and disturb nobody, and among them the
// best fits.
Siting vacancies(const ClusterView& cluster, const Shape& shape, const Siting& sample, Room& room);

// Those that will be empty first, and the hosts that are reserved for the job already.
Siting prospects(const ClusterView& cluster, const Applicant& applicant, const Siting& sample,
                 std::span<const std::string> reserved = {});

// Those that only a sibling slot keeps from the job, and whose turn is open.
Siting held_by_siblings(const ClusterView& cluster, const Shape& shape, const Siting& sample);

}  // namespace sublet::scheduler
