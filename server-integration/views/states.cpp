#include "server-integration/views/states.hpp"

namespace sublet::server {

char shown_state(const Batch& batch, const Job& job) {
  const char state = job.state();
  if (state == 'S' && batch.settings().server.flag("show_preempted_as_running")) return 'R';
  const ArrayState* tasks = job.is_waiting() ? batch.tasks_of(job.number()) : nullptr;
  if (tasks == nullptr) return state;
  if (job.is_array() && job.record.deleted()) return 'E';
  if (job.is_array()) return tasks->placed.empty() ? state : 'R';
  const bool is_kept_back = batch.jobs().at(array_of(job.number())).awaits_others() ||
                            (state == 'Q' && batch.is_beyond_limit(job.number()));
  return is_kept_back ? 'H' : state;
}

StateCounts::StateCounts(const Batch& batch) : by_queue_(batch.census().by_queue()) {
  for (const JobNumber number : batch.finished_jobs()) {
    const Job& job = batch.jobs().at(number);
    if (batch.is_shown(job)) break;
    if (job.counted_in != nullptr) --by_queue_[job.record.queue()]['C'];
  }
  for (const auto& [number, tasks] : batch.arrays()) {
    const Job& array = batch.jobs().at(number);
    for (const JobNumber waiting : tasks.waiting) {
      const Job& task = batch.jobs().at(waiting);
      ++by_queue_[task.record.queue()][shown_state(batch, task)];
    }
    std::uint64_t offered = 0;
    for (const auto& [task, offer] : tasks.offered) offered += batch.is_pending(task) ? 1 : 0;
    Census::Counts& counts = by_queue_[array.record.queue()];
    counts['Q'] += offered;
    counts[array.state() == 'Q' && batch.is_beyond_limit(number) ? 'H' : array.state()] +=
        tasks.pending.size() - offered;
  }
}

Census::Counts StateCounts::of(const std::string& queue) const {
  if (!queue.empty()) return by_queue_.contains(queue) ? by_queue_.at(queue) : Census::Counts();
  Census::Counts sums;
  for (const auto& [name, counts] : by_queue_) {
    for (const auto& [state, count] : counts) sums[state] += count;
  }
  return sums;
}

}  // namespace sublet::server
