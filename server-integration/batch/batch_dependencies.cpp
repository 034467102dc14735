// Jobs that wait for other jobs. A dependency is dropped from the record in the commit in which it
// comes to hold, so it never needs a job that has since been forgotten.
#include "common/model/text.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

using Dependency = pb::JobRecord::Dependency;

// Of an array's tasks, or of a single job.
struct Counts {
  std::uint32_t size = 1;
  std::uint32_t started = 0;
  std::uint32_t succeeded = 0;
  std::uint32_t failed = 0;
};

Counts counts_of(const Job& job) {
  if (const pb::JobRecord::Array& array = job.record.array(); job.is_array())
    return {array.size(), array.started(), array.succeeded(), array.failed()};
  return {.started = job.has_started() ? 1U : 0U,
          .succeeded = job.has_succeeded() ? 1U : 0U,
          .failed = job.is_complete() && !job.has_succeeded() ? 1U : 0U};
}

// Nothing while it is open.
std::optional<bool> holds(const Dependency& dependency, const Counts& counts) {
  const std::uint32_t ended = counts.succeeded + counts.failed;
  std::uint32_t reached = ended;
  switch (static_cast<Condition>(dependency.condition())) {
    case Condition::started:
      reached = counts.started;
      break;
    case Condition::succeeded:
      reached = counts.succeeded;
      break;
    case Condition::failed:
      reached = counts.failed;
      break;
    default:
      break;
  }
  const std::uint32_t wanted = dependency.count() == 0 ? counts.size : dependency.count();
  if (reached >= wanted) return true;
  return reached + (counts.size - ended) < wanted ? std::optional(false) : std::nullopt;
}

std::string fate_of(const Job* job) {
  if (job != nullptr && job->is_array()) {
    const Counts counts = counts_of(*job);
    return fmt::format("of that array's {} tasks, {} succeeded and {} did not", counts.size,
                       counts.succeeded, counts.failed);
  }
  if (job == nullptr || !job->record.has_exit_status()) return "that job never ran";
  return fmt::format("that job ended with status {}", job->record.exit_status());
}

Dependency dependency_on(JobNumber job, const DependencyWish& wish) {
  Dependency dependency;
  dependency.set_condition(static_cast<std::uint32_t>(wish.condition));
  dependency.set_job(job);
  dependency.set_count(wish.count);
  return dependency;
}

}  // namespace

const Job& Batch::job_named_in(const DependencyWish& wish, const Caller& caller,
                               JobNumber& number) const {
  const JobReference reference = parse_job_reference(wish.job).value();
  number = reference.number;
  const auto job = jobs_.find(is_pending(number) ? array_of(number) : number);
  if (job == jobs_.end() || !is_ours(reference) || !sees(settings_, job->second.record, caller)) {
    fail(Fault::bad_dependency,
         "there is no job {}; one that has ended is known for {} s (keep_completed)", wish.job,
         settings_.server.number("keep_completed"));
  }
  if ((wish.needs_array || reference.is_array) && (is_task(number) || !job->second.is_array()))
    fail(Fault::bad_dependency, "job {} is no array", wish.job);
  return job->second;
}

Links Batch::plan_links(const pb::JobRecord& job, std::string_view text,
                        const Caller& caller) const {
  const DependencyWishes wishes = parse_dependencies(text);
  Links links{.awaited = wishes.awaited, .gathers = wishes.gathers};
  std::map<JobNumber, std::uint32_t> answered;
  std::set<std::tuple<JobNumber, Condition, bool, std::uint32_t>> named;
  for (const DependencyWish& wish : wishes.links) {
    JobNumber number = 0;
    const Job& other = job_named_in(wish, caller, number);
    if (!named.emplace(number, wish.condition, wish.is_before, wish.count).second) continue;
    const bool is_sync = wish.condition == Condition::gathered;
    if (wish.count > (wish.is_before ? job : other.record).array().size())
      fail(Fault::bad_dependency, "the array has fewer than {} tasks", wish.count);
    if (wish.is_before || is_sync) {
      if (!is_in_charge_of(other, caller))
        fail(Fault::bad_dependency, "job {} is another user's", wish.job);
      if (is_task(number) || !other.is_waiting() || other.record.gathers() != is_sync ||
          ++answered[number] > other.record.awaited_jobs()) {
        fail(Fault::bad_dependency,
             "job {} expects no further job; submit it with -W depend={}:COUNT", wish.job,
             is_sync ? "synccount" : "on");
      }
      links.answered.push_back(number);
    }

    if (wish.is_before) {
      links.imposed.emplace_back(number, dependency_on(job.number(), wish));
    } else {
      links.own.push_back(dependency_on(number, wish));
    }
  }
  check_no_circle(job.number(), links);
  return links;
}

// Only `before` and qalter can close one.
void Batch::check_no_circle(JobNumber job, const Links& links) const {
  if (links.imposed.empty() && !jobs_.contains(job)) return;
  std::set<JobNumber> later{array_of(job)};
  for (const auto& [other, dependency] : links.imposed) later.insert(other);
  if (std::ranges::count(links.imposed, job, [](auto& link) { return link.first; }) > 0)
    fail(Fault::bad_dependency, "a job cannot come before itself");
  std::vector<JobNumber> earlier;
  earlier.reserve(links.own.size());
  for (const Dependency& dependency : links.own) earlier.push_back(array_of(dependency.job()));
  for (std::set<JobNumber> seen; !earlier.empty();) {
    const JobNumber number = earlier.back();
    earlier.pop_back();
    if (later.contains(number))
      fail(Fault::bad_dependency, "it and job {} would wait for each other", number);
    if (!seen.insert(number).second || !jobs_.contains(number)) continue;
    for (const Dependency& dependency : jobs_.at(number).record.dependencies())
      earlier.push_back(array_of(dependency.job()));
  }
}

void Batch::link(Job& job, const Links& links) {
  unlink(job);
  job.record.mutable_dependencies()->Assign(links.own.begin(), links.own.end());
  job.record.set_awaited_jobs(links.awaited);
  job.record.set_gathers(links.gathers);
  index_dependencies(job);
  stir_dependents(job.number());
  for (const auto& [number, dependency] : links.imposed) {
    *jobs_.at(number).record.add_dependencies() = dependency;
    index_dependencies(jobs_.at(number));
  }
  for (const JobNumber number : links.answered) {
    Job& other = jobs_.at(number);
    other.record.set_awaited_jobs(other.record.awaited_jobs() - 1);
    if (!other.awaits_others()) other.record.set_eligible_at(now_.count());
    changed(other);
    stir_dependents(number);
  }
}

void Batch::index_dependencies(const Job& job) {
  for (const Dependency& dependency : job.record.dependencies()) {
    dependents_[dependency.job()].insert(job.number());
    stirred_dependents_.insert(job.number());
  }
}

void Batch::unlink(Job& job) {
  for (const Dependency& dependency : job.record.dependencies()) {
    const auto others = dependents_.find(dependency.job());
    if (others == dependents_.end()) continue;
    others->second.erase(job.number());
    if (others->second.empty()) dependents_.erase(others);
  }
  job.record.clear_dependencies();
}

void Batch::stir_dependents(JobNumber job) {
  for (const JobNumber number : {job, array_of(job)}) {
    if (const auto others = dependents_.find(number); others != dependents_.end())
      stirred_dependents_.insert(others->second.begin(), others->second.end());
  }
}

std::optional<bool> Batch::judge(const Dependency& dependency) const {
  if (is_pending(dependency.job())) return std::nullopt;
  const auto other = jobs_.find(dependency.job());
  if (other == jobs_.end())
    return holds(dependency, {.failed = 1});  // deleted while it was pending
  if (static_cast<Condition>(dependency.condition()) != Condition::gathered)
    return holds(dependency, counts_of(other->second));
  if (other->second.record.awaited_jobs() == 0) return true;
  return other->second.is_complete() ? std::optional(false) : std::nullopt;
}

// A loop, since one failure may end a chain of any length.
void Batch::settle_dependencies() {
  while (!stirred_dependents_.empty()) {
    const auto job = jobs_.find(stirred_dependents_.extract(stirred_dependents_.begin()).value());
    if (job != jobs_.end()) review_dependencies(job->second);
  }
}

void Batch::review_dependencies(Job& job) {
  std::vector<Dependency> open;
  for (const Dependency& dependency : job.record.dependencies()) {
    const std::optional<bool> verdict = judge(dependency);
    if (!verdict) open.push_back(dependency);
    if (verdict.value_or(true)) continue;
    const auto other = jobs_.find(dependency.job());
    return remove(
        job, {"dependency@" + settings_.name,
              fmt::format("Ended, as its dependency {} can never hold: {}", describe(dependency),
                          fate_of(other == jobs_.end() ? nullptr : &other->second))});
  }
  if (std::ssize(open) == job.record.dependencies_size()) return;
  unlink(job);
  job.record.mutable_dependencies()->Assign(open.begin(), open.end());
  index_dependencies(job);
  stirred_dependents_.erase(job.number());
  if (!job.awaits_others()) {
    job.record.set_eligible_at(now_.count());
    note(job, "has no dependency left");
  }
  changed(job);
}

std::string Batch::describe(const Dependency& dependency) const {
  const auto other = jobs_.find(dependency.job());
  const bool of_array = other != jobs_.end() && other->second.is_array();
  return fmt::format(
      "{}:{}{}", dependency_type(static_cast<Condition>(dependency.condition()), false, of_array),
      of_array ? settings_.job_id(other->second.record) : settings_.job_id(dependency.job()),
      dependency.count() == 0 ? "" : fmt::format("[{}]", dependency.count()));
}

std::vector<std::string> Batch::describe_dependencies(const Job& job, int most) const {
  const int count = job.record.dependencies_size();
  std::vector<std::string> items;
  items.reserve(std::min(count, most));
  for (int index = 0; index < std::min(count, most); ++index)
    items.push_back(describe(job.record.dependencies(index)));
  if (count > most) items.push_back(fmt::format(" and {} more", count - most));
  if (job.record.awaited_jobs() > 0)
    items.push_back(
        fmt::format("{}:{}", job.record.gathers() ? "synccount" : "on", job.record.awaited_jobs()));
  return items;
}

std::vector<std::string> Batch::describe_dependents(const Job& job) const {
  std::vector<std::string> items;
  const auto others = dependents_.find(job.number());
  if (others == dependents_.end()) return items;
  for (const JobNumber number : others->second) {
    const pb::JobRecord& other = jobs_.at(number).record;
    for (const Dependency& dependency : other.dependencies()) {
      if (dependency.job() != job.number()) continue;
      items.push_back(fmt::format(
          "{}:{}",
          dependency_type(static_cast<Condition>(dependency.condition()), true, job.is_array()),
          settings_.job_id(other)));
    }
  }
  return items;
}

}  // namespace sublet::server
