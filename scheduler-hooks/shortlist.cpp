#include "scheduler-hooks/shortlist.hpp"

#include <algorithm>
#include <functional>
#include <ranges>

namespace sublet::scheduler {
namespace {

using Members = HostIndex::Members;
using Shelf = HostIndex::Shelf;

// Beyond the hosts that a job needs, so that the preferences have a choice.
constexpr std::uint64_t spare_vacancies = 3;
constexpr std::uint64_t spare_prospects = 7;

bool is_piece(const Wish& wish) { return wish.request.divisible && wish.parallel; }

void put_in_order(std::vector<Place>& places) {
  std::ranges::sort(places, {}, [](Place place) {
    return std::tuple(place.host->position, std::string_view(place.host->name), place.slot,
                      place.image);
  });
  places.erase(std::unique(places.begin(), places.end()), places.end());
}

void add_named(std::vector<Place>& places, const ClusterView& cluster, const Wish& wish) {
  for (const auto* words :
       {&wish.request.required, &cluster.queues.at(wish.shape.queue).required}) {
    for (const std::string& word : *words) {
      for (const HostView* host : index_of(cluster).hosts_named(word)) {
        for (std::size_t slot = 0; slot < host->nodes.size(); ++slot)
          add_places(places, cluster, *host, slot);
      }
    }
  }
}

// Gathers the places that suit a wish and pass a test, until there are enough.
class Gleaner {
 public:
  // How many CPUs the job could have there; none if the place will not do.
  using Test = std::function<unsigned(Place)>;

  // Each part needs as many hosts as all together, since the others may take its own.
  Gleaner(const ClusterView& cluster, const Wish& wish, Demands demands, std::uint64_t spare,
          Test test)
      : cluster_(cluster), wish_(wish), demands_(demands), test_(std::move(test)), hosts_(spare) {
    for (const NodeRequest& part : wish.shape.parts) hosts_ += part.nodes;
    if (is_piece(wish)) cpus_ = wish.request.demand.cpus;
  }

  bool has_enough() const { return found_.size() >= hosts_ && found_cpus_ >= cpus_; }

  bool offer(Place place) {
    const unsigned cpus = test_(place);
    if (cpus == 0 || !meets_requirements(cluster_, wish_, place, demands_)) return false;
    places_.push_back(place);
    if (found_.insert(place.host).second) found_cpus_ += cpus;
    return true;
  }

  // Up to the first that passes, at least.
  void offer(const Range::Kind& kind, Members::const_iterator next, Members::const_iterator end) {
    for (bool has_one = false; next != end && !(has_one && has_enough()); ++next) {
      for (const ImageView* image : kind.images)
        has_one |= offer({next->host, kind.slots->slot, image});
    }
  }

  void offer(const Range::Kind& kind, const Members& members) {
    offer(kind, members.begin(), members.end());
  }

  void offer(std::span<const Place> places) {
    for (const Place place : places) offer(place);
  }

  std::vector<Place> finish() {
    put_in_order(places_);
    return std::move(places_);
  }

 private:
  const ClusterView& cluster_;
  const Wish& wish_;
  Demands demands_;
  Test test_;
  std::uint64_t hosts_;
  std::uint64_t cpus_ = 0;
  std::vector<Place> places_;
  std::set<const HostView*> found_;
  std::uint64_t found_cpus_ = 0;
};

const Demand& demand_of(const Wish& wish) {
  return is_piece(wish) ? wish.demand : wish.request.demand;
}

// Of a divisible job.
unsigned cpus_within(const Demand& room, const Demand& whole) {
  const Bytes each = share_of(whole, 1).memory;
  return each == 0 ? room.cpus
                   : static_cast<unsigned>(std::min<Bytes>(room.cpus, room.memory / each));
}

unsigned cpus_when_idle(Place place, const Wish& wish) {
  if (!wish.request.divisible) return 1;
  return cpus_within({place.host->load.cpus, place.host->load.memory}, wish.request.demand);
}

// The requirements ask no more than one CPU for a divisible job, even where it is sought whole.
bool could_hold(const HostView& host, const Wish& wish) {
  const Demand& demand = demand_of(wish);
  return demand.cpus <= host.load.cpus && demand.memory <= host.load.memory;
}

// Calls `find` for each part, and for the pieces.
template <class Find>
Siting for_each_range(const Shape& shape, const Siting& sample, const Find& find) {
  Siting found;
  for (Wish& wish : wishes_of(shape)) {
    const Range& range = sample.ranges[found.parts.size()];
    found.parts.push_back(find(wish, range));
    wish.parallel = true;
    if (wish.request.divisible) found.pieces = find(wish, sample.ranges.back());
  }
  return found;
}

bool runs_into_a_window(const ClusterView& cluster, const Range::Kind& kind, const Shape& shape) {
  return std::ranges::any_of(cluster.windows, [&](const Window& window) {
    return window.start < cluster.now + shape.duration() &&
           (window.hosts.empty() || std::ranges::count(kind.slots->windows, window.name) > 0);
  });
}

bool needs_reboot(const Range::Kind& kind, const Shelf& shelf) {
  const auto is_ready = [&shelf](const ImageView* image) { return image->name == shelf.image; };
  return kind.slots->paragon.nodes[kind.slots->slot].bootable &&
         std::ranges::none_of(kind.images, is_ready);
}

// Smallest first, but pieces are best when they are large.
template <class Filter>
void glean_shelves(Gleaner& gleaner, const ClusterView& cluster, const Wish& wish,
                   const Range& range, const Filter& is_wanted) {
  const Demand& demand = demand_of(wish);
  for (const Range::Kind& kind : range.kinds) {
    if (gleaner.has_enough()) return;
    if (runs_into_a_window(cluster, kind, wish.shape)) continue;
    const unsigned cpus = demand.exclusive ? kind.slots->paragon.load.cpus : demand.cpus;
    const auto glean = [&](const auto& entry) {
      const auto& [shelf, members] = entry;
      if (gleaner.has_enough() || shelf.cpus < cpus || shelf.gpus < demand.gpus ||
          !is_wanted(kind, shelf))
        return;
      gleaner.offer(kind, members.lower_bound({static_cast<std::int64_t>(demand.memory)}),
                    members.end());
    };
    const auto& shelves = kind.slots->vacant;
    is_piece(wish) ? void(std::for_each(shelves.rbegin(), shelves.rend(), glean))
                   : void(std::ranges::for_each(shelves, glean));
  }
}

std::vector<Place> vacant_places(const ClusterView& cluster, const Wish& wish, const Range& range,
                                 Room& room) {
  const Gleaner::Test cpus_at = [&](Place place) {
    if (!room.has_room(place, demand_of(wish))) return 0U;
    if (!is_piece(wish)) return 1U;
    const Demand& whole = wish.request.demand;
    unsigned cpus =
        std::min(whole.cpus, cpus_within(headroom(place.host->load, place.slot), whole));
    while (cpus > 1 && !room.has_room(place, share_of(whole, cpus))) --cpus;
    return std::max(cpus, 1U);
  };
  Gleaner gleaner(cluster, wish, Demands::all, spare_vacancies, cpus_at);
  gleaner.offer(range.named);
  if (wish.demand.admin) {
    for (const Range::Kind& kind : range.kinds) gleaner.offer(kind, kind.slots->by_size);
    return gleaner.finish();
  }
  std::set<std::string> other_images;
  for (const bool is_calm : {true, false}) {
    glean_shelves(gleaner, cluster, wish, range, [&](const Range::Kind& kind, const Shelf& shelf) {
      if (!needs_reboot(kind, shelf)) return is_calm == (shelf.unrest == 0);
      other_images.insert(shelf.image);
      return false;
    });
  }
  if (gleaner.has_enough()) return gleaner.finish();
  // Enough with each image, since the ratios may let only some of them go.
  for (const std::string& image : other_images) {
    Gleaner rebooting(cluster, wish, Demands::all, spare_vacancies, cpus_at);
    glean_shelves(rebooting, cluster, wish, range,
                  [&](const Range::Kind& kind, const Shelf& shelf) {
                    return shelf.image == image && needs_reboot(kind, shelf);
                  });
    gleaner.offer(rebooting.finish());
  }
  return gleaner.finish();
}

// The kinds' queues, merged.
void glean_draining(Gleaner& gleaner, const Wish& wish, const Range& range) {
  using Front = std::pair<Members::const_iterator, const Range::Kind*>;
  const auto is_later = [](const Front& one, const Front& other) {
    return *other.first < *one.first;
  };
  std::vector<Front> fronts;
  for (const Range::Kind& kind : range.kinds) {
    if (!kind.slots->draining.empty() && could_hold(kind.slots->paragon, wish))
      fronts.emplace_back(kind.slots->draining.begin(), &kind);
  }
  std::ranges::make_heap(fronts, is_later);
  while (!fronts.empty() && !gleaner.has_enough()) {
    std::ranges::pop_heap(fronts, is_later);
    auto& [next, kind] = fronts.back();
    gleaner.offer(*kind, next, std::next(next));
    ++next == kind->slots->draining.end() ? fronts.pop_back()
                                          : void(std::ranges::push_heap(fronts, is_later));
  }
}

}  // namespace

Range range_of(const ClusterView& cluster, const Wish& wish, Demands demands) {
  Range range;
  std::vector<Place> places;
  for (const auto& [traits, kind] : index_of(cluster).kinds()) {
    places.clear();
    add_places(places, cluster, kind.paragon, kind.slot);
    Range::Kind suited{&kind};
    for (const Place place : places) {
      if (meets_requirements(cluster, wish, place, demands)) suited.images.push_back(place.image);
    }
    if (!suited.images.empty()) range.kinds.push_back(std::move(suited));
  }
  // On the fewest hosts, since a ratio may allow no more.
  if (is_piece(wish)) {
    std::ranges::stable_sort(range.kinds, std::greater(),
                             [](const Range::Kind& kind) { return kind.slots->paragon.load.cpus; });
  }
  add_named(range.named, cluster, wish);
  return range;
}

std::vector<Place> sample_of(const ClusterView& cluster, const Wish& wish, const Range& range,
                             Demands demands) {
  Gleaner gleaner(cluster, wish, demands, 0,
                  [&wish](Place place) { return std::max(cpus_when_idle(place, wish), 1U); });
  gleaner.offer(range.named);
  for (const Range::Kind& kind : range.kinds) gleaner.offer(kind, kind.slots->by_size);
  return gleaner.finish();
}

std::vector<Place> typical_places(const ClusterView& cluster, const Wish& wish) {
  if (!cluster.is_large()) return all_places(cluster);
  std::vector<Place> places;
  for (const auto& [traits, kind] : index_of(cluster).kinds()) {
    for (const auto& member : kind.by_size | std::views::take(wish.request.excluded.size() + 1))
      add_places(places, cluster, *member.host, kind.slot);
  }
  add_named(places, cluster, wish);
  put_in_order(places);
  return places;
}

Siting vacancies(const ClusterView& cluster, const Shape& shape, const Siting& sample, Room& room) {
  return for_each_range(shape, sample, [&](const Wish& wish, const Range& range) {
    return vacant_places(cluster, wish, range, room);
  });
}

// A host that has room already counts too, whenever its other jobs end.
Siting prospects(const ClusterView& cluster, const Applicant& applicant, const Siting& sample,
                 std::span<const std::string> reserved) {
  Room now(cluster, applicant, cluster.now, {Heed::all});
  return for_each_range(*applicant.shape, sample, [&](const Wish& wish, const Range& range) {
    Gleaner gleaner(cluster, wish, Demands::all, spare_prospects, [&](Place place) {
      const bool will_do = could_hold(*place.host, wish) && now.booking_on(*place.host) == nullptr;
      return will_do ? cpus_when_idle(place, wish) : 0;
    });
    glean_draining(gleaner, wish, range);
    std::vector<Place> others = vacant_places(cluster, wish, range, now);
    others.insert(others.end(), range.named.begin(), range.named.end());
    for (const std::string& name : reserved) {
      const HostView& host = cluster.hosts.at(name);
      for (std::size_t slot = 0; slot < host.nodes.size(); ++slot)
        add_places(others, cluster, host, slot);
    }
    gleaner.offer(others);
    return gleaner.finish();
  });
}

Siting held_by_siblings(const ClusterView& cluster, const Shape& shape, const Siting& sample) {
  return for_each_range(shape, sample, [&](const Wish& wish, const Range& range) {
    Gleaner gleaner(cluster, wish, Demands::all, 0, [&wish](Place place) {
      const bool is_taken = place.host->turn && place.host->turn->is_renewed;
      return is_taken ? 0 : cpus_when_idle(place, wish);
    });
    for (const Range::Kind& kind : range.kinds) {
      for (const auto& [shelf, members] : kind.slots->vacant) {
        if (shelf.cpus == 0 && !gleaner.has_enough()) gleaner.offer(kind, members);
      }
    }
    gleaner.offer(range.named);
    return gleaner.finish();
  });
}

}  // namespace sublet::scheduler
