// qalter and qmove. The new options are checked as a submission's are.
#include "common/model/text.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

using Options = pb::JobOptions;

struct Alterable {
  std::string_view attribute;
  void (*copy)(Options& to, const Options& from);
  bool while_running = false;
  bool is_policy = false;  // which a site's submit hook may have an opinion on
};

void copy_resources(Options& to, const Options& from) {
  ResourceList resources = resources_of(to);
  replace_resources(resources, resources_of(from));
  set_resources(to, resources);
}

constexpr auto alterables = std::to_array<Alterable>({
    {"Job_Name", [](Options& to, const Options& from) { to.set_name(from.name()); }, true},
    {"Mail_Points",
     [](Options& to, const Options& from) { to.set_mail_points(from.mail_points()); }, true},
    {"Mail_Users", [](Options& to, const Options& from) { to.set_mail_users(from.mail_users()); },
     true},
    {"Account_Name", [](Options& to, const Options& from) { to.set_account(from.account()); }, true,
     true},
    {"Priority", [](Options& to, const Options& from) { to.set_priority(from.priority()); }, true,
     true},
    {"Resource_List", copy_resources, true, true},
    {"Rerunable",
     [](Options& to, const Options& from) { to.set_not_rerunnable(from.not_rerunnable()); }, false,
     true},
    {"Execution_Time",
     [](Options& to, const Options& from) { to.set_not_before(from.not_before()); }},
    {"Output_Path",
     [](Options& to, const Options& from) { to.set_output_path(from.output_path()); }},
    {"Error_Path", [](Options& to, const Options& from) { to.set_error_path(from.error_path()); }},
    {"Join_Path", [](Options& to, const Options& from) { to.set_join(from.join()); }},
    {"Keep_Files", [](Options& to, const Options& from) { to.set_keep_files(from.keep_files()); }},
    {"Shell_Path_List", [](Options& to, const Options& from) { to.set_shell(from.shell()); }},
    {"job_arguments", [](Options& to, const Options& from) { to.set_arguments(from.arguments()); }},
    {"User_List", [](Options& to, const Options& from) { to.set_user_list(from.user_list()); }},
    {"stagein", [](Options& to, const Options& from) { to.set_stage_in(from.stage_in()); }},
    {"stageout", [](Options& to, const Options& from) { to.set_stage_out(from.stage_out()); }},
    {"umask", [](Options& to, const Options& from) { to.set_umask(from.umask()); }},
    {"x", [](Options& to, const Options& from) { to.set_extension(from.extension()); }},
    {"depend", [](Options& to, const Options& from) { to.set_depend(from.depend()); }},
    {"job_array_request", [](Options& /*to*/, const Options& /*from*/) {}},
});

bool names(const pb::ChangeJob& request, std::string_view attribute) {
  return std::ranges::count(request.attributes(), attribute) > 0;
}

// Of a job that runs, only the walltime can change, and only an operator can raise it.
void check_resources(const Job& job, const Options& changes, bool is_operators) {
  for (const auto& [name, value] : resources_of(changes)) {
    if (name == "cluster" || name == "net")
      fail(Fault::bad_value, "Resource_List.{}: it cannot be changed", name);
    if (!job.is_placed()) continue;
    if (name != "walltime") fail(Fault::job_is_running, "Resource_List.{}", printable(name));
    if (std::ranges::any_of(job.parts(), &Part::is_abroad))
      fail(Fault::job_is_running, "Resource_List.walltime: another site has granted it as it is");
    const std::uint64_t before = job.record.walltime_s();
    if (!is_operators && before != 0 && amount_of(canonical_resource(name, value)) > before)
      fail(Fault::unauthorized, "only an operator or a manager may give a running job more time");
  }
}

void apply(Options& options, const Job& job, const pb::ChangeJob& request, const Settings& settings,
           bool is_operators) {
  for (const std::string& attribute : request.attributes()) {
    const auto* const found = std::ranges::find(alterables, attribute, &Alterable::attribute);
    if (found == alterables.end())
      fail(Fault::read_only_attribute, "{} cannot be changed", printable(attribute));
    if (job.is_placed() && !found->while_running) fail(Fault::job_is_running, "{}", attribute);
    if (found->is_policy && !is_operators && !settings.server.text("submit_hook").empty()) {
      fail(Fault::unauthorized,
           "the site's submit hook has judged this job's {}; submit it anew, or ask an operator",
           attribute);
    }
    found->copy(options, request.options());
  }
  check_resources(job, request.options(), is_operators);
}

// These decide what runs, or which files are written, under the job's account.
void check_impersonation(const Job& job, const pb::ChangeJob& request, const Settings& settings,
                         const Caller& caller) {
  for (const char* attribute : {"Output_Path", "Error_Path", "Keep_Files", "Shell_Path_List",
                                "job_arguments", "stagein", "stageout", "umask"}) {
    if (names(request, attribute) && !acts_as_user_of(settings, job.record, caller))
      fail(Fault::unauthorized, "only the job's own user or root may change its {}", attribute);
  }
  // Scripts and staging make paths of $PBS_JOBNAME, and anybody can be a cluster's owner.
  if (names(request, "Job_Name") && !acts_as_user_of(settings, job.record, caller) &&
      !is_operator(settings, caller))
    fail(Fault::unauthorized, "only the job's own user or an operator may change its Job_Name");
}

void take_over(pb::JobRecord& record, const Submission& revised) {
  const pb::JobRecord& fresh = revised.record;
  *record.mutable_altered() = revised.contents.details;
  record.set_name(is_task(record.number()) ? name_of_task(fresh.name(), record.number())
                                           : fresh.name());
  record.set_priority(fresh.priority());
  record.set_mail_points(fresh.mail_points());
  record.set_walltime_s(fresh.walltime_s());
  if (record.stage() == pb::JobRecord::PLACED) return;
  record.set_rerunnable(fresh.rerunnable());
  record.set_not_before(fresh.not_before());
  record.set_cpu_time_limit_s(fresh.cpu_time_limit_s());
  record.set_image(fresh.image());
  record.set_tenant(fresh.tenant());
  record.set_reach(fresh.reach());
  *record.mutable_needs() = fresh.needs();
  *record.mutable_licences() = fresh.licences();
}

pb::JobDetails details_of(const Job& job, const ContentsReader& read) {
  if (job.holds_nodes()) fail(Fault::bad_state, "a cluster is changed with `sublet cluster`");
  auto contents = contents_as_given(read, job.record);
  if (!contents) fail(Fault::bad_state, "the job is not stored yet");
  return std::move(contents->details);
}

}  // namespace

std::vector<Job*> Batch::with_waiting_tasks(Job& job) {
  std::vector<Job*> jobs{&job};
  for (const JobNumber number : unfinished_tasks(job)) {
    if (jobs_.at(number).is_waiting()) jobs.push_back(&jobs_.at(number));
  }
  return jobs;
}

std::vector<std::string> Batch::alter(const pb::ChangeJob& request, const Caller& caller,
                                      const ContentsReader& read) {
  Job& job = own_unfinished_job(request.job(), caller);
  const bool is_operators = is_operator(settings_, caller);
  if (job.state() == 'E') fail(Fault::bad_state, "the job is ending");
  check_impersonation(job, request, settings_, caller);
  if (job.is_placed() && names(request, "Resource_List")) require_upgraded_hosts(job);
  const bool asks_anew = names(request, "Resource_List") || names(request, "Rerunable");

  std::vector<std::pair<Job*, Submission>> revisions;
  for (Job* each : with_waiting_tasks(job)) {
    pb::JobDetails details = details_of(*each, read);
    apply(*details.mutable_options(), *each, request, settings_, is_operators);
    if (!each->record.bound_for().empty())
      details.mutable_options()->set_queue(each->record.bound_for());
    revisions.emplace_back(
        each,
        reconsider(each->record, details, caller, settings_, scheduler_for(each->record).cluster(),
                   {.heeds_limits = asks_anew && !is_operators && !each->is_members(),
                    .must_fit = asks_anew && each->is_waiting(),
                    .changes_account = names(request, "Account_Name")}));
  }
  std::optional<Links> links;
  if (names(request, "depend")) {
    if (is_task(job.number()) || job.record.array().started() > 0)
      fail(Fault::bad_dependency,
           "an array waits as a whole, and only before any task has started");
    links = plan_links(job.record, request.options().depend(), caller);
  }
  if (names(request, "job_array_request")) {
    const ArrayRequest wish = parse_array_request(request.options().array());
    if (!job.is_array() || !wish.indices.empty() || !wish.limit)
      fail(Fault::bad_array, "only an array's limit can be changed, as in: qalter -t %10 '12[]'");
    job.record.mutable_array()->set_limit(allowed_limit(wish.limit, settings_));
  }

  if (links) link(job, *links);
  for (const auto& [each, revised] : revisions)
    reshape(*each, [&revised = revised](pb::JobRecord& record) { take_over(record, revised); });
  if (job.is_placed() && names(request, "Resource_List")) {
    job.record.mutable_attempt()->mutable_revision()->set_walltime_s(job.record.walltime_s());
    send_revision(job);
  }
  note(job, fmt::format(
                "altered by {}: {}", caller.describe(),
                join(std::vector(request.attributes().begin(), request.attributes().end()), ", ")));
  return asks_anew ? revisions[0].second.warnings : std::vector<std::string>();
}

void Batch::move(std::string_view job_id, const std::string& queue, const Caller& caller,
                 const ContentsReader& read) {
  Job& job = own_unfinished_job(job_id, caller);
  const bool is_operators = is_operator(settings_, caller);
  if (!job.is_waiting()) fail(Fault::bad_state, "the job has started");
  if (is_task(job.number())) fail(Fault::bad_state, "an array moves as a whole");
  if (!is_operators && job.record.uid() != caller.uid)
    fail(Fault::unauthorized, "only the job's own user or an operator may move it");
  if (job.is_members()) fail(Fault::bad_state, "a cluster's jobs stay in its queue");
  if (!is_operators && !settings_.server.text("submit_hook").empty())
    fail(Fault::unauthorized,
         "the site's submit hook has judged this job's queue; submit it anew, or ask an operator");

  std::vector<std::pair<Job*, Submission>> revisions;
  for (Job* each : with_waiting_tasks(job)) {
    pb::JobDetails details = details_of(*each, read);
    details.mutable_options()->set_queue(queue);
    enter_queue(*details.mutable_options(), caller, settings_,
                is_operators ? Arrival::by_operator : Arrival::direct);
    if (is_routing(settings_.queue(details.options().queue())))
      fail(Fault::bad_value, "queue: {} routes only new jobs; name one of its destinations",
           details.options().queue());
    revisions.emplace_back(
        each,
        reconsider(each->record, details, caller, settings_, cluster(),
                   {.takes_defaults = true, .heeds_limits = !is_operators, .must_fit = true}));
  }
  const std::string destination = revisions[0].second.record.queue();
  if (destination == job.record.queue()) return;
  if (!is_operators)
    check_room(destination, *job.shape, weight_of(job) + static_cast<int>(revisions.size()) - 1,
               unfinished_);

  if (!job.record.bound_for().empty())
    en_route_[{job.record.queue(), job.record.bound_for(), job.record.user()}].erase(job.number());
  for (const auto& [each, revised] : revisions) {
    reshape(*each, [&, &revised = revised](pb::JobRecord& record) {
      take_over(record, revised);
      record.set_queue(destination);
      record.clear_bound_for();
    });
    announce(JobEvent::Kind::queued, *each);
  }
  note(job, fmt::format("moved to {} by {}", destination, caller.describe()));
}

// The hosts hear of it again whenever they connect.
void Batch::send_revision(const Job& job, const std::string& only_host) {
  if (!job.record.attempt().has_revision()) return;
  for (int index = 0; index < job.parts().size(); ++index) {
    const Part& part = job.parts()[index];
    if (has_ended(part) || (!only_host.empty() && part.host() != only_host)) continue;
    pb::ToHost::Revision& revision = *order(part.host()).mutable_revision() =
        job.record.attempt().revision();
    *revision.mutable_run() = wire::to_message(job.run(index));
    if (index > 0) revision.clear_walltime_s();
  }
}

}  // namespace sublet::server
