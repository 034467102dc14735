#include "scheduler-hooks/tally.hpp"

#include "scheduler-hooks/cluster_view.hpp"

namespace sublet::scheduler {

Amounts amounts_of(const Shape& shape) {
  Amounts amounts{.jobs = 1};
  for (const NodeRequest& part : shape.parts) {
    amounts.cpus += std::uint64_t{part.nodes} * part.demand.cpus;
    amounts.gpus += std::uint64_t{part.nodes} * part.demand.gpus;
  }
  return amounts;
}

Amounts Tally::of(const std::string& queue, Scope scope, const std::string& who) const {
  const auto sum = sums_.find(std::tie(queue, scope, who));
  return sum == sums_.end() ? Amounts{} : sum->second;
}

std::uint64_t Tally::of_licence(const std::string& name) const {
  const auto sum = licences_.find(name);
  return sum == licences_.end() ? 0 : sum->second;
}

void Tally::count(const Shape& shape, int jobs) {
  const Amounts amounts = amounts_of(shape);
  const auto count_in = [&](const std::string& queue, Scope scope, const std::string& who) {
    const auto entry = sums_.try_emplace({queue, scope, who}).first;
    Amounts& sum = entry->second;
    sum.jobs += jobs;
    sum.cpus += jobs * amounts.cpus;
    sum.gpus += jobs * amounts.gpus;
    if (sum.jobs == 0) sums_.erase(entry);
  };
  for (const std::string& queue : {shape.queue, std::string()}) {
    if (queue.empty() && shape.is_admin()) continue;
    count_in(queue, Scope::all, "");
    count_in(queue, Scope::user, shape.user);
    count_in(queue, Scope::group, shape.group);
  }
  for (const auto& [name, number] : shape.licences) licences_[name] += jobs * number;
}

}  // namespace sublet::scheduler
