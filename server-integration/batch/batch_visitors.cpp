// Other sites' jobs here. Each is a job of this site's too, under a number of its own, and is
// subject to all of its rules.
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

using Report = pb::RunReport;

void check_fit_to_visit(const Submission& submission, const scheduler::Shape& shape,
                        const scheduler::ClusterView& cluster) {
  const pb::JobRecord& record = submission.record;
  if (shape.is_admin() || cluster.owner_queues.contains(shape.queue))
    fail("the queue {} is not for other sites' jobs", shape.queue);
  if (record.has_cluster() || record.has_array() || !record.holds().empty() ||
      record.not_before() != 0 || !submission.links.own.empty() || submission.links.awaited > 0)
    fail("it cannot start at once");
  if (!record.bound_for().empty()) fail(Fault::no_room, "its queue has no room");
  if (record.visit().has_share() &&
      (shape.parts.size() > 1 || shape.parts[0].nodes > 1 || shape.parts[0].divisible))
    fail("one node of a job asks for several");
}

}  // namespace

JobNumber Batch::admit(const pb::Submit& request, const Caller& caller, pb::JobRecord::Visit visit,
                       std::span<const std::string> required) {
  Submission submission = rehearse(request, caller, Feasibility::required);
  *submission.record.mutable_visit() = std::move(visit);
  for (pb::JobRecord::Needs& needs : *submission.record.mutable_needs())
    needs.mutable_required()->Add(required.begin(), required.end());
  const scheduler::SharedShape shape = scheduler_.intern(shape_of(submission.record));
  check_fit_to_visit(submission, *shape, cluster());

  start_jobs(scheduler::Effort::slice);
  if (!is_settled()) fail(Fault::no_room, "its own jobs go first");
  scheduler::Decisions decisions =
      scheduler_.start_or_refuse(submission.record.number(), shape, *shape);
  if (decisions.placements.empty()) fail(Fault::no_room, "it has no room for the job at present");
  const JobNumber number = enter(submission, caller).number();
  carry_out(std::move(decisions));
  return number;
}

void Batch::obey_home(JobNumber number, const pb::ToHost& wish) {
  Job& job = jobs_.at(number);
  if (!job.is_placed() || job.state() == 'E') return;
  pb::JobRecord::Attempt& attempt = *job.record.mutable_attempt();
  const std::string home = "site " + job.record.visit().site();
  if (wish.has_signal()) {
    pb::ToHost::Signal& signal = *order(job.first_part().host()).mutable_signal() = wish.signal();
    *signal.mutable_run() = wire::to_message(job.run(0));
    return;
  }
  if (wish.has_end() || wish.has_discard()) {
    job.record.mutable_visit()->set_is_recalled(true);
    job.record.set_deleted(true);
    job.record.set_comment("Ended at the word of " + home);
  } else if (wish.has_abort()) {
    attempt.mutable_verdict()->set_exit_status(wish.abort().exit_status());
    attempt.mutable_verdict()->set_reason(wish.abort().reason());
  } else if (wish.has_proceed()) {
    *job.record.mutable_visit()->mutable_proceed() = wish.proceed();
  } else if (wish.has_hold() && attempt.suspended_by() == (wish.hold().held() ? "" : home)) {
    attempt.set_suspended_by(wish.hold().held() ? home : "");
  } else if (wish.revision().has_kill_delay_s()) {
    attempt.mutable_revision()->set_kill_delay_s(
        std::min(wish.revision().kill_delay_s(), longest_kill_delay_s));
    send_revision(job);
  } else {
    return;
  }
  changed(job);
  steer(job);
}

void Batch::steer_share(Job& job) {
  Job::Exchange& exchange = job.exchanges[0];
  if (!job.record.visit().has_proceed() || !exchange.reported || job.first_part().report().ran() ||
      std::exchange(exchange.told_to_proceed, true))
    return;
  pb::ToHost::Proceed& proceed = *order(job.first_part().host()).mutable_proceed() =
      job.record.visit().proceed();
  *proceed.mutable_run() = wire::to_message(job.run(0));
}

// Whether it runs again, and where, is for its home to say.
void Batch::end_visit(Job& job, Report result) {
  if (job.record.deleted() && !job.record.visit().is_recalled()) {
    result.set_outcome(job.has_started() ? Report::FINISHED : Report::REFUSED);
    result.set_reason(job.record.comment());
  }
  const pb::RunReport& first = job.first_part().report();
  result.set_phase(Report::ENDED);
  result.set_ran(first.ran());
  result.set_walltime_ms(first.walltime_ms());
  result.set_delivery_error(first.delivery_error());
  *result.mutable_usage() = job.usage();
  result.mutable_usage()->set_oom_kills(first.usage().oom_kills());
  *job.record.mutable_visit()->mutable_result() = result;

  std::string comment = job.record.comment();
  if (!job.record.deleted() && !result.reason().empty())
    comment = (result.outcome() == Report::FINISHED ? "Killed: " : "Sent home: ") + result.reason();
  const int status = result.has_exit_status() ? result.exit_status() : exit_status::aborted;
  complete(job, job.has_started() ? std::optional(status) : std::nullopt, comment);
}

}  // namespace sublet::server
