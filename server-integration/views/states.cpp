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

std::map<char, std::uint64_t> count_states(const Batch& batch, std::string_view queue) {
  std::map<char, std::uint64_t> counts;
  for (const auto& [number, job] : batch.jobs()) {
    if (!batch.is_shown(job) || (!queue.empty() && job.record.queue() != queue)) continue;
    if (!job.is_array()) {
      ++counts[shown_state(batch, job)];
    } else if (const ArrayState* tasks = batch.tasks_of(number)) {
      std::uint64_t offered = 0;
      for (const auto& [task, offer] : tasks->offered) offered += batch.is_pending(task) ? 1 : 0;
      counts['Q'] += offered;
      counts[job.state() == 'Q' && batch.is_beyond_limit(number) ? 'H' : job.state()] +=
          tasks->pending.size() - offered;
    }
  }
  return counts;
}

}  // namespace sublet::server
