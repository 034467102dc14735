// The nodes that suit a job, whatever they are doing at the moment.
#pragma once

#include <unordered_map>

#include "scheduler-hooks/host_index.hpp"

namespace sublet::scheduler {

// One for each part. That of a divisible part is for the least that is of use: one CPU.
std::vector<Wish> wishes_of(const Shape& shape);

// Which requirements count. Each of these includes those of the next.
enum class Demands {
  all,
  standing,  // not those that may be met in a while by themselves
  lasting,   // nor those that a manager may see to; failing one refuses a submission
};

// Where in a large cluster to look for the nodes of one part.
struct Range {
  struct Kind {
    const HostIndex::Kind* slots = nullptr;
    std::vector<const ImageView*> images;  // that suit; null for the slot's own system
  };

  std::vector<Kind> kinds;
  std::vector<Place> named;  // whose kinds need not suit
};

// Valid until the hosts, the queues or the images change.
struct Siting {
  // Those that meet the requirements, in the order of all_places().
  std::vector<std::vector<Place>> parts;
  std::vector<Place> pieces;  // where a divisible job can be one of several nodes
  // In a large cluster the lists above are samples: some of each kind, and enough for the job if
  // there are. These lead to the rest, for each part and then for the pieces. See shortlist.hpp.
  std::vector<Range> ranges;

  Siting() = default;
  Siting(const ClusterView& cluster, const Shape& shape, Demands demands = Demands::all);

  bool is_sample() const { return !ranges.empty(); }
};

// The shape without what no requirement looks at.
Shape need_of(const ClusterView& cluster, const Shape& shape);

// Keeps one for each need.
class Sitings {
 public:
  const Siting& of(const ClusterView& cluster, const SharedShape& shape);

 private:
  std::map<Shape, Siting> by_need_;
  std::unordered_map<SharedShape, const Siting*> by_shape_;
};

}  // namespace sublet::scheduler
