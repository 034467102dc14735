#include "server-integration/terminals.hpp"

#include "server-integration/views/comments.hpp"

namespace sublet::server {
namespace {

constexpr Seconds longest_wait{5};
constexpr Seconds longest_silence{60};
constexpr Bytes largest_post = 256 * kibibyte;

// Unlike qstat's, it always tells of a preemption.
std::string state_of(const Batch& batch, JobNumber number) {
  const auto job = batch.jobs().find(number);
  return {job == batch.jobs().end() ? 'C' : job->second.state()};
}

}  // namespace

Terminals::Terminals(wire::EventLoop& loop, const Batch& batch,
                     std::function<void(JobNumber)> on_abandoned)
    : loop_(loop), batch_(batch), on_abandoned_(std::move(on_abandoned)) {
  for (const auto& [number, job] : batch_.jobs()) {
    if (job.record.is_interactive() && !job.is_complete()) expect(number);
  }
}

void Terminals::expect(JobNumber job) {
  sessions_.try_emplace(job, loop_).first->second.silence.start(longest_silence, [this, job] {
    sessions_.erase(job);
    on_abandoned_(job);
  });
}

// A job that has ended is looked for even if qstat shows it no more, since its last output may be
// here.
void Terminals::from_user(const Caller& caller, const pb::TerminalCall& call,
                          const Respond& respond) {
  const auto job =
      batch_.jobs().find(parse_job_reference(call.job()).value_or(JobReference()).number);
  if (job == batch_.jobs().end()) fail(Fault::unknown_job, "the job is gone");
  const pb::JobRecord& record = job->second.record;
  if (!record.is_interactive() ||
      !(owns(batch_.settings(), record, caller) || is_proxy_of(batch_.settings(), record, caller)))
    fail(Fault::unauthorized, "that is no interactive job of yours");
  expect(job->first);
  Session& session = sessions_.at(job->first);
  take(job->first, session.user, session.job, call, respond);
}

void Terminals::from_job(const Job& job, const pb::TerminalCall& call, const Respond& respond) {
  const auto session = sessions_.find(job.number());
  if (session == sessions_.end()) fail(Fault::bad_state, "the job has no terminal");
  take(job.number(), session->second.job, session->second.user, call, respond);
}

void Terminals::take(JobNumber job, End& end, End& other, const pb::TerminalCall& call,
                     const Respond& respond) {
  if (call.ByteSizeLong() > largest_post) fail(Fault::bad_request, "that is too much at once");
  if (call.has_own()) {
    end.posted = call.own();
    respond({});
    return tell(job, other, end);
  }
  tell(job, end, other);  // an earlier call, whose asker has gone
  end.seen = call;
  end.listener = respond;
  if (other.posted.value_or(pb::Terminal()).version() != call.seen_version() ||
      state_of(batch_, job) != call.seen_state())
    return tell(job, end, other);
  end.patience.start(longest_wait, [this, job, &end, &other] { tell(job, end, other); });
}

void Terminals::tell(JobNumber job, End& end, const End& other) {
  if (!end.listener) return;
  end.patience.cancel();
  pb::Reply reply;
  pb::TerminalNews& news = *reply.mutable_terminal();
  if (other.posted) *news.mutable_other() = *other.posted;
  news.set_job_state(state_of(batch_, job));
  news.set_knows_yours(end.posted.has_value());
  if (news.job_state() != "R" && batch_.jobs().contains(job))
    news.set_comment(Comments(batch_).on(batch_.jobs().at(job)));
  std::exchange(end.listener, nullptr)(reply);
}

void Terminals::review() {
  for (auto& [job, session] : sessions_) {
    if (session.user.listener && state_of(batch_, job) != session.user.seen.seen_state())
      tell(job, session.user, session.job);
  }
}

}  // namespace sublet::server
