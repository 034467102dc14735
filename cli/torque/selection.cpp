#include "cli/torque/selection.hpp"

#include <algorithm>

#include "cli/torque/attribute.hpp"
#include "cli/torque/calls.hpp"
#include "common/model/resources.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

using Relation = Criterion::Relation;

constexpr std::string_view resource_prefix = "Resource_List.";

bool holds(Relation relation, std::strong_ordering order) {
  const std::array verdicts{order == 0, order != 0, order >= 0, order > 0, order <= 0, order < 0};
  return verdicts.at(static_cast<std::size_t>(relation));
}

bool is_in_summary(const Criterion& criterion) {
  return std::ranges::count(words("job_state User_List queue Job_Name"), criterion.attribute) > 0;
}

// A preempted job has not left its nodes, and clients that list those in R must not lose it.
bool matches_summary(const pb::JobSummary& job, const std::string& attribute,
                     const std::string& value) {
  if (attribute == "User_List") return std::ranges::count(users_in(value), job.user()) > 0;
  if (attribute != "job_state") return value == (attribute == "queue" ? job.queue() : job.name());
  return value.find_first_of(job.state() == "S" ? "SR" : job.state()) != std::string::npos;
}

std::strong_ordering compare(const std::string& attribute, std::string own, std::string wanted) {
  if (attribute.starts_with(resource_prefix)) {
    const Resource resource = plausible_resource(attribute.substr(resource_prefix.size()), wanted);
    if (is_amount(resource.name)) return amount_of({resource.name, own}) <=> amount_of(resource);
    wanted = resource.value;
  }
  if (attribute == "Hold_Types") {
    std::ranges::sort(own);
    std::ranges::sort(wanted);
  }
  const auto own_number = parse_signed(own);
  const auto wanted_number = parse_signed(wanted);
  return own_number && wanted_number ? *own_number <=> *wanted_number : own <=> wanted;
}

}  // namespace

bool meets(const pb::JobSummary& job, const Criterion& criterion) {
  const auto& [attribute, relation, value] = criterion;
  if (is_in_summary(criterion))
    return matches_summary(job, attribute, value) != (relation == Relation::ne);
  const std::string own = value_in(job.attributes(), attribute);
  return own.empty() ? relation == Relation::ne : holds(relation, compare(attribute, own, value));
}

void select_jobs(wire::Client& client, std::span<const Criterion> criteria, bool full,
                 const std::function<void(const pb::JobSummary&)>& take) {
  pb::ListJobs query;
  query.set_tasks(true);
  query.set_full(full || !std::ranges::all_of(criteria, is_in_summary));
  for (const auto& [attribute, relation, value] : criteria) {
    if (relation != Relation::eq) continue;
    if (attribute == "queue") query.set_queue(value);
    if (attribute != "User_List") continue;
    for (const std::string& user : users_in(value)) query.add_users(user);
  }
  for_each_page(client, query, [&](const pb::JobPage& page) {
    for (const pb::JobSummary& job : page.jobs()) {
      if (std::ranges::all_of(criteria, std::bind_front(meets, std::cref(job)))) take(job);
    }
  });
}

std::vector<std::string> users_in(std::string_view list) {
  std::vector<std::string> users;
  for (const std::string_view user : split(list, ','))
    users.emplace_back(user.substr(0, user.find('@')));
  return users;
}

}  // namespace sublet::torque
