#include "scheduler-hooks/siting.hpp"

#include <algorithm>

#include "scheduler-hooks/hooks.hpp"

namespace sublet::scheduler {

std::vector<Wish> wishes_of(const Shape& shape) {
  std::vector<Wish> wishes;
  for (const NodeRequest& part : shape.parts) {
    Wish wish{shape, part, part.demand, shape.parts.size() > 1 || part.nodes > 1};
    if (part.divisible) wish.demand = share_of(part.demand, 1);
    wishes.push_back(wish);
  }
  return wishes;
}

std::vector<Place> suitable_places(const ClusterView& cluster, const Wish& wish, Demands demands) {
  std::vector<Place> places = all_places(cluster);
  for (const Requirement& requirement : requirements()) {
    if (requirement.counts_in < demands) continue;
    std::erase_if(places, [&](Place place) { return !requirement.is_met(cluster, wish, place); });
  }
  return places;
}

Siting::Siting(const ClusterView& cluster, const Shape& shape, Demands demands) {
  for (Wish& wish : wishes_of(shape)) {
    parts.push_back(suitable_places(cluster, wish, demands));
    wish.parallel = true;
    if (wish.request.divisible) pieces = suitable_places(cluster, wish, demands);
  }
}

const Siting& Sitings::of(const ClusterView& cluster, const SharedShape& shape) {
  const auto [known, is_new] = by_shape_.try_emplace(shape);
  if (!is_new) return *known->second;
  const auto is_restricted = [](const ImageView& image) { return image.users.has_value(); };
  const bool user_matters =
      cluster.strangers.contains(shape->user) || std::ranges::any_of(cluster.images, is_restricted);
  const Shape need{.queue = shape->queue,
                   .parts = shape->parts,
                   .avoids_requeue = shape->avoids_requeue,
                   .user = user_matters ? shape->user : "",
                   .never_preempted = shape->never_preempted,
                   .image = shape->image,
                   .cluster = shape->cluster};
  known->second = &by_need_.try_emplace(need, cluster, *shape).first->second;
  return *known->second;
}

void Sitings::clear() {
  by_shape_.clear();
  by_need_.clear();
}

}  // namespace sublet::scheduler
