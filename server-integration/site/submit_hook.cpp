#include "server-integration/site/submit_hook.hpp"

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "server-integration/site/launcher.hpp"

namespace sublet::server {
namespace {

using Kind = Verdict::Kind;
using Clock = std::chrono::steady_clock;

constexpr const char* unjudged = "unjudged";
constexpr std::string_view the_hook = "the site's submit hook";

// A request weighs 1, and 1 more for each of these.
constexpr Bytes bytes_per_weight = 64 * kibibyte;
constexpr Turns::Limits limits{.at_once = 16, .at_once_each = 4, .room = 8000, .room_each = 1000};
constexpr int most_timeouts_waited = 6;
constexpr Milliseconds owners_patience{250};
// The reclaim that the job has set off comes first.
constexpr int owners_nice = 10;

const pb::Submit& submission_in(const pb::Request& request) {
  return request.has_submit() ? request.submit() : request.dry_run();
}

pb::Candidate candidate_of(const Caller& caller, const pb::JobOptions& options,
                           const Settings& settings) {
  pb::Candidate candidate;
  candidate.set_uid(caller.uid);
  candidate.set_user(caller.name);
  candidate.set_group(caller.group);
  candidate.mutable_groups()->Assign(caller.groups.begin(), caller.groups.end());
  candidate.set_host(caller.host.empty() ? settings.name : caller.host);
  candidate.set_principal(caller.principal);
  const std::string_view queue = split(options.queue(), '@')[0];
  candidate.set_queue(printable(queue.empty() ? settings.server.text("default_queue") : queue));
  *candidate.mutable_options() = options;
  return candidate;
}

Turns::Work<Verdict> foregone(const Verdict& verdict) {
  return [verdict](const std::stop_token&) { return verdict; };
}

Verdict or_failure(std::optional<Verdict> verdict) {
  return std::move(verdict).value_or(Verdict{Kind::failed, "could not be run: it got no thread"});
}

// Whatever submit_hook_on_failure says, or a flood would get jobs past the hook.
[[noreturn]] void fail_busy() {
  fail("too many submissions wait for {}; try again later", the_hook);
}

std::string words_of_refusal(const Verdict& verdict) {
  return verdict.why.empty() ? ", and gave no reason" : ": " + verdict.why;
}

void add_notes(pb::Reply& reply, const Verdict& verdict, bool is_owners) {
  for (const std::string& message : verdict.messages) reply.add_warnings(message);
  if (verdict.changes.empty()) return;
  const std::string changes = join(verdict.changes, ", ");
  reply.add_warnings(
      is_owners ? fmt::format("{} would have changed {}, but an owner's job is taken as it is",
                              the_hook, changes)
                : fmt::format("{} changed {}", the_hook, changes));
}

}  // namespace

SubmitHook::SubmitHook(wire::EventLoop& loop, os::ClusterDir dir, Batch& batch, Store& store,
                       Notebook& notebook, Events events)
    : loop_(loop),
      dir_(std::move(dir)),
      batch_(batch),
      store_(store),
      notebook_(notebook),
      events_(std::move(events)),
      turns_(loop, limits) {
  for (const auto& [job, candidate] : notebook_.recall<pb::Candidate>(unjudged))
    judge_alongside(parse_unsigned(job).value_or(0), candidate);
}

bool SubmitHook::is_repeat(const Caller& caller, const pb::Request& request) const {
  return request.has_submit() && batch_.knows_request(caller.uid, request.submit().request_id());
}

void SubmitHook::on_request(const Caller& caller, const pb::Request& request,
                            const Respond& respond) {
  if (command().empty() || is_repeat(caller, request))
    return events_.proceed(caller, request, respond);
  check_submitter(batch_.settings(), caller);
  const pb::Submit& submission = submission_in(request);
  pb::Candidate candidate = candidate_of(caller, submission.options(), batch_.settings());
  const bool is_owners = batch_.cluster().owner_queues.contains(candidate.queue());
  if (is_owners && request.has_submit()) {
    return events_.proceed(caller, request, [&](const pb::Reply& reply) {
      if (!reply.has_job_id()) return respond(reply);
      const JobNumber job = batch_.find_number(reply.job_id());
      notebook_.put(unjudged, std::to_string(job), candidate.SerializeAsString());
      listen(job, reply, respond);
      events_.on_event([] {}, [this, job, candidate] { judge_alongside(job, candidate); });
    });
  }
  Facts facts = facts_of(candidate, batch_.settings());
  facts.flag("dry_run", request.has_dry_run());
  facts.flag("owners_queue", is_owners);
  facts.script(submission.script());
  judge_first(std::make_shared<Case>(Case{caller, request, respond, std::move(candidate),
                                          std::move(facts), Clock::now(), is_owners}));
}

Turns::Work<Verdict> SubmitHook::trial(const pb::Candidate& candidate, Facts facts,
                                       int nice) const {
  if (command().empty()) return foregone({.kind = Kind::accepted, .options = candidate.options()});
  pb::HookOrder order =
      hook_order(dir_, command(), Seconds(batch_.settings().server.number("submit_hook_timeout")));
  order.set_nice(nice);
  return [order, candidate,
          facts = std::make_shared<Facts>(std::move(facts))](const std::stop_token& stop) mutable {
    facts->tell(order);
    // The hook may print its input again, with escapes.
    order.set_most_output(order.most_output() + 3 * order.input().size());
    return read_verdict(candidate, order.input(), launch(order, stop));
  };
}

void SubmitHook::judge_first(const std::shared_ptr<Case>& waiting) {
  const auto prepare = [this, waiting] {
    const Seconds timeout(batch_.settings().server.number("submit_hook_timeout"));
    waiting->waited_too_long = std::chrono::duration_cast<Seconds>(Clock::now() - waiting->since) >=
                               most_timeouts_waited * timeout;
    return waiting->waited_too_long ? foregone({})
                                    : trial(waiting->candidate, std::move(waiting->facts), 0);
  };
  const auto done = [this, waiting](std::optional<Verdict> verdict) {
    events_.on_event(
        [&] {
          try {
            conclude(*waiting, or_failure(std::move(verdict)));
          } catch (const Error& error) {
            waiting->respond(refusal(error.fault(), error.what()));
          }
        },
        {});
  };
  const std::size_t weight = 1 + waiting->request.ByteSizeLong() / bytes_per_weight;
  if (!turns_.add<Verdict>(waiting->caller.name, weight, prepare, done)) fail_busy();
}

void SubmitHook::conclude(Case& waiting, Verdict verdict) {
  const Caller& caller = waiting.caller;
  pb::Request& request = waiting.request;
  if (is_repeat(caller, request)) return events_.proceed(caller, request, waiting.respond);
  if (waiting.waited_too_long) fail_busy();
  if (verdict.kind == Kind::refused) {
    if (request.has_submit())
      log::info("submit_hook refused a job of {}{}", caller.describe(), words_of_refusal(verdict));
    fail("{} refused the job{}", the_hook, words_of_refusal(verdict));
  }
  if (verdict.kind == Kind::failed) {
    log::warning("submit_hook {} (for a job of {})", verdict.why, caller.describe());
    if (!waiting.is_owners && batch_.settings().server.text("submit_hook_on_failure") == "refuse")
      fail("the job was not taken, as {} {}; tell the cluster's managers", the_hook, verdict.why);
    return events_.proceed(caller, request, waiting.respond);
  }

  if (verdict.operators_hold && caller.visit != 0) fail("{} would hold the job", the_hook);

  const bool is_changed = !verdict.changes.empty() && !waiting.is_owners;
  if (is_changed) {
    pb::Submit& submission =
        request.has_submit() ? *request.mutable_submit() : *request.mutable_dry_run();
    *submission.mutable_options() = std::move(verdict.options);
    if (request.has_dry_run() && verdict.operators_hold)
      submission.mutable_options()->set_hold(true);
    if (verdict.script) submission.set_script(*std::exchange(verdict.script, {}));
  }
  const std::string blame =
      is_changed ? fmt::format(" ({} changed {})", the_hook, join(verdict.changes, ", ")) : "";
  const Respond respond = [this, verdict, blame, is_owners = waiting.is_owners,
                           pass_on = waiting.respond](pb::Reply reply) {
    if (reply.fault() != 0) reply.set_error(reply.error() + blame);
    if (reply.has_job_id() && verdict.operators_hold)
      batch_.set_holds(reply.job_id(), "o", true, {.uid = 0, .name = "submit_hook"});
    add_notes(reply, verdict, is_owners);
    pass_on(reply);
  };
  events_.proceed(caller, request, respond);
}

void SubmitHook::listen(JobNumber job, const pb::Reply& reply, const Respond& respond) {
  listeners_[job] = {reply, respond, std::make_unique<wire::Timer>(loop_)};
  listeners_[job].patience->start(owners_patience, [this, job] {
    Listener listener = std::move(listeners_.at(job));
    listeners_.erase(job);
    listener.reply.add_warnings(
        fmt::format("an owner's job does not wait for {}, which may yet delete it", the_hook));
    listener.respond(listener.reply);
  });
}

// These have no weight: they are as many as the jobs, and their scripts stay in the store.
void SubmitHook::judge_alongside(JobNumber job, const pb::Candidate& candidate) {
  const auto prepare = [this, job, candidate] {
    try {
      const auto contents = store_.contents(job, true);
      if (!contents) return foregone({Kind::accepted});
      Facts facts = facts_of(candidate, batch_.settings());
      facts.flag("dry_run", false);
      facts.flag("owners_queue", true);
      facts.text("job_id", batch_.jobs().contains(job)
                               ? batch_.settings().job_id(batch_.jobs().at(job).record)
                               : batch_.settings().job_id(job));
      facts.script(contents->script);
      return trial(candidate, std::move(facts), owners_nice);
    } catch (const Error& error) {
      return foregone({Kind::failed, fmt::format("was not run: {}", error.what())});
    }
  };
  turns_.add<Verdict>(candidate.user() + " as an owner", 0, prepare,
                      [this, job](std::optional<Verdict> verdict) {
                        conclude_alongside(job, or_failure(std::move(verdict)));
                      });
}

// Only a refusal costs an owner the job: a broken hook must not keep them from their machines.
void SubmitHook::conclude_alongside(JobNumber job, const Verdict& verdict) {
  if (verdict.kind == Kind::refused) {
    log::info("submit_hook refused job {}{}", job, words_of_refusal(verdict));
    notebook_.erase(unjudged, std::to_string(job));
    events_.on_event(
        [&] {
          batch_.reject(job, "submit_hook",
                        fmt::format("Deleted by {}{}", the_hook, words_of_refusal(verdict)));
        },
        {});
  } else {
    notebook_.erase_soon(unjudged, std::to_string(job));
  }
  if (verdict.kind == Kind::failed)
    log::warning("submit_hook {} (for the owner's job {}, which is kept)", verdict.why, job);
  if (!verdict.changes.empty()) {
    log::info("submit_hook would have changed the owner's job {}: {}", job,
              join(verdict.changes, ", "));
  }

  auto listener = listeners_.extract(job);
  if (!listener) return;
  pb::Reply& reply = listener.mapped().reply;
  add_notes(reply, verdict, true);
  if (verdict.kind == Kind::refused) {
    reply = refusal(Fault::other, fmt::format("{} refused the job{} ({} did not wait, and is "
                                              "deleted unless it has ended)",
                                              the_hook, words_of_refusal(verdict), reply.job_id()));
  }
  listener.mapped().respond(reply);
}

}  // namespace sublet::server
