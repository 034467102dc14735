// The settings that limit jobs, and users who have no account on a host.
#include "common/model/error.hpp"
#include "scheduler-hooks/quotas.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

using scheduler::Scope;

constexpr std::chrono::minutes missing_account_remembered{5};

std::uint64_t limit_in(const Attributes& object, std::string_view name) {
  return object.text(name).empty() ? scheduler::no_limit : object.number(name);
}

scheduler::Limits limits_in(const Attributes& object) {
  scheduler::Limits limits;
  for (const scheduler::LimitName& name : scheduler::limit_names())
    limits.*name.limits.*name.amount = limit_in(object, name.attribute);
  return limits;
}

}  // namespace

void Batch::publish_queues() {
  std::map<std::string, scheduler::QueueView> queues;
  for (const auto& [name, queue] : settings_.queues) {
    queues[name] = {queue.flag("started"), queue.number("Priority"),
                    !queue.text("owned_hosts").empty(), queue.list("required_property"),
                    limits_in(queue)};
  }
  scheduler_.set_queues(std::move(queues), limits_in(settings_.server));
}

// As in TORQUE, running jobs count too.
std::optional<Error> Batch::lack_of_room(const std::string& queue, const scheduler::Shape& shape,
                                         int jobs, const scheduler::Tally& there) const {
  if (queue.empty() && shape.is_admin()) return std::nullopt;
  const Attributes& object = queue.empty() ? settings_.server : settings_.queue(queue);
  const auto refusal = [&](Fault fault, std::string_view limit, const std::string& whose) {
    return Error(fault,
                 fmt::format("{} has {} = {}{}; submit again when a job{} has ended",
                             queue.empty() ? "the server" : "the queue " + queue, limit,
                             object.text(limit), jobs > 1 ? ", and each task counts" : "", whose));
  };
  if (there.of(queue, Scope::all).jobs + jobs > limit_in(object, "max_queuable") &&
      (!queue.empty() || scheduler::shares_the_servers_total(cluster(), shape)))
    return refusal(Fault::queue_full, "max_queuable", "");
  if (there.of(queue, Scope::user, shape.user).jobs + jobs > limit_in(object, "max_user_queuable"))
    return refusal(Fault::queue_full_for_user, "max_user_queuable", " of " + shape.user);
  return std::nullopt;
}

void Batch::check_room(const std::string& queue, const scheduler::Shape& shape, int jobs,
                       const scheduler::Tally& there) const {
  if (const auto lack = lack_of_room(queue, shape, jobs, there)) throw Error(*lack);
}

void Batch::note_missing_account(const Job& job, const HostState& host) {
  const std::string& user = job.record.user();
  note(job, fmt::format("cannot run on host {}, where {} has no account", host.name(), user));
  scheduler_.set_account(user, host.name(), false);
  missing_accounts_.emplace(now_ + missing_account_remembered, std::pair(user, host.name()));
}

// Those of one host, or with an empty name those that are due.
void Batch::forget_missing_accounts(const std::string& host) {
  for (auto entry = missing_accounts_.begin(); entry != missing_accounts_.end();) {
    const auto& [user, where] = entry->second;
    if (host.empty() && entry->first > now_) return;
    if (!host.empty() && where != host) {
      ++entry;
      continue;
    }
    scheduler_.set_account(user, where, true);
    entry = missing_accounts_.erase(entry);
  }
}

}  // namespace sublet::server
