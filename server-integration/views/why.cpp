#include "server-integration/views/why.hpp"

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "scheduler-hooks/reasons.hpp"
#include "server-integration/views/comments.hpp"
#include "server-integration/views/states.hpp"

namespace sublet::server {
namespace {

std::int64_t in_seconds(Time time) { return std::chrono::ceil<Seconds>(time).count(); }

void add_parts(pb::Explanation& shown, const scheduler::Explanation& found) {
  for (const scheduler::Explanation::Part& part : found.parts) {
    pb::Explanation::Part& added = *shown.add_parts();
    if (found.parts.size() > 1) added.set_text(fmt::format("part {}", shown.parts_size()));
    added.set_nodes(static_cast<std::uint32_t>(part.nodes));
    for (const auto& [text, count] : part.cuts) {
      pb::Explanation::Requirement& requirement = *added.add_requirements();
      requirement.set_text(text);
      requirement.set_rules_out(static_cast<std::uint32_t>(count));
    }
  }
}

void add_future(pb::Explanation& shown, const scheduler::Explanation& found, Time now) {
  if (found.reservation) {
    if (found.reservation->is_firm && !scheduler::is_unknown(found.reservation->start, now))
      shown.set_reserved_for(in_seconds(found.reservation->start));
    for (const std::string& node : found.reservation->nodes) shown.add_reserved_nodes(node);
  }
  if (found.expected_start) shown.set_expected_start(in_seconds(*found.expected_start));
  shown.set_no_expectation(found.no_expectation);
  if (found.flag) shown.set_flag(std::string(name_of(found.flag->kind)));
  if (!found.advice) return;
  shown.mutable_advice()->set_text(found.advice->text);
  shown.mutable_advice()->set_start(in_seconds(found.advice->start));
}

std::string summary_of_placed(const Job& job) {
  if (job.is_complete()) return "It has ended";
  return fmt::format("It {} on {}", job.state() == 'E' ? "is ending" : "runs",
                     job.first_part().node());
}

}  // namespace

Inquiry::Inquiry(Batch& batch, const pb::Request& request, const Caller& caller)
    : server_(batch.settings().name),
      only_user_(sees_all_jobs(batch.settings(), caller) ? "" : caller.name),
      too_long_(batch.settings().server.number("flag_wait_after")) {
  pb::Explanation& shown = *reply_.mutable_explanation();
  shown.set_now(in_seconds(batch.now()));
  shown.set_can_run(true);
  if (request.has_dry_run()) {
    const Submission submission = batch.rehearse(request.dry_run(), caller, Feasibility::ignored);
    reply_.mutable_warnings()->Assign(submission.warnings.begin(), submission.warnings.end());
    pb::JobRecord record = submission.record;
    if (!record.bound_for().empty()) record.set_queue(record.bound_for());
    if (!submission.links.own.empty() || submission.links.awaited > 0 ||
        Time(record.not_before()) > batch.now())
      reply_.add_warnings("what follows leaves its dependencies and its start time aside");
    look_ahead_for(batch, record, batch.now());
    return;
  }
  const Job job = batch.find_job(request.why());
  if (!sees(batch.settings(), job.record, caller))
    fail(Fault::unauthorized, "it is another user's job");
  shown.set_job_id(batch.settings().job_id(job.record));
  shown.set_state(std::string{shown_state(batch, job)});
  if (job.is_waiting() && shown_state(batch, job) != 'R' &&
      comment_on_obstacle(batch, job).empty()) {
    look_ahead_for(batch, job.record, job.eligible_at());
    return;
  }
  const std::string comment = Comments(batch).on(job);
  shown.set_summary(comment.empty() ? summary_of_placed(job) : comment);
}

// A job that is held is explained as if it were released now.
void Inquiry::look_ahead_for(Batch& batch, const pb::JobRecord& record, Time since) {
  job_ = record.number();
  earlier_comment_ = record.comment();
  if (!record.holds().empty()) {
    since = batch.now();
    earlier_comment_ = fmt::format("{}. What follows is for its release",
                                   earlier_comment_.empty() ? "Held" : earlier_comment_);
  } else if (!batch.settings().server.flag("scheduling")) {
    earlier_comment_ = "Scheduling is switched off. What follows is for when it is on";
  }
  scheduler::Scheduler& original = batch.scheduler_for(record);
  if (original.is_too_large_to_copy()) {
    const scheduler::Lane alone{
        original.intern(shape_of(record)), record.priority(), {{job_, since}}};
    return show(outline(original, alone, job_, too_long_), batch.now());
  }
  scheduler_.emplace(original);
  scheduler_->enqueue(job_, record.priority(), scheduler_->intern(shape_of(record)), since);
}

pb::Reply Inquiry::answer(const scheduler::GivesUp& gives_up) {
  if (!scheduler_) return reply_;
  const Time now = scheduler_->cluster().now;
  show(explain(std::move(*scheduler_), job_, too_long_, gives_up), now);
  return reply_;
}

void Inquiry::show(const scheduler::Explanation& found, Time now) {
  pb::Explanation& shown = *reply_.mutable_explanation();
  shown.set_can_run(found.can_run);
  if (found.reason.empty()) {
    shown.set_summary(fmt::format(
        "{}{}It would start {} on {}", earlier_comment_, earlier_comment_.empty() ? "" : ". ",
        scheduler::in_words(found.expected_start.value_or(now), now), join(found.nodes_now, ", ")));
  } else {
    shown.set_summary(
        comment_on_waiting(earlier_comment_, found.reason, found.expected_start, now));
  }
  add_parts(shown, found);
  shown.set_jobs_ahead(found.jobs_ahead);
  for (const auto& [rank, user] : found.ahead) {
    if (!only_user_.empty() && user != only_user_) continue;
    pb::Explanation::Rival& rival = *shown.add_ahead();
    rival.set_id(fmt::format("{}.{}", job_label(rank.job), server_));
    rival.set_user(user);
    rival.set_reserved(rank.has_reservation);
  }
  shown.set_rank(found.score);
  add_future(shown, found, now);
}

}  // namespace sublet::server
