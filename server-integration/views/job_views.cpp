#include "server-integration/views/job_views.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "server-integration/views/job_attributes.hpp"
#include "server-integration/views/states.hpp"

namespace sublet::server {
namespace {

// A page takes about a millisecond. In steps of looking at one job:
constexpr std::size_t most_steps = 2000;
constexpr std::size_t steps_for_a_row = 3;
constexpr std::size_t steps_for_all_attributes = 100;
constexpr std::size_t steps_for_a_reason = 100;  // and one for each host, unless there are many
constexpr std::size_t most_past_jobs_read = 250;
constexpr Bytes most_bytes_in_full_page = 256 * kibibyte;

Job as_job(pb::JobRecord record) {
  auto shape = std::make_shared<const scheduler::Shape>(shape_of(record));
  return {std::move(record), std::move(shape)};
}

bool is_remembered(const Batch& batch, const Job& job) {
  return job.is_complete() && !job.record.forgotten() &&
         (batch.is_shown(job) || Time(job.record.completed_at()) >= batch.history_since());
}

Job find_finished(const Batch& batch, const std::string& id, const HistoryReader& read_history) {
  const auto reference = parse_job_reference(id);
  if (!reference ||
      (!reference->server.empty() && !same_host(reference->server, batch.settings().name)))
    fail(Fault::unknown_job, "{}", printable(id));
  std::optional<Job> job;
  if (const auto found = batch.jobs().find(reference->number); found != batch.jobs().end()) {
    job = found->second;
  } else if (auto past = read_history(reference->number, 1);
             !past.empty() && past[0].number() == reference->number) {
    job = as_job(std::move(past[0]));
  }
  if (job && is_remembered(batch, *job)) return std::move(*job);
  return batch.find_job(id);
}

class PageWriter {
 public:
  PageWriter(const Batch& batch, const pb::ListJobs& request, const Caller& caller,
             const ContentsReader& read)
      : batch_(batch),
        request_(request),
        caller_(caller),
        read_(read),
        comments_(batch),
        sees_all_(caller.inside == 0 && sees_all_jobs(batch.settings(), caller)) {}

  // From `first` on and before `end`, which is 0 for none.
  void add_all(JobNumber first, JobNumber end) {
    recorded_ = batch_.jobs().lower_bound(first);
    for (JobNumber number = next_from(first); number != 0 && (end == 0 || InLine()(number, end));
         number = next_from(after(number))) {
      if (!has_room_for_a_step()) return page_.set_cursor(number);
      batch_.is_pending(number) ? consider(batch_.pending_task(number))
                                : consider(recorded_->second);
    }
  }

  void add(const Job& job) {
    std::optional<JobContents> contents =
        request_.full() ? contents_of(read_, job.record) : std::nullopt;
    steps_ += request_.full() ? steps_for_all_attributes : steps_for_a_row;
    if (request_.full() && !contents) return;
    pb::JobSummary& summary = *page_.add_jobs();
    summary.set_id(batch_.settings().job_id(job.record));
    summary.set_name(job.record.name());
    summary.set_user(job.record.user());
    summary.set_queue(job.record.queue());
    summary.set_state(std::string{shown_state(batch_, job)});
    summary.set_was_deleted(job.record.deleted());
    summary.set_is_en_route(!job.record.bound_for().empty());
    const auto cpu_ms = job.usage().cpu_ms();
    if (shows_run(job) && (cpu_ms > 0 || job.is_complete())) summary.set_cpu_time_s(cpu_ms / 1000);
    if (request_.wide()) add_wide(*summary.mutable_wide(), batch_, job, comments_);
    if (!request_.full()) return;
    add_attributes(AttributeList(*summary.mutable_attributes()), batch_, job, std::move(*contents),
                   is_private_to(caller_, job, batch_.settings()), comments_);
    size_ += summary.ByteSizeLong();
  }

  // The history and the finished jobs in memory, merged.
  void add_finished(JobNumber first, JobNumber end, const HistoryReader& read_history) {
    std::vector<pb::JobRecord> past = read_history(first, most_past_jobs_read);
    const auto is_before = [](JobNumber number, JobNumber limit) {
      return limit == 0 || InLine()(number, limit);
    };
    if (past.size() == most_past_jobs_read && is_before(past.back().number(), end)) {
      end = past.back().number();
      page_.set_cursor(end);
    }
    auto older = past.begin();
    auto newer = batch_.jobs().lower_bound(first);
    while (older != past.end() || newer != batch_.jobs().end()) {
      const bool is_older = newer == batch_.jobs().end() ||
                            (older != past.end() && InLine()(older->number(), newer->first));
      const JobNumber number = is_older ? older->number() : newer->first;
      if (!is_before(number, end)) return;
      if (!has_room_for_a_step()) return page_.set_cursor(number);
      is_older ? consider_finished(as_job(std::move(*older++)))
               : consider_finished((newer++)->second);
    }
  }

  pb::JobPage finish() { return std::move(page_); }

 private:
  bool has_room_for_a_step() {
    const scheduler::ClusterView& cluster = batch_.cluster();
    const std::size_t each = steps_for_a_reason + (cluster.is_large() ? 0 : cluster.hosts.size());
    return ++steps_ + (each * comments_.reasons()) <= most_steps &&
           size_ <= most_bytes_in_full_page &&
           (request_.most() == 0 || std::cmp_less(page_.jobs_size(), request_.most()));
  }

  JobNumber after(JobNumber number) const {
    return request_.tasks() ? number + (JobNumber{1} << index_shift) : number + 1;
  }

  // The first job or task that is not before this number; 0 if there is none.
  JobNumber next_from(JobNumber number) {
    const auto is_behind = [&] {
      return recorded_ != batch_.jobs().end() && InLine()(recorded_->first, number);
    };
    if (is_behind()) ++recorded_;
    if (is_behind()) recorded_ = batch_.jobs().lower_bound(number);
    const JobNumber next = recorded_ == batch_.jobs().end() ? 0 : recorded_->first;
    const ArrayState* tasks = is_task(number) ? batch_.tasks_of(number) : nullptr;
    if (tasks == nullptr || !is_wanted(batch_.jobs().at(array_of(number)))) return next;
    const auto index = tasks->pending.from(index_of_task(number));
    const JobNumber pending = index ? task_of(array_of(number), *index) : 0;
    return pending != 0 && (next == 0 || InLine()(pending, next)) ? pending : next;
  }

  void consider_finished(const Job& job) {
    const bool is_listed = request_.tasks() ? !job.is_array() : !is_task(job.number());
    if (is_listed && is_remembered(batch_, job) && is_asked_for(job)) add(job);
  }

  bool is_wanted(const Job& job) const { return batch_.is_shown(job) && is_asked_for(job); }

  bool is_asked_for(const Job& job) const {
    return (sees_all_ || sees(batch_.settings(), job.record, caller_)) &&
           (request_.queue().empty() || request_.queue() == job.record.queue()) &&
           (request_.states().empty() ||
            request_.states().find(shown_state(batch_, job)) != std::string::npos) &&
           (request_.users().empty() ||
            std::ranges::count(request_.users(), job.record.user()) > 0);
  }

  void consider(const Job& job) {
    if (is_wanted(job) && !(request_.tasks() && job.is_array())) add(job);
  }

  const Batch& batch_;
  const pb::ListJobs& request_;
  const Caller& caller_;
  const ContentsReader& read_;
  Comments comments_;
  bool sees_all_;
  pb::JobPage page_;
  Jobs::const_iterator recorded_;  // the first that next_from() has not passed
  std::size_t steps_ = 0;
  Bytes size_ = 0;
};

}  // namespace

pb::JobPage list_history(const Batch& batch, const pb::ListJobs& request, const Caller& caller,
                         const ContentsReader& read, const HistoryReader& read_history) {
  PageWriter page(batch, request, caller, read);
  if (request.job().empty()) {
    page.add_finished(request.cursor(), 0, read_history);
    return page.finish();
  }
  const Job job = find_finished(batch, request.job(), read_history);
  if (!sees(batch.settings(), job.record, caller))
    fail(Fault::unauthorized, "it is another user's job");
  if (job.is_array() && request.tasks()) {
    page.add_finished(array_of(request.cursor()) == job.number() ? request.cursor() : job.number(),
                      job.number() + 1, read_history);
  } else {
    page.add(job);
  }
  return page.finish();
}

pb::JobPage list_jobs(const Batch& batch, const pb::ListJobs& request, const Caller& caller,
                      const ContentsReader& read) {
  PageWriter page(batch, request, caller, read);
  if (request.job().empty()) {
    if (!request.queue().empty()) batch.settings().queue(request.queue());
    page.add_all(request.tasks() ? request.cursor() : array_of(request.cursor()), 0);
    return page.finish();
  }
  const Job job = batch.find_job(request.job());
  if (!sees(batch.settings(), job.record, caller))
    fail(Fault::unauthorized, "it is another user's job");
  if (job.is_array() && request.tasks()) {
    page.add_all(array_of(request.cursor()) == job.number() ? request.cursor() : job.number(),
                 job.number() + 1);
  } else {
    page.add(job);
  }
  return page.finish();
}

}  // namespace sublet::server
