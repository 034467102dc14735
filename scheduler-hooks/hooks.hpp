// The scheduler's policies. Each is a small function in one of three lists: factors order the
// jobs, requirements rule nodes out, and preferences choose among the rest.
#pragma once

#include <array>
#include <span>

#include "scheduler-hooks/fair_share.hpp"
#include "scheduler-hooks/siting.hpp"

namespace sublet::scheduler {

// A waiting job, as the factors see it.
struct Contender {
  const ClusterView& cluster;
  const FairShare& usage;
  const Shape& shape;
  int priority = 0;
  Milliseconds age{};
};

// Among jobs of one precedence, the one with the most points goes first. In factors.cpp.
struct Factor {
  std::string_view name;
  double (*points)(const Contender& job);
};

std::span<const Factor> factors();
double score_of(const Contender& job);

// Something that a node must offer, whatever it is doing at the moment. In requirements.cpp.
struct Requirement {
  bool (*is_met)(const ClusterView& cluster, const Wish& wish, Place place);
  // What it asks, in a few words.
  std::string (*name)(const Wish& wish);
  // Why the nodes that met the requirements before this one all fail it.
  std::string (*explain)(const ClusterView& cluster, const Wish& wish,
                         std::span<const Place> failed);
  Demands counts_in = Demands::lasting;
};

// Of a slot's traits they may read only those in HostIndex::Traits, its names and its sizes.
std::span<const Requirement> requirements();
bool meets_requirements(const ClusterView& cluster, const Wish& wish, Place place,
                        Demands demands = Demands::all);

void add_places(std::vector<Place>& places, const ClusterView& cluster, const HostView& host,
                std::size_t slot);
// In the order in which ties are broken. The places of one host are next to each other.
std::vector<Place> all_places(const ClusterView& cluster);

// A node that has room for a job.
struct Offer {
  const ClusterView& cluster;
  const Wish& wish;
  Place place;
  const HostLoad& load;  // of its host, when the job would start
};

// One for each preference; lower is better. A later one only breaks the ties of those before it.
// In preferences.cpp.
using Ranks = std::array<std::int64_t, 12>;
Ranks ranks_of(const Offer& offer);

}  // namespace sublet::scheduler
