#include "server-integration/views/job_views.hpp"

#include <algorithm>
#include <array>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "server-integration/batch/start_order.hpp"
#include "server-integration/views/attribute_list.hpp"
#include "server-integration/views/comments.hpp"

namespace sublet::server {
namespace {

constexpr std::size_t most_jobs_scanned = 2000;
constexpr Bytes most_bytes_in_full_page = 256 * kibibyte;

bool is_private_to(const Caller& caller, const Job& job, const Settings& settings) {
  return !owns(settings, job.record, caller) && !is_manager(settings, caller);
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
  std::vector<std::string> hosts;
  std::vector<std::string> slots;
  std::vector<std::string> gpus;
  for (const Part& part : job.parts()) {
    if (part.is_retired()) continue;
    const auto cpus = wire::cpus_of(part.report());
    hosts.push_back(
        fmt::format("{}/{}", part.exec_host(), cpus.empty() ? "0" : format_cpu_list(cpus)));
    slots.push_back(part.node());
    for (const unsigned card : part.report().cards())
      gpus.push_back(fmt::format("{}-gpu/{}", part.exec_host(), card));
  }
  list.add("exec_host", join(hosts, "+"));
  list.add("exec_gpus", join(gpus, "+"));
  list.add("exec_slots", join(slots, "+"));
  const pb::ImageVersion& image = job.first_part().image();
  if (!image.name().empty())
    list.add("exec_image", fmt::format("{}@{}", image.name(), short_digest(image.digest())));
}

void add_request(AttributeList& list, const Job& job, const pb::JobOptions& options,
                 const Settings& settings) {
  constexpr std::array joins{"n", "oe", "eo"};
  const pb::JobRecord& record = job.record;
  const std::string& submit_host = submit_host_of(job, settings);
  list.add("Account_Name", options.account());
  list.add("Checkpoint", "u");
  list.add_time("ctime", record.created_at());
  list.add("Error_Path", fmt::format("{}:{}", submit_host, options.error_path()));
  if (shows_run(job)) add_places(list, job);
  list.add("Hold_Types", record.holds().empty() ? "n" : record.holds());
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
  resources["nodect"] =
      std::to_string(shows_run(job) ? job.parts().size() : *requested_amount(resources, "nodect"));
  for (const auto& [name, value] : resources) list.add("Resource_List." + name, value);
  if (shows_run(job)) list.add_count("session_id", job.first_part().report().session());
  list.add("Shell_Path_List", options.shell());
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
  list.add("job_state", std::string{job.state()});
  list.add("queue", record.queue());
  list.add("server", settings.name);
  add_request(list, job, options, settings);
  add_private("Variable_List", variable_list(job, settings, std::move(contents.environment)));
  list.add("euser", record.user());
  list.add("egroup", contents.details.group());
  list.add("queue_type", "E");
  list.add("comment", comments.on(job));
  list.add("wait_flag", record.flag());
  if (const auto start = comments.expected_start(job))
    list.add_time("estimated.start_time", start->count());
  if (job.state() != 'H') list.add_time("etime", job.eligible_at().count());
  if (record.has_exit_status()) list.add("exit_status", std::to_string(record.exit_status()));
  add_private("submit_args", options.submit_args());
  add_history(list, batch, job, options);
  if (options.has_umask()) list.add("umask", std::to_string(options.umask()));
  if (options.has_kill_delay_s()) list.add("kill_delay", std::to_string(options.kill_delay_s()));
  if (options.exclusive()) list.add_flag("node_exclusive", true);
  if (record.may_be_ended()) list.add("on_preempt", "end");
  if (record.never_preempted()) list.add("on_preempt", "never");
  list.add("x", options.extension());
  list.add_count("job_radix", options.radix());
  list.add_time("Execution_Time", record.booked_for());
  list.add("principal", record.principal());
  list.add("submit_host", submit_host_of(job, settings));
  list.add("init_work_dir", options.submit_directory());
  add_private("job_arguments", options.arguments());
}

// Returns roughly how many bytes a full listing has grown by.
Bytes add_job(pb::JobPage& page, const Batch& batch, const Job& job, bool full,
              const Caller& caller, const ContentsReader& read, Comments& comments) {
  std::optional<JobContents> contents = full ? read(job.number()) : std::nullopt;
  if (full && !contents) return 0;
  pb::JobSummary& summary = *page.add_jobs();
  summary.set_id(batch.settings().job_id(job.number()));
  summary.set_name(job.record.name());
  summary.set_user(job.record.user());
  summary.set_queue(job.record.queue());
  summary.set_state(std::string{job.state()});
  const auto cpu_ms = job.usage().cpu_ms();
  if (shows_run(job) && (cpu_ms > 0 || job.is_complete())) summary.set_cpu_time_s(cpu_ms / 1000);
  if (!full) return 0;
  add_attributes(AttributeList(*summary.mutable_attributes()), batch, job, std::move(*contents),
                 is_private_to(caller, job, batch.settings()), comments);
  return summary.ByteSizeLong();
}

}  // namespace

pb::JobPage list_jobs(const Batch& batch, const pb::ListJobs& request, const Caller& caller,
                      const ContentsReader& read) {
  const Settings& settings = batch.settings();
  const bool sees_all = caller.inside == 0 && sees_all_jobs(settings, caller);
  pb::JobPage page;
  Comments comments(batch);
  if (!request.job().empty()) {
    const Job& job = batch.find_job(request.job());
    if (!sees(settings, job.record, caller)) fail(Fault::unauthorized, "it is another user's job");
    add_job(page, batch, job, request.full(), caller, read, comments);
    return page;
  }

  if (!request.queue().empty()) settings.queue(request.queue());
  Bytes size = 0;
  auto next = batch.jobs().lower_bound(request.cursor());
  for (std::size_t scanned = 0; next != batch.jobs().end(); ++next, ++scanned) {
    const Job& job = next->second;
    if (scanned == most_jobs_scanned || size > most_bytes_in_full_page) {
      page.set_cursor(job.number());
      break;
    }
    if (!batch.is_shown(job) || (!sees_all && !sees(settings, job.record, caller))) continue;
    if (request.queue().empty() || request.queue() == job.record.queue()) {
      size += add_job(page, batch, job, request.full(), caller, read, comments);
    }
  }
  return page;
}

}  // namespace sublet::server
