// A job from its placement to the report of its end.
//
// A job runs once because its attempt is stored before the order leaves, the host keeps each run
// until told to forget it, and it is told so only after the result is stored.
//
// A job with several nodes has a part on each. All hosts first reserve room; then the other parts
// start their task servers; then the first part starts the script. The first part to end ends them
// all, and the job is settled when the last has gone. Each order follows from the parts' latest
// reports, so a restart of any daemon only repeats it.
#include <fmt/core.h>

#include <algorithm>

#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

using Report = pb::RunReport;

constexpr unsigned most_failed_starts = 3;
constexpr Milliseconds pause_after_failed_start{500};
// The host's next report explains a refusal; this keeps the two from spinning if it does not.
constexpr Milliseconds pause_after_refusal{50};
constexpr int requeue_reasons_kept = 10;

// What the end of one of the other parts means for the job.
Report verdict_from(const Part& part) {
  Report verdict = part.report();
  if (verdict.reason().empty()) {
    verdict.set_reason("the job's task server ended");
    verdict.set_exit_status(exit_status::aborted);
  }
  verdict.set_reason(fmt::format(
      "on node {}, {}", part.ip().empty() ? part.node() : part.exec_host(), verdict.reason()));
  return verdict;
}

// A script whose tasks die on another node often ends before that node has said why.
std::optional<Report> hidden_cause(const Job& job) {
  const Report& first = job.first_part().report();
  const bool went_well =
      first.exit_status() == 0 && job.record.attempt().verdict().outcome() == Report::FINISHED;
  for (const Part& part : job.parts()) {
    const Report::Outcome outcome = part.report().outcome();
    if (outcome == Report::EVICTED || (outcome == Report::LOST && !went_well))
      return verdict_from(part);
    if (part.report().usage().oom_kills() == 0) continue;
    Report killed = first;
    killed.set_exit_status(exit_status::over_memory);
    killed.set_reason(fmt::format("on node {}, a task ran out of memory", part.node()));
    return killed;
  }
  return std::nullopt;
}

Report outcome_of(const Job& job) {
  const Report& first = job.first_part().report();
  const Report& verdict = job.record.attempt().verdict();
  if (job.record.attempt().awaits_hosts()) return verdict;
  if (job.parts().size() == 1)  // whose verdict is its own, unless the server has sent it back
    return verdict.outcome() == Report::EVICTED && !first.reason().empty() ? verdict : first;
  if (first.outcome() == Report::FINISHED && first.reason().empty())
    return hidden_cause(job).value_or(first);
  const bool nothing_was_lost = first.outcome() == Report::REFUSED &&
                                verdict.outcome() != Report::FAILED_TO_START &&
                                verdict.exit_status() != exit_status::not_started;
  return nothing_was_lost ? first : verdict;
}

pb::Roster roster_of(const Batch& batch, const Job& job) {
  pb::Roster roster;
  for (int index = 0; index < job.parts().size(); ++index) {
    const Part& part = job.parts()[index];
    pb::Roster::Node& node = *roster.add_nodes();
    node.set_name(part.exec_host());
    const auto slot = batch.node_named(part.node());
    node.set_ip(slot && part.ip().empty() ? slot->description().ip() : part.ip());
    node.set_port(part.report().task_port());
    node.set_cpus(job.slots_of(index));
  }
  return roster;
}

}  // namespace

void Batch::place(const scheduler::Placement& placement) {
  Job& job = own_record_for(placement.job);
  pb::JobRecord::Attempt attempt;
  for (const scheduler::Share& share : placement.shares)
    *attempt.add_parts() = part_for(share, placement.ready_at);
  if (job.holds_nodes()) split_into_nodes(job, attempt);
  begin_attempt(job, std::move(attempt));
}

Part Batch::part_for(const scheduler::Share& share, Time ready_at) const {
  const auto& [place, demand] = share;
  const HostState& host = hosts_.at(place.host->name);
  const pb::SlotDescription& slot = host.description.slots(static_cast<int>(place.slot));

  Part part;
  part.set_host(host.name());
  part.set_node(slot.name());
  part.set_exec_host(exec_host_for(slot));
  part.set_incarnation(host.description.incarnation());
  *part.mutable_demand() = wire::to_message(demand);
  if (place.image != nullptr) *part.mutable_image() = *images_.current(place.image->name);
  part.set_own_slot(place.needs_own_slot() && !demand.admin);
  if (ready_at > now_) part.set_ready_at(ready_at.count());
  part.set_is_guest(place.load().priority == Priority::low);
  for (const pb::SlotDescription& other : host.description.slots()) {
    if (parse_priority(other.priority()) == Priority::high && part.host_owner().empty())
      part.set_host_owner(queue_of(host.name(), other));
  }
  return part;
}

void Batch::order_starts(const Job& job) {
  for (int index = 0; index < job.parts().size(); ++index)
    *order(job.parts()[index].host()).mutable_start()->mutable_run() =
        wire::to_message(job.run(index));
}

void Batch::begin_attempt(Job& job, pb::JobRecord::Attempt attempt) {
  attempt.set_number(job.record.attempt().number() + 1);
  attempt.set_placed_at(now_.count());
  if (attempt.parts_size() > 1) attempt.set_secret(make_secret_());
  *job.record.mutable_attempt() = std::move(attempt);
  for (int index = 0; index < job.parts().size(); ++index)
    hosts_.at(job.part(index).host()).parts.emplace(job.number(), index);
  await_hosts(job);
  if (!job.record.attempt().awaits_hosts()) order_starts(job);
  job.exchanges.assign(job.parts().size(), {});
  job.record.set_stage(pb::JobRecord::PLACED);
  job.record.set_start_count(job.record.start_count() + 1);
  job.record.clear_comment();
  if (!job.shape->licences.empty()) licence_holders_.insert(job.number());
  for (const auto& [name, count] : job.shape->licences) probe_.held[name] += count;
  const std::size_t others = job.parts().size() - 1;
  note(job, fmt::format("starts on {}{}", job.first_part().node(),
                        others > 0 ? fmt::format(" and {} more", others) : ""));
  changed(job);
  follow_founder(job);
}

std::optional<int> Batch::part_on(const std::string& host, RunId run) const {
  const auto known = hosts_.find(host);
  if (known == hosts_.end() || placed_job(run) == nullptr) return std::nullopt;
  const auto part = known->second.parts.lower_bound({run.job, static_cast<int>(run.node)});
  if (part == known->second.parts.end() || jobs_.at(part->first).run(part->second) != run)
    return std::nullopt;
  return part->second;
}

void Batch::on_started(Job& job) {
  if (is_task(job.number()) && !job.record.has_started()) on_task_started(job);
  job.record.set_has_started(true);
  job.record.mutable_attempt()->set_started_at(now_.count());
  changed(job);
  announce(JobEvent::Kind::started, job);
  stir_dependents(job.number());
}

void Batch::on_stray_report(HostState& host, const Report& report) {
  const RunId run = wire::to_model(report.run());
  const bool ended = report.phase() == Report::ENDED;
  const Job* job = placed_job(run);
  const bool is_its_own =
      job != nullptr && std::ranges::count(job->parts(), host.name(), &Part::host) > 0;
  if (job != nullptr && !is_its_own) {
    const std::string why =
        fmt::format("job {} does not run on host {}", job_label(run.job), host.name());
    effects_.log.push_back(fmt::format("refused a report of host {}: {}", host.name(), why));
    order(host.name()).set_refusal("a host speaks only for its own jobs, and " + why);
  }
  if (!ended) *order(host.name()).mutable_discard() = report.run();
  const bool is_retired = is_its_own && run.node < static_cast<unsigned>(job->parts().size()) &&
                          job->parts()[static_cast<int>(run.node)].is_retired();
  if (ended && (!is_its_own || is_retired)) *order(host.name()).mutable_forget() = report.run();
  // Its end is known already, and its host is told to forget it when the job is settled.
  for (int part = 0; ended && is_its_own && part < job->parts().size(); ++part) {
    if (job->parts()[part].host() == host.name() && job->run(part) == run)
      jobs_.at(run.job).exchanges[part].reported = true;
  }
}

bool Batch::on_run_report(HostState& host, const Report& report) {
  const RunId run = wire::to_model(report.run());
  const bool ended = report.phase() == Report::ENDED;
  const auto index = part_on(host.name(), run);
  if (!index) {
    on_stray_report(host, report);
    return true;
  }

  // Only the start and the end are stored. The rest is the host's to know, and comes again with
  // each snapshot.
  Job& job = jobs_.at(run.job);
  const bool was_stopped = job.is_stopped();
  const Report before = std::exchange(*job.part(*index).mutable_report(), report);
  // A host that has rebooted has forgotten what the run had used.
  if (report.outcome() == Report::LOST && report.walltime_ms() < before.walltime_ms()) {
    Report& kept = *job.part(*index).mutable_report();
    kept.set_walltime_ms(before.walltime_ms());
    kept.set_stopped_ms(before.stopped_ms());
    *kept.mutable_usage() = before.usage();
  }
  job.part(*index).set_reported_at(now_.count());
  job.exchanges[*index].reported = true;
  if (job.record.has_visit()) effects_.visitors.insert(job.number());
  if (*index == 0 && report.ran() && job.record.attempt().started_at() == 0) on_started(job);
  if (ended && report.no_account()) note_missing_account(job, host);
  // Or the job would have one worker after another rented for it.
  if (ended && report.no_account() && host.is_rented())
    job.part(*index).mutable_report()->set_outcome(Report::FAILED_TO_START);
  if (ended) {
    on_part_ended(job, *index);
    return true;
  }
  if (job.is_stopped() != was_stopped) {
    census_.count(job);
    note(job, was_stopped ? "resumed" : "stopped");
    announce(was_stopped ? JobEvent::Kind::resumed : JobEvent::Kind::preempted, job,
             report.reason());
  }
  publish_standstill(job);
  steer(job);
  const bool starts_at_once = job.parts().size() == 1 && !job.first_part().has_image();
  return report.phase() != Report::RUNNING || job.record.has_cluster() ||
         before.phase() == Report::STOPPED || (!before.ran() && !starts_at_once);
}

// For a part whose end no host will report.
void Batch::write_off(JobNumber number, int index, Report::Outcome outcome,
                      const std::string& why) {
  Job& job = jobs_.at(number);

  Report& report = *job.part(index).mutable_report();
  report.set_phase(Report::ENDED);
  report.set_outcome(job.record.attempt().awaits_hosts() ? Report::REFUSED : outcome);
  report.set_reason(why);
  job.exchanges[index].reported = false;
  changed(job);
  on_part_ended(job, index);
}

void Batch::fail_start(RunId run, const std::string& host, const std::string& why) {
  const auto index = part_on(host, run);
  if (!index) return;
  write_off(run.job, *index, Report::FAILED_TO_START, why);
  publish_load(hosts_.at(host));
}

// The other parts' hosts keep their results until the job is settled, which spares a large job one
// commit for each.
void Batch::on_part_ended(Job& job, int index) {
  hosts_.at(job.part(index).host()).parts.erase({job.number(), index});
  if (job.part(index).is_retired() && job.state() != 'E') {
    if (std::exchange(job.exchanges[index].reported, false))
      *order(job.part(index).host()).mutable_forget() = wire::to_message(job.run(index));
    changed(job);
    return steer(job);
  }
  if (index == 0 || !job.record.attempt().has_verdict()) changed(job);
  if (!job.record.attempt().has_verdict()) {
    *job.record.mutable_attempt()->mutable_verdict() =
        index == 0 ? job.first_part().report() : verdict_from(job.part(index));
  }
  std::ranges::all_of(job.parts(), has_ended) ? on_run_ended(job) : end_parts(job);
}

void Batch::steer(Job& job) {
  const std::uint64_t limit = job.record.cpu_time_limit_s();
  if (job.parts().size() > 1 && job.state() != 'E' && limit > 0 &&
      job.usage().cpu_ms() > limit * 1000) {
    Report& verdict = *job.record.mutable_attempt()->mutable_verdict();
    verdict.set_exit_status(exit_status::over_cpu_time);
    verdict.set_reason(
        fmt::format("cput {} exceeded limit {}", (job.usage().cpu_ms() + 999) / 1000, limit));
    changed(job);
  }
  if (job.state() == 'E') return end_parts(job);
  if (job.holds_nodes()) return steer_nodes(job);
  if (job.parts().size() > 1) return steer_parallel(job);
  if (job.record.visit().has_share()) steer_share(job);
  const bool is_suspended = !job.record.attempt().suspended_by().empty();
  if (!job.is_members() && (is_suspended || job.exchanges[0].told_to_hold.has_value() ||
                            job.first_part().report().held()))
    hold(job, 0, is_suspended);
}

void Batch::steer_parallel(Job& job) {
  const auto others = std::ranges::subrange(job.parts().begin() + 1, job.parts().end());
  const bool all_reported = std::ranges::all_of(job.exchanges, &Job::Exchange::reported);
  const bool others_listen =
      std::ranges::all_of(others, [](const Part& part) { return part.report().task_port() != 0; });
  const bool must_hold = std::ranges::any_of(job.parts(), is_displaced) ||
                         !job.record.attempt().suspended_by().empty();
  for (int index = 0; index < job.parts().size(); ++index) {
    const Part& part = job.part(index);
    Job::Exchange& exchange = job.exchanges[index];
    if (!part.report().ran()) {
      if (!all_reported || (index == 0 && !others_listen) ||
          std::exchange(exchange.told_to_proceed, true))
        continue;
      pb::ToHost::Proceed& proceed = *order(part.host()).mutable_proceed();
      *proceed.mutable_run() = wire::to_message(job.run(index));
      if (index == 0) *proceed.mutable_roster() = roster_of(*this, job);
    } else if (!job.is_members() && (must_hold || all_reported)) {
      hold(job, index, must_hold);  // a member's job follows its node instead
    }
  }
}

// The displaced part is held too, so that it resumes with the rest.
void Batch::hold(Job& job, int index, bool held) {
  Job::Exchange& exchange = job.exchanges[index];
  if (!exchange.reported || !job.part(index).report().ran() ||
      std::exchange(exchange.told_to_hold, held) == held)
    return;
  pb::ToHost::Hold& message = *order(job.part(index).host()).mutable_hold();
  *message.mutable_run() = wire::to_message(job.run(index));
  message.set_held(held);
}

// The script's standard error gets the reason, if that lies with another node.
void Batch::end_parts(Job& job) {
  if (job.record.attempt().awaits_hosts()) return cancel_wait(job);
  const Report& verdict = job.record.attempt().verdict();
  if (job.ends_for_good())
    dissolve(job, job.record.deleted() ? job.record.comment() : verdict.reason());
  for (int index = 0; index < job.parts().size(); ++index) {
    if (has_ended(job.part(index)) || std::exchange(job.exchanges[index].told_to_end, true))
      continue;
    pb::ToHost& message = order(job.part(index).host());
    if (index > 0 || job.record.deleted()) {
      *message.mutable_end() = wire::to_message(job.run(index));
      continue;
    }
    *message.mutable_abort()->mutable_run() = wire::to_message(job.run(index));
    message.mutable_abort()->set_exit_status(
        verdict.outcome() == Report::FINISHED ? verdict.exit_status() : exit_status::aborted);
    message.mutable_abort()->set_reason(verdict.reason());
  }
}

void Batch::send_back(Job& job, const std::string& why) {
  Report& verdict = *job.record.mutable_attempt()->mutable_verdict();
  verdict.set_outcome(Report::EVICTED);
  verdict.set_reason(why);
  end_parts(job);
  changed(job);
}

void Batch::on_run_ended(Job& job) {
  for (int index = 0; index < job.parts().size(); ++index) {
    if (job.exchanges[index].reported)
      *order(job.part(index).host()).mutable_forget() = wire::to_message(job.run(index));
  }
  const Report report = job.record.deleted() ? job.first_part().report() : outcome_of(job);
  scheduler_for(job.record).release(job.number());
  if (job.holds_nodes()) clusters_.touch_network(cluster_of(job.record)->record.network());
  save_usage(scheduler::Scope::user, job.shape->user);
  save_usage(scheduler::Scope::group, job.shape->group);
  licence_holders_.erase(job.number());
  job.exchanges = {};
  job.record.mutable_attempt()->clear_verdict();
  job.record.mutable_attempt()->clear_secret();
  job.record.set_stage(pb::JobRecord::WAITING);
  const bool ran =
      report.outcome() != Report::REFUSED && report.outcome() != Report::FAILED_TO_START;
  if (ran) job.record.clear_failed_starts();
  if (report.outcome() == Report::REFUSED) job.record.set_start_count(job.record.start_count() - 1);
  const int status = report.has_exit_status() ? report.exit_status() : exit_status::aborted;

  // It may have been announced as started, and have got no further than its prologue.
  const bool was_announced = job.record.attempt().started_at() != 0;
  if (was_announced && !ran && !job.record.deleted())
    announce(JobEvent::Kind::requeued, job, report.reason());

  if (job.record.has_visit()) {
    end_visit(job, report);
  } else if (job.record.deleted()) {
    complete(job, ran || was_announced ? std::optional(status) : std::nullopt,
             std::string(job.record.comment()));
  } else if (report.outcome() == Report::FINISHED) {
    complete(job, status, report.reason().empty() ? "" : "Killed: " + report.reason());
  } else if (report.outcome() == Report::REFUSED) {
    const auto is_unusual = [this](const Part& part) {
      const auto host = hosts_.find(part.host());
      return part.is_abroad() || (host != hosts_.end() && host->second.is_switched());
    };
    if (!report.reason().empty() &&
        (job.first_part().has_image() || std::ranges::any_of(job.parts(), is_unusual))) {
      job.record.set_comment("Not started: " + report.reason());
      note(job, "not started: " + report.reason());
    }
    rest(job, pause_after_refusal);
  } else if (report.outcome() == Report::FAILED_TO_START) {
    retry_or_hold(job, report.reason());
  } else {
    requeue_or_end(job, report);
  }
  if (const std::string& error = job.first_part().report().delivery_error(); !error.empty())
    note(job, "has output that was not delivered: " + error);
  changed(job);
  follow_founder(job);
}

void Batch::requeue_or_end(Job& job, const Report& report) {
  const bool evicted = report.outcome() == Report::EVICTED;
  std::string why = report.reason();
  if (evicted && report.preempted_by() != 0)
    why += fmt::format(" (job {})", settings_.job_id(report.preempted_by()));
  if (!job.record.rerunnable() && !job.record.attempt().is_rerun_by_force()) {
    return complete(job, evicted ? exit_status::aborted : exit_status::lost,
                    "Ended, as it is not rerunnable: " + why);
  }
  auto& reasons = *job.record.mutable_requeue_reasons();
  if (reasons.size() == requeue_reasons_kept) reasons.erase(reasons.begin());
  *reasons.Add() = why;
  job.record.set_requeues(job.record.requeues() + 1);
  job.record.set_comment("Requeued: " + why);
  note(job, "requeued: " + why);
  if (job.record.attempt().started_at() != 0) announce(JobEvent::Kind::requeued, job, why);
}

// The hold is the user's, since the cause is usually theirs to mend: a path, or a shell.
void Batch::retry_or_hold(Job& job, const std::string& why) {
  const unsigned failures = job.record.failed_starts() + 1;
  job.record.set_failed_starts(failures);
  note(job, "failed to start: " + why);
  if (failures < most_failed_starts) {
    job.record.set_comment("Failed to start, and will be tried again: " + why);
    return rest(job, failures * pause_after_failed_start);
  }
  // Held, a cluster would keep its name, its network and its ports, and a terminal would only wait.
  if (job.holds_nodes() || job.record.is_interactive())
    return complete(job, exit_status::not_started, "Failed to start: " + why);
  job.record.set_comment(
      fmt::format("Held after {} failed starts: {}; mend that, then run qrls", failures, why));
  if (!job.record.holds().starts_with('u'))
    job.record.set_holds(fmt::format("u{}", job.record.holds()));
}

}  // namespace sublet::server
