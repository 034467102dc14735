#include "scheduler-hooks/cluster_view.hpp"

#include <algorithm>
#include <cmath>

namespace sublet::scheduler {

std::size_t hash_of(const Shape& shape) {
  std::size_t hash = 0;
  const auto add = [&hash]<class Value>(const Value& value) {
    hash = (hash * 1'000'003) ^ std::hash<Value>()(value);
  };
  add(shape.user);
  add(shape.queue);
  add(shape.walltime.count());
  add(shape.booked_for.count());
  for (const auto& [name, count] : shape.licences) add(count);
  for (const NodeRequest& part : shape.parts) {
    for (const std::uint64_t amount : {std::uint64_t{part.nodes}, std::uint64_t{part.demand.cpus},
                                       part.demand.memory, part.demand.scratch, part.demand.swap})
      add(amount);
    for (const std::string& word : part.required) add(word);
    for (const std::string& word : part.excluded) add(word);
  }
  return hash;
}

double Fading::left(Time now, Seconds half_life) const {
  if (amount == 0 || now <= at) return amount;
  return amount * std::exp2(-std::chrono::duration<double>(now - at) / half_life);
}

std::optional<std::size_t> HostView::bootable_slot() const {
  const auto node = std::ranges::find_if(nodes, &Node::bootable);
  return node == nodes.end() ? std::nullopt : std::optional<std::size_t>(node - nodes.begin());
}

void HostView::project(Time time, HostLoad& projected) const {
  projected = load;
  for (const Occupant& occupant : occupants) {
    SlotLoad& slot = projected.slots[occupant.slot];
    if (occupant.ends_at <= time) slot.remove(occupant.demand);
    if (occupant.stopped && occupant.resumes_at <= time) --slot.preempted_jobs;
  }
}

Precedence ClusterView::precedence_of(const Shape& shape) const {
  return {owner_queues.contains(shape.queue), queues.at(shape.queue).priority};
}

double ClusterView::cost_of(const Shape& shape) const {
  const auto in_cpus = [this](std::uint64_t amount, std::uint64_t total) {
    return total == 0 ? 0
                      : static_cast<double>(amount) / static_cast<double>(total) *
                            static_cast<double>(totals.cpus);
  };
  double cost = 0;
  for (const NodeRequest& part : shape.parts) {
    const Demand& demand = part.demand;
    cost += part.nodes *
            std::max({static_cast<double>(demand.cpus), in_cpus(demand.memory, totals.memory),
                      in_cpus(demand.gpus, totals.gpus),
                      in_cpus(demand.exclusive ? 1 : 0, hosts.size())});
  }
  return cost;
}

Time Place::ready_at(Time time) const {
  time = needs_power() ? time + host->power.start_time : std::max(time, host->power.ready_at);
  if (image == nullptr || node().is_bare) return time;
  if (node().bootable && !needs_reboot())
    return host->boot.booting ? std::max(time, host->boot.ready_at) : time;
  return time + image->boot_time +
         (host->cached_images.contains(image->name) ? Milliseconds() : image->fetch_time);
}

}  // namespace sublet::scheduler
