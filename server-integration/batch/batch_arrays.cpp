// Job arrays. An array is one record, however many tasks it has. The scheduler is offered the
// numbers of the next few, and a task gets a record of its own when it starts or is singled out.
#include "common/model/text.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

// Enough to tell the scheduler which images are wanted. When all have started, it is asked again.
constexpr std::size_t most_offered = 64;
constexpr std::uint32_t most_singled_out = 10'000;

IndexSet without(IndexSet pending, const IndexSet& indices) {
  pending.erase(indices);
  check_compact(pending);
  return pending;
}

}  // namespace

const ArrayState* Batch::tasks_of(JobNumber job) const {
  const auto found = arrays_.find(array_of(job));
  return found == arrays_.end() ? nullptr : &found->second;
}

bool Batch::is_pending(JobNumber job) const {
  const ArrayState* tasks = is_task(job) ? tasks_of(job) : nullptr;
  return tasks != nullptr && tasks->pending.contains(index_of_task(job));
}

Job Batch::pending_task(JobNumber number) const {
  std::optional<Job>& model = arrays_.at(array_of(number)).model;
  if (!model) {
    pb::JobRecord& record = model.emplace(jobs_.at(array_of(number))).record;
    record.clear_array();
    record.clear_dependencies();
    record.clear_awaited_jobs();
    record.clear_comment();
  }
  Job task = *model;
  task.record.set_number(number);
  task.record.set_name(name_of_task(task.record.name(), number));
  return task;
}

Job& Batch::own_record_for(JobNumber number) {
  if (!is_pending(number)) return jobs_.at(number);
  IndexSet left = arrays_.at(array_of(number)).pending;
  left.erase(index_of_task(number));
  set_pending(jobs_.at(array_of(number)), std::move(left));
  return add_task(number);
}

Job& Batch::add_task(JobNumber number) {
  Job& task = add_job(pending_task(number).record);
  announce(JobEvent::Kind::queued, task);
  unsaved_jobs_.insert(number);
  track_task(task);
  index_in_cluster(task);
  return task;
}

void Batch::set_pending(Job& array, IndexSet pending) {
  unfinished_.remove(*array.shape, weight_of(array));
  array.record.mutable_array()->set_pending(pending.text());
  arrays_.at(array.number()).pending = std::move(pending);
  unfinished_.add(*array.shape, weight_of(array));
  unsaved_jobs_.insert(array.number());
}

int Batch::weight_of(const Job& job) const {
  return job.is_array() ? static_cast<int>(arrays_.at(job.number()).pending.size()) : 1;
}

void Batch::track_task(const Job& task) {
  const auto tasks = arrays_.find(array_of(task.number()));
  if (tasks == arrays_.end()) return;
  tasks->second.waiting.erase(task.number());
  tasks->second.placed.erase(task.number());
  tasks->second.ready.erase(task.number());
  if (is_ready(task)) tasks->second.ready.insert(task.number());
  if (task.is_waiting()) tasks->second.waiting.insert(task.number());
  if (task.is_placed()) tasks->second.placed.insert(task.number());
}

std::map<JobNumber, const Job*> Batch::next_tasks(const Job& array) const {
  const ArrayState& tasks = arrays_.at(array.number());
  std::size_t room = most_offered;
  if (const std::size_t limit = array.record.array().limit(); limit > 0)
    room = std::min(room, limit - std::min(limit, tasks.placed.size()));
  std::map<JobNumber, const Job*> next;
  if (array.awaits_others()) return next;
  auto recorded = tasks.ready.begin();
  constexpr std::uint32_t none = largest_index + 1;
  std::uint32_t index = is_ready(array) ? tasks.pending.from(0).value_or(none) : none;
  while (next.size() < room && (index != none || recorded != tasks.ready.end())) {
    if (recorded == tasks.ready.end() || index < index_of_task(*recorded)) {
      next[task_of(array.number(), index)] = &array;
      index = tasks.pending.from(index + 1).value_or(none);
    } else {
      next[*recorded] = &jobs_.at(*recorded);
      ++recorded;
    }
  }
  return next;
}

void Batch::offer_tasks(JobNumber number) {
  if (!arrays_.contains(number)) return;
  const Job& array = jobs_.at(number);
  scheduler::Scheduler& scheduler = scheduler_for(array.record);
  auto& offered = arrays_.at(number).offered;
  const auto next = next_tasks(array);
  std::erase_if(offered, [&](const auto& entry) {
    const auto& [task, offer] = entry;
    const auto kept = next.find(task);
    if (kept != next.end() &&
        offer == ArrayState::Offer{kept->second->record.priority(), kept->second->shape})
      return false;
    scheduler.withdraw(task, offer.priority, *offer.shape);
    return true;
  });
  for (const auto& [task, like] : next) {
    if (offered.try_emplace(task, ArrayState::Offer{like->record.priority(), like->shape}).second)
      scheduler.enqueue(task, like->record.priority(), like->shape,
                        std::max(like->eligible_at(), array.eligible_at()));
  }
}

bool Batch::is_beyond_limit(JobNumber task) const {
  const ArrayState* tasks = tasks_of(task);
  if (tasks == nullptr || tasks->offered.contains(task)) return false;
  const std::size_t limit = jobs_.at(array_of(task)).record.array().limit();
  return limit > 0 && tasks->placed.size() + tasks->offered.size() >= limit;
}

void Batch::on_task_started(const Job& task) {
  Job& array = jobs_.at(array_of(task.number()));
  array.record.mutable_array()->set_started(array.record.array().started() + 1);
  unsaved_jobs_.insert(array.number());
  if (array.record.array().started() == 1) announce(JobEvent::Kind::started, array);
}

void Batch::on_task_ended(const Job& task) {
  Job& array = jobs_.at(array_of(task.number()));
  pb::JobRecord::Array& counts = *array.record.mutable_array();
  task.has_succeeded() ? counts.set_succeeded(counts.succeeded() + 1)
                       : counts.set_failed(counts.failed() + 1);
  settle_array(array);
}

void Batch::settle_array(Job& array) {
  if (array.is_complete()) return;
  const pb::JobRecord::Array& counts = array.record.array();
  if (counts.succeeded() + counts.failed() < counts.size()) return changed(array);
  std::string comment = array.record.deleted() ? array.record.comment() : "";
  if (comment.empty() && counts.failed() > 0)
    comment =
        fmt::format("{} of its {} tasks failed or were deleted", counts.failed(), counts.size());
  complete(array, std::nullopt, comment);
}

// Those that have no record are only counted.
void Batch::remove_tasks(Job& array, const IndexSet& indices, const Deletion& deletion) {
  const std::vector<JobNumber> recorded = unfinished_tasks(array);
  const IndexSet& pending = arrays_.at(array.number()).pending;
  const std::uint32_t before = pending.size();
  IndexSet left = array.record.deleted() ? IndexSet() : without(pending, indices);
  array.record.mutable_array()->set_failed(array.record.array().failed() + before - left.size());
  set_pending(array, std::move(left));
  for (const JobNumber task : recorded) {
    if (indices.contains(index_of_task(task))) remove(jobs_.at(task), deletion);
  }
  for (auto each = dependents_.lower_bound(array.number());
       each != dependents_.end() && array_of(each->first) == array.number(); ++each)
    stir_dependents(each->first);
  settle_array(array);
}

std::vector<JobNumber> Batch::unfinished_tasks(const Job& array) const {
  const ArrayState* tasks = array.is_array() ? tasks_of(array.number()) : nullptr;
  if (tasks == nullptr) return {};
  std::vector<JobNumber> numbers(tasks->waiting.begin(), tasks->waiting.end());
  numbers.insert(numbers.end(), tasks->placed.begin(), tasks->placed.end());
  return numbers;
}

IndexSet Batch::indices_named(const Job& array, std::string_view tasks) {
  if (!array.is_array()) fail(Fault::bad_array, "-t picks tasks, and this job is no array");
  return IndexSet::parse(tasks);
}

std::vector<JobNumber> Batch::single_out(Job& array, std::string_view tasks) {
  const IndexSet indices = indices_named(array, tasks);
  std::vector<JobNumber> numbers;
  for (const std::uint32_t index : indices.all()) {
    const JobNumber task = task_of(array.number(), index);
    if (is_pending(task) || (jobs_.contains(task) && !jobs_.at(task).is_complete()))
      numbers.push_back(task);
  }
  if (numbers.empty())
    fail(Fault::bad_array, "it has no unfinished task among {}", printable(tasks));
  if (numbers.size() > most_singled_out)
    fail(Fault::bad_array, "pick up to {} tasks at a time, or name the whole array",
         most_singled_out);
  set_pending(array, without(arrays_.at(array.number()).pending, indices));
  for (const JobNumber task : numbers) {
    if (!jobs_.contains(task)) add_task(task);
  }
  return numbers;
}

}  // namespace sublet::server
