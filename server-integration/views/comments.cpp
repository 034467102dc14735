#include "server-integration/views/comments.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "common/model/text.hpp"
#include "scheduler-hooks/reasons.hpp"
#include "server-integration/clusters/view.hpp"

namespace sublet::server {
namespace {

constexpr int dependencies_named = 5;

bool is_placed(const Job* job) { return job != nullptr && job->is_placed(); }

std::string comment_on_placed(const Batch& batch, const Job& job) {
  for (const Part& part : job.parts()) {
    if (has_ended(part)) continue;
    const HostState& host = batch.hosts().at(part.host());
    if (host.power.state != Power::on)
      return fmt::format("Waiting for host {} to start{}{}", host.name(),
                         host.power.note.empty() ? "" : ": ", host.power.note);
    if (host.is_site() && !host.connected)
      return fmt::format("Site {} is out of reach; the job stays there, and may be running",
                         site_of_host(host.name()));
    const std::int64_t timeout = batch.settings().server.number("host_timeout");
    if (host.connected || !host.is_remote()) continue;
    if (timeout == 0)
      return fmt::format("Host {} is out of reach; the job is kept for it", host.name());
    return fmt::format("Host {} is out of reach; the job is kept for it for {}", host.name(),
                       format_duration(Seconds(timeout)));
  }
  for (const Part& part : job.parts()) {
    if (job.state() == 'R' && !part.report().ran() && !part.report().reason().empty())
      return part.report().reason();
  }
  if (job.state() != 'S') return job.record.comment();
  if (const std::string& by = job.record.attempt().suspended_by(); !by.empty())
    return "Suspended by " + by;
  const auto part = std::ranges::find_if(job.parts(), is_displaced);
  if (part == job.parts().end() && job.record.has_cluster())
    return "Stopped with the rest of its cluster";
  if (part == job.parts().end())
    return "Stopped until all of its hosts and the server are in touch";
  const pb::RunReport& report = part->report();
  if (!report.reason().empty()) return report.reason();
  if (report.preempted_by() == 0)
    return fmt::format("Preempted, as its owner has reclaimed host {}; it resumes when that ends",
                       part->host());
  return fmt::format("Preempted by the owner's job {}{}; it resumes when there is room",
                     batch.settings().job_id(report.preempted_by()),
                     job.parts().size() > 1 ? " on host " + part->host() : "");
}

}  // namespace

std::string comment_on_obstacle(const Batch& batch, const Job& job) {
  const Job& whole = is_task(job.number()) ? batch.jobs().at(array_of(job.number())) : job;
  if (whole.awaits_others())
    return "Held for the dependency " +
           join(batch.describe_dependencies(whole, dependencies_named), ",");
  if (job.state() == 'W')
    return "It may start " + scheduler::in_words(Time(job.record.not_before()), batch.now());
  if (const std::string& next = job.record.bound_for(); !next.empty()) {
    if (!batch.settings().queue(job.record.queue()).flag("started"))
      return "Its routing queue is stopped";
    return fmt::format("It moves on when the queue {} {}", next,
                       batch.settings().queue(next).flag("enabled") ? "has room" : "is enabled");
  }
  if (job.state() == 'Q' && batch.is_beyond_limit(job.number()) &&
      (is_task(job.number()) || batch.tasks_of(job.number())->offered.empty()))
    return fmt::format("Its array runs at most {} at a time", whole.record.array().limit());
  return "";
}

std::string comment_on_waiting(const std::string& earlier, const std::string& reason,
                               std::optional<Time> expected_start, Time now) {
  return fmt::format(
      "{}{}Not Running: {}{}", earlier, earlier.empty() ? "" : ". ", reason,
      expected_start ? ". Expected to start " + scheduler::in_words(*expected_start, now) : "");
}

std::string Comments::on(const Job& job) {
  if (job.is_placed()) return comment_on_placed(batch_, job);
  const std::string& recorded = job.record.comment();
  const std::string& undelivered = job.first_part().report().delivery_error();
  if (job.is_complete() && !undelivered.empty())
    return fmt::format("{}{}Output not delivered: {}", recorded, recorded.empty() ? "" : ". ",
                       undelivered);
  if (job.is_complete() || job.record.deleted()) return recorded;
  if (std::string obstacle = comment_on_obstacle(batch_, job);
      !obstacle.empty() && job.record.holds().empty())
    return obstacle;
  if (const ArrayState* tasks = batch_.tasks_of(job.number());
      job.is_array() && !tasks->placed.empty())
    return fmt::format("{} of its tasks run, and {} wait", tasks->placed.size(),
                       tasks->pending.size() + tasks->waiting.size());
  if (job.state() == 'H' && recorded.empty())
    return fmt::format("Held until it is released with qrls -h {}", job.record.holds());
  if (job.state() != 'Q' || job.resting) return recorded;
  if (job.has_founder()) {
    const VirtualCluster& cluster =
        batch_.virtual_clusters().clusters().at(job.record.cluster().founder());
    if (const std::string_view state = state_of(batch_, cluster);
        state != "up" && (job.is_members() || !is_placed(batch_.founder_of(cluster))))
      return comment_on_waiting(recorded,
                                fmt::format("the cluster {} is {}", cluster.record.name(), state),
                                {}, batch_.now());
  }
  return comment_on_waiting(
      recorded,
      batch_.settings().server.flag("scheduling") ? why_waiting(job) : "scheduling is switched off",
      expected_start(job), batch_.now());
}

std::optional<Time> Comments::expected_start(const Job& job) const {
  const ArrayState* tasks = job.is_array() ? batch_.tasks_of(job.number()) : nullptr;
  const bool by_task = tasks != nullptr && tasks->placed.empty() && !tasks->offered.empty();
  const auto start =
      batch_.forecast().starts.find(by_task ? tasks->offered.begin()->first : job.number());
  if (job.state() != 'Q' || start == batch_.forecast().starts.end() ||
      start->second <= batch_.now() || !batch_.settings().server.flag("scheduling"))
    return std::nullopt;
  return start->second;
}

const std::string& Comments::why_waiting(const Job& job) {
  const scheduler::Scheduler& scheduler = batch_.scheduler_for(job.record);
  const scheduler::Lane* lane = scheduler.lanes().find(job.record.priority(), *job.shape);
  // An array, and a task that is far down in it, wait for the same as its next one.
  JobNumber number = job.number();
  if (lane != nullptr && !lane->jobs.contains(number)) {
    const auto next = lane->jobs.lower_bound(array_of(number));
    number = next == lane->jobs.end() ? 0 : next->first;
  }
  if (lane == nullptr || array_of(number) != array_of(job.number())) {
    return reasons_[{nullptr, false}] = "other tasks of its array are held, or go first";
  }
  const auto [reason, is_new] =
      reasons_.try_emplace({lane, scheduler.reservations().find(number) != nullptr});
  if (is_new) reason->second = scheduler::why_waiting(scheduler, *lane, number);
  return reason->second;
}

}  // namespace sublet::server
