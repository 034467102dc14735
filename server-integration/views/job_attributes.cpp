#include "server-integration/views/job_attributes.hpp"

#include <algorithm>

#include "common/model/text.hpp"
#include "server-integration/batch/start_order.hpp"
#include "server-integration/views/states.hpp"

namespace sublet::server {
namespace {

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

}  // namespace

bool is_private_to(const Caller& caller, const Job& job, const Settings& settings) {
  return !owns(settings, job.record, caller) && !is_proxy_of(settings, job.record, caller) &&
         !is_manager(settings, caller);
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

}  // namespace sublet::server
