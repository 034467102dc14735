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
  const auto sums = by_queue_.find(queue);
  if (sums == by_queue_.end()) return {};
  if (scope == Scope::all) return sums->second.all;
  const ByName& by_name = scope == Scope::user ? sums->second.users : sums->second.groups;
  const auto sum = by_name.find(who);
  return sum == by_name.end() ? Amounts{} : sum->second;
}

std::uint64_t Tally::of_licence(const std::string& name) const {
  const auto sum = licences_.find(name);
  return sum == licences_.end() ? 0 : sum->second;
}

void Tally::count(const Shape& shape, int jobs) {
  const Amounts amounts = amounts_of(shape);
  const auto add_to = [&](Amounts& sum) {
    sum.jobs += jobs;
    sum.cpus += jobs * amounts.cpus;
    sum.gpus += jobs * amounts.gpus;
    return sum.jobs;
  };
  const auto count_in = [&](Sums& sums) {
    add_to(sums.all);
    if (add_to(sums.users[shape.user]) == 0) sums.users.erase(shape.user);
    if (add_to(sums.groups[shape.group]) == 0) sums.groups.erase(shape.group);
  };
  count_in(by_queue_[shape.queue]);
  if (!shape.is_admin()) count_in(by_queue_[""]);
  for (const auto& [name, number] : shape.licences) licences_[name] += jobs * number;
}

}  // namespace sublet::scheduler
