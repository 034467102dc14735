#include "server-integration/views/job_views.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "server-integration/batch/start_order.hpp"
#include "server-integration/views/attribute_list.hpp"
#include "server-integration/views/comments.hpp"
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

bool is_private_to(const Caller& caller, const Job& job, const Settings& settings) {
  return !owns(settings, job.record, caller) && !is_proxy_of(settings, job.record, caller) &&
         !is_manager(settings, caller);
}

// Whether the latest attempt is worth showing: one that was requeued is not.
bool shows_run(const Job& job) { return job.is_placed() || job.record.has_exit_status(); }

Seconds walltime_of(const Job& job, Time now) { return whole_seconds(job.progress(now)); }

Seconds stopped_time_of(const Job& job, Time now) {
  const Part& first = job.first_part();
  const bool stands = job.is_placed() && first.report().phase() == pb::RunReport::STOPPED;
  const Time since_report = stands ? std::max(now - Time(first.reported_at()), Time()) : Time();
  return whole_seconds(Milliseconds(first.report().stopped_ms()) + since_report);
}

std::string variable_list(const Job& job, const Settings& settings, pb::Environment environment) {
  add_submission_variables(environment, job, settings);
  std::vector<std::string> pairs;
  for (const pb::Variable& variable : environment.variables()) {
    std::string& pair = pairs.emplace_back(variable.name() + "=");
    for (const char c : variable.value())
      pair += c == ',' || c == '\\' ? std::string{'\\', c} : std::string{c};
  }
  return join(pairs, ",");
}

void add_usage(AttributeList& list, const Job& job, Time now) {
  const pb::Usage usage = job.usage();
  list.add("resources_used.cput", format_duration(whole_seconds(Milliseconds(usage.cpu_ms()))));
  list.add("resources_used.walltime", format_duration(walltime_of(job, now)));
  list.add("resources_used.mem", fmt::format("{}kb", usage.peak_memory() / kibibyte));
  list.add("resources_used.vmem", fmt::format("{}kb", usage.peak_virtual() / kibibyte));
}

void add_places(AttributeList& list, const Job& job) {
  std::vector<std::string> slots;
  std::vector<std::string> gpus;
  std::set<std::string> sites;
  for (const Part& part : job.parts()) {
    if (part.is_retired()) continue;
    slots.push_back(part.node());
    if (part.is_abroad()) sites.insert(site_of_host(part.host()));
    for (const unsigned card : part.report().cards())
      gpus.push_back(fmt::format("{}-gpu/{}", part.exec_host(), card));
  }
  list.add("exec_host", exec_host_of(job));
  list.add("exec_gpus", join(gpus, "+"));
  list.add("exec_slots", join(slots, "+"));
  list.add("exec_sites", join(std::vector(sites.begin(), sites.end()), "+"));
  const pb::ImageVersion& image = job.first_part().image();
  if (!image.name().empty())
    list.add("exec_image", fmt::format("{}@{}", image.name(), short_digest(image.digest())));
}

void add_request(AttributeList& list, const Job& job, const pb::JobOptions& options,
                 const Batch& batch) {
  const Settings& settings = batch.settings();
  constexpr std::array joins{"n", "oe", "eo"};
  const pb::JobRecord& record = job.record;
  const std::string& submit_host = submit_host_of(job, settings);
  list.add("Account_Name", options.account());
  list.add("Checkpoint", "u");
  list.add_time("ctime", record.created_at());
  std::vector<std::string> links = batch.describe_dependencies(job);
  for (std::string& link : batch.describe_dependents(job)) links.push_back(std::move(link));
  list.add("depend", join(links, ","));
  list.add("Error_Path", fmt::format("{}:{}", submit_host, options.error_path()));
  if (shows_run(job)) add_places(list, job);
  const std::string holds =
      record.holds() + (job.awaits_others() && !record.holds().ends_with('s') ? "s" : "");
  list.add("Hold_Types", holds.empty() ? "n" : holds);
  if (record.is_interactive()) list.add_flag("interactive", true);
  list.add("Join_Path", pb::JobOptions::Join_IsValid(options.join()) ? joins[options.join()] : "n");
  list.add("Keep_Files", options.keep_files().empty() ? "n" : options.keep_files());
  list.add("Mail_Points", options.mail_points().empty() ? "a" : options.mail_points());
  list.add("Mail_Users", options.mail_users());
  list.add_time("mtime", record.modified_at());
  list.add("Output_Path", fmt::format("{}:{}", submit_host, options.output_path()));
  list.add("Priority", std::to_string(record.priority()));
  list.add_time("qtime", record.created_at());
  list.add_flag("Rerunable", record.rerunnable());
  ResourceList resources = resources_of(options);
  const bool shows_nodes = shows_run(job) && !job.first_part().is_abroad();
  resources["nodect"] =
      std::to_string(shows_nodes ? job.parts().size() : *requested_amount(resources, "nodect"));
  for (const auto& [name, value] : resources) list.add("Resource_List." + name, value);
  if (shows_run(job)) list.add_count("session_id", job.first_part().report().session());
  list.add("Shell_Path_List", options.shell());
  list.add("stagein", options.stage_in());
  list.add("stageout", options.stage_out());
  list.add("User_List", options.user_list());
  list.add("group_list", options.group_list());
}

void add_array(AttributeList& list, const Job& job) {
  if (is_task(job.number())) list.add("job_array_id", std::to_string(index_of_task(job.number())));
  if (!job.is_array()) return;
  const pb::JobRecord::Array& array = job.record.array();
  list.add("job_array_request",
           array.request() + (array.limit() == 0 ? "" : fmt::format("%{}", array.limit())));
  list.add("array_tasks", fmt::format("Total:{} Started:{} Succeeded:{} Failed:{}", array.size(),
                                      array.started(), array.succeeded(), array.failed()));
}

void add_history(AttributeList& list, const Batch& batch, const Job& job,
                 const pb::JobOptions& options) {
  const pb::JobRecord& record = job.record;
  JobNumber preempted_by = 0;
  std::uint64_t preemptions = 0;
  for (const Part& part : job.parts()) {
    preempted_by = std::max(preempted_by, part.report().preempted_by());
    preemptions += part.report().preemptions();
  }
  if (shows_run(job)) list.add_time("start_time", record.attempt().placed_at());
  if (const auto limit = requested_amount(resources_of(options), "walltime");
      limit && job.is_placed()) {
    list.add("Walltime.Remaining",
             std::to_string((Seconds(*limit) - walltime_of(job, batch.now())).count()));
  }
  list.add_count("start_count", record.start_count());
  list.add_time("comp_time", record.completed_at());
  if (preempted_by != 0) list.add("preempted_by", batch.settings().job_id(preempted_by));
  list.add_count("preempt_count", preemptions);
  if (preemptions > 0)
    list.add("preempted_time", format_duration(stopped_time_of(job, batch.now())));
  unsigned requeue = record.requeues() - record.requeue_reasons_size();
  for (const std::string& reason : record.requeue_reasons())
    list.add(fmt::format("requeue_reason.{}", ++requeue), reason);
}

void add_attributes(AttributeList list, const Batch& batch, const Job& job, JobContents contents,
                    bool is_private, Comments& comments) {
  const Settings& settings = batch.settings();
  const pb::JobRecord& record = job.record;
  const pb::JobOptions& options = contents.details.options();
  // The command line can hold the values of -v, so it is as private as the environment.
  const auto add_private = [&](std::string_view name, std::string_view value) {
    list.add(name, is_private ? "" : value);
  };

  list.add("Job_Name", record.name());
  list.add("Job_Owner", fmt::format("{}@{}", record.user(), submit_host_of(job, settings)));
  if (shows_run(job)) add_usage(list, job, batch.now());
  list.add("job_state", std::string{shown_state(batch, job)});
  list.add("queue", record.queue());
  list.add("server", settings.name);
  add_request(list, job, options, batch);
  add_private("Variable_List", variable_list(job, settings, std::move(contents.environment)));
  list.add("euser", record.user());
  list.add("egroup", contents.details.group());
  list.add("queue_type", record.bound_for().empty() ? "E" : "R");
  list.add("comment", comments.on(job));
  list.add("wait_flag", record.flag());
  if (const auto start = comments.expected_start(job))
    list.add_time("estimated.start_time", start->count());
  if (job.state() != 'H' && job.state() != 'W') list.add_time("etime", job.eligible_at().count());
  if (record.has_exit_status()) list.add("exit_status", std::to_string(record.exit_status()));
  add_private("submit_args", options.submit_args());
  add_array(list, job);
  add_history(list, batch, job, options);
  if (options.has_umask()) list.add("umask", std::to_string(options.umask()));
  if (options.has_kill_delay_s()) list.add("kill_delay", std::to_string(options.kill_delay_s()));
  if (options.exclusive()) list.add_flag("node_exclusive", true);
  if (record.may_be_ended()) list.add("on_preempt", "end");
  if (record.never_preempted()) list.add("on_preempt", "never");
  if (options.reach() != pb::JobOptions::ANY_SITE)
    list.add("site", options.reach() == pb::JobOptions::HOME ? "home" : "span");
  list.add("home_site", record.visit().site());
  list.add("home_job_id", record.visit().job_id());
  list.add("x", options.extension());
  list.add_count("job_radix", options.radix());
  list.add_time("Execution_Time", std::max(record.booked_for(), record.not_before()));
  list.add("proxy_user", record.proxy());
  list.add("principal", record.principal());
  list.add("submit_host", submit_host_of(job, settings));
  list.add("init_work_dir", options.submit_directory());
  add_private("job_arguments", options.arguments());
}

void add_wide(pb::JobSummary::Wide& wide, const Batch& batch, const Job& job, Comments& comments) {
  const pb::JobRecord& record = job.record;
  Bytes memory = 0;
  for (const NodeRequest& part : job.shape->parts) {
    wide.set_nodes(wide.nodes() + part.nodes);
    memory += part.nodes * part.demand.memory;
  }
  wide.set_cpus(scheduler::amounts_of(*job.shape).cpus);
  // Sharing it out among the nodes has lost a few bytes.
  wide.set_memory((memory + mebibyte - 1) / mebibyte * mebibyte);
  const bool counts_cpu_time = record.cpu_time_limit_s() > 0;
  wide.set_time_limit_s(counts_cpu_time ? record.cpu_time_limit_s() : record.walltime_s());
  wide.set_comment(comments.on(job));
  if (!shows_run(job)) return;
  if (!job.first_part().is_abroad()) wide.set_nodes(job.parts().size());
  wide.set_session(job.first_part().report().session());
  wide.set_exec_host(exec_host_of(job));
  if (job.is_placed())
    wide.set_time_used_s(counts_cpu_time ? job.usage().cpu_ms() / 1000
                                         : walltime_of(job, batch.now()).count());
}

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
