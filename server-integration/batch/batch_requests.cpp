// What users and operators do to a job that exists: qdel, qhold, qrls, qsig, qrun, qrerun, qorder.
#include "common/model/signal.hpp"
#include "common/model/text.hpp"
#include "common/wire/versions.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

constexpr std::size_t longest_remark = 1024;

void require_operator(const Settings& settings, const Caller& caller, std::string_view action) {
  if (!is_operator(settings, caller))
    fail(Fault::unauthorized, "only an operator or a manager may {}", action);
}

void require_running(const Job& job) {
  if (job.is_array()) fail(Fault::bad_state, "name one of the array's tasks");
  if (!job.is_placed() || job.state() == 'E') fail(Fault::bad_state, "the job is not running");
}

Deletion deletion_by(const Caller& caller, const Settings& settings, const pb::ChangeJob& request) {
  if (request.kill_delay_s() > longest_kill_delay_s)
    fail(Fault::bad_value, "kill_delay: it must be at most {} seconds", longest_kill_delay_s);
  if (request.force()) require_operator(settings, caller, "purge a job");
  return {.requestor =
              fmt::format("{}@{}", caller.name, caller.host.empty() ? settings.name : caller.host),
          .comment = fmt::format("Deleted by {}{}{}",
                                 caller.name.empty() ? caller.describe() : caller.name,
                                 request.argument().empty() ? "" : ": ",
                                 printable(request.argument().substr(0, longest_remark))),
          .by = caller.uid,
          .kill_delay_s =
              request.has_kill_delay_s() ? std::optional(request.kill_delay_s()) : std::nullopt,
          .purges = request.force()};
}

}  // namespace

Job& Batch::own_unfinished_job(std::string_view job_id, const Caller& caller) {
  const JobNumber number = find_number(job_id);
  const Job& job = jobs_.at(is_pending(number) ? array_of(number) : number);
  if (!is_operator(settings_, caller)) {
    check_submitter(settings_, caller);
    if (!is_in_charge_of(job, caller))
      fail(Fault::unauthorized, "operation not permitted on another user's job");
  }
  if (job.is_complete()) fail(Fault::bad_state, "invalid state for job - COMPLETE");
  return own_record_for(number);
}

void Batch::remove(std::string_view job_id, const Caller& caller, const pb::ChangeJob& how) {
  const Deletion deletion = deletion_by(caller, settings_, how);
  Job& job = own_unfinished_job(job_id, caller);
  how.tasks().empty() ? remove(job, deletion)
                      : remove_tasks(job, indices_named(job, how.tasks()), deletion);
}

// As in TORQUE, an operator's "all" is everybody's.
void Batch::remove_all(const Caller& caller, const pb::ChangeJob& how) {
  const Deletion deletion = deletion_by(caller, settings_, how);
  if (!how.tasks().empty()) fail(Fault::bad_array, "-t goes with an array's id");
  const bool everybodys = is_operator(settings_, caller);
  if (!everybodys) check_submitter(settings_, caller);
  for (auto& [number, job] : jobs_) {
    if (everybodys || job.record.uid() == caller.uid) remove(job, deletion);
  }
}

void Batch::reject(JobNumber number, const std::string& by, const std::string& comment) {
  if (const auto job = jobs_.find(number); job != jobs_.end())
    remove(job->second, {fmt::format("{}@{}", by, settings_.name), comment});
}

void Batch::take_back(JobNumber number, const std::string& why) {
  const auto found = jobs_.find(number);
  if (found == jobs_.end()) return;
  Job& job = found->second;
  remove(job, {.requestor = "store@" + settings_.name,
               .comment = "Refused: " + why,
               .by = job.record.uid(),
               .purges = true});
  jobs_by_request_.erase({job.record.uid(), job.record.request_id()});
  job.record.clear_request_id();
  job.record.set_forgotten(true);
  unsaved_jobs_.insert(number);
}

void Batch::require_upgraded_hosts(const Job& job) const {
  for (const Part& part : job.parts()) {
    if (!has_ended(part) &&
        wire::protocol_of(hosts_.at(part.host()).description) == wire::base_protocol)
      fail(Fault::bad_state, "the daemon of host {} is too old for that; upgrade it first",
           part.host());
  }
}

void Batch::remove(Job& job, const Deletion& deletion) {
  if (job.is_complete() || (job.record.deleted() && !deletion.purges)) return;
  if (!job.record.deleted()) {
    job.record.set_deleted(true);
    job.record.set_withdrawn(deletion.by == job.record.uid());
    job.record.set_comment(deletion.comment);
    announce(JobEvent::Kind::deleted, job, deletion.requestor);
  }
  if (job.is_array())
    return remove_tasks(job, IndexSet::parse(job.record.array().request()), deletion);
  if (job.is_waiting()) return complete(job, std::nullopt, deletion.comment);
  if (deletion.kill_delay_s) {
    job.record.mutable_attempt()->mutable_revision()->set_kill_delay_s(*deletion.kill_delay_s);
    send_revision(job);
  }
  end_parts(job);
  changed(job);
  // A host that still has the run is told to discard it when it next reports that.
  for (int index = 0; deletion.purges && job.is_placed() && index < job.parts().size(); ++index) {
    if (has_ended(job.part(index))) continue;
    const std::string host = job.part(index).host();
    write_off(job.number(), index, pb::RunReport::LOST, "it was purged");
    publish_load(hosts_.at(host));
  }
}

void Batch::forget(std::string_view job_id, const Caller& caller) {
  require_operator(settings_, caller, "clear finished jobs away");
  const JobNumber named = job_id == "all" ? 0 : find_number(job_id);
  if (named != 0 && (is_pending(named) || !jobs_.at(named).is_complete()))
    fail(Fault::bad_state, "the job has not ended");
  for (const JobNumber number : finished_) {
    if (named != 0 && number != named && array_of(number) != named) continue;
    jobs_.at(number).record.set_forgotten(true);
    unsaved_jobs_.insert(number);
  }
}

void Batch::set_holds(std::string_view job_id, std::string_view holds, bool held,
                      const Caller& caller, std::string_view tasks) {
  if (holds.empty()) holds = "u";
  if (holds.find_first_not_of("uos") != std::string_view::npos)
    fail(Fault::bad_value, "Hold_Types: use the letters u, o and s");
  Job& job = own_unfinished_job(job_id, caller);
  if (holds.find('s') != std::string_view::npos && !is_manager(settings_, caller))
    fail(Fault::unauthorized, "only a manager may set or release the hold s");
  if (holds.find('o') != std::string_view::npos)
    require_operator(settings_, caller, "set or release the hold o");

  std::vector<JobNumber> numbers = tasks.empty() ? unfinished_tasks(job) : single_out(job, tasks);
  if (tasks.empty()) numbers.push_back(job.number());
  for (const JobNumber number : numbers) change_holds(jobs_.at(number), holds, held);
  note(job, fmt::format("{} by {}", held ? "held" : "released", caller.describe()));
}

void Batch::change_holds(Job& job, std::string_view holds, bool held) {
  const bool was_held = job.state() == 'H';
  std::string remaining;
  for (const char hold : std::string_view("uos")) {
    const bool named = holds.find(hold) != std::string_view::npos;
    if (named ? held : job.record.holds().find(hold) != std::string::npos) remaining += hold;
  }
  job.record.set_holds(remaining);
  // As in TORQUE, dependencies are a hold of the system's.
  if (!held && holds.find('s') != std::string_view::npos) link(job, {});
  if (job.is_waiting() && !held && remaining.empty()) {
    if (was_held) job.record.set_eligible_at(now_.count());
    job.record.clear_failed_starts();
    job.record.clear_comment();
  }
  if (job.is_placed()) publish_standstill(job);
  changed(job);
}

void Batch::signal(std::string_view job_id, std::string_view name, const Caller& caller) {
  Job& job = own_unfinished_job(job_id, caller);
  const std::string word = lower_case(name);
  const bool changes_pace = word == "suspend" || word == "resume";
  const int number = changes_pace ? 0 : parse_signal(name);
  require_running(job);
  require_upgraded_hosts(job);
  if (job.holds_nodes() || (changes_pace && job.is_members()))
    fail(Fault::bad_state, "a cluster takes no signals, and its jobs stop and resume only with it");
  if (changes_pace) {
    // It keeps its CPUs while its walltime stands still.
    require_operator(settings_, caller, "suspend or resume a job");
    if (word == "resume" && job.record.attempt().suspended_by().empty())
      fail(Fault::bad_state,
           "nobody has suspended the job; one that is preempted resumes by itself");
    job.record.mutable_attempt()->set_suspended_by(word == "suspend" ? caller.describe() : "");
    changed(job);
    steer(job);
  } else {
    const Part& first = job.first_part();
    if (!first.report().ran()) fail(Fault::bad_state, "the job is still starting");
    if (!hosts_.at(first.host()).connected)
      fail(Fault::host_down, "host {} is not connected", first.host());
    pb::ToHost::Signal& message = *order(first.host()).mutable_signal();
    *message.mutable_run() = wire::to_message(job.run(0));
    message.set_number(number);
  }
  note(job, fmt::format("is sent {} by {}", printable(name), caller.describe()));
}

void Batch::run_now(std::string_view job_id, const std::string& node, const Caller& caller) {
  require_operator(settings_, caller, "start a job by hand");
  Job& job = own_unfinished_job(job_id, caller);
  if (job.is_array()) fail(Fault::bad_state, "name one of the array's tasks");
  if (!job.is_waiting()) fail(Fault::bad_state, "the job has started already");
  if (!job.record.bound_for().empty())
    fail(Fault::bad_state, "the job is in a routing queue; qmove takes it on");
  if (job.has_founder()) fail(Fault::bad_state, "its cluster starts that job");
  if (!node.empty() && !hosts_.contains(node)) find_node(node);
  scheduler::Decisions decisions = scheduler_.start_by_force(job.number(), job.shape, node);
  if (decisions.placements.empty())
    fail(Fault::no_room, "{} has room for the job at present",
         node.empty() ? "no node that suits" : "no slot of " + node + " that suits");
  link(job, {});
  job.record.clear_not_before();
  note(job, "is started by " + caller.describe());
  carry_out(std::move(decisions));
}

void Batch::rerun(std::string_view job_id, bool by_force, const Caller& caller) {
  require_operator(settings_, caller, "rerun a job");
  Job& job = own_unfinished_job(job_id, caller);
  require_running(job);
  if (job.record.is_interactive()) fail(Fault::not_rerunnable, "it is interactive");
  if (!job.record.rerunnable() && !by_force)
    fail(Fault::not_rerunnable, "-f reruns it all the same");
  job.record.mutable_attempt()->set_is_rerun_by_force(by_force);
  send_back(job, "it was rerun by " + caller.describe());
}

void Batch::swap_places(std::string_view one_id, std::string_view other_id, const Caller& caller) {
  const std::array pair{&own_unfinished_job(one_id, caller), &own_unfinished_job(other_id, caller)};
  for (const Job* job : pair) {
    if (!job->is_waiting()) fail(Fault::bad_state, "job {} has started", job_label(job->number()));
    if (job->is_array() || is_task(job->number()))
      fail(Fault::bad_state, "an array's tasks keep their order; qalter -p moves the whole of it");
  }
  if (pair[0]->record.queue() != pair[1]->record.queue())
    fail(Fault::bad_state, "the jobs are in different queues; qmove changes that");
  const std::array before{*pair[1], *pair[0]};
  for (std::size_t index = 0; index < pair.size(); ++index) {
    reshape(*pair[index], [&other = before[index]](pb::JobRecord& record) {
      record.set_place_in_line(other.place_in_line());
      record.set_in_line_since(other.in_line_since().count());
    });
  }
}

}  // namespace sublet::server
