#include "scheduler-hooks/siting.hpp"

#include <algorithm>

#include "scheduler-hooks/shortlist.hpp"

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

Siting::Siting(const ClusterView& cluster, const Shape& shape, Demands demands) {
  const auto places_for = [&](const Wish& wish) {
    if (cluster.is_large())
      return sample_of(cluster, wish, ranges.emplace_back(range_of(cluster, wish, demands)),
                       demands);
    std::vector<Place> places = all_places(cluster);
    std::erase_if(places,
                  [&](Place place) { return !meets_requirements(cluster, wish, place, demands); });
    return places;
  };
  for (Wish& wish : wishes_of(shape)) {
    parts.push_back(places_for(wish));
    wish.parallel = true;
    if (wish.request.divisible) pieces = places_for(wish);
  }
}

Shape need_of(const ClusterView& cluster, const Shape& shape) {
  const auto knows_user = [&user = shape.user](const ImageView& image) {
    return image.owner == user || (image.users && image.users->contains(user));
  };
  const bool user_matters =
      cluster.strangers.contains(shape.user) || std::ranges::any_of(cluster.images, knows_user);
  return {.queue = shape.queue,
          .parts = shape.parts,
          .avoids_requeue = shape.avoids_requeue,
          .user = user_matters ? shape.user : "",
          .never_preempted = shape.never_preempted,
          .image = shape.image,
          .cluster = shape.cluster,
          .tenant = shape.tenant};
}

const Siting& Sitings::of(const ClusterView& cluster, const SharedShape& shape) {
  const auto [known, is_new] = by_shape_.try_emplace(shape);
  if (is_new)
    known->second = &by_need_.try_emplace(need_of(cluster, *shape), cluster, *shape).first->second;
  return *known->second;
}

}  // namespace sublet::scheduler
