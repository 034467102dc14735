// The host between the server and the agents: their orders and reports, passed to the runs.
#include "common/os/log.hpp"
#include "common/wire/convert.hpp"
#include "hostd/host.hpp"
#include "hostd/runs/cgroup_control.hpp"
#include "hostd/runs/machine_control.hpp"

namespace sublet::hostd {

using namespace std::chrono_literals;
using Report = pb::RunReport;

// Provisional until the run is ready, so that no guest stops for a job that then cannot start.
ClaimRequest Host::claim_for(const pb::Start& order) {
  return {wire::to_model(order.run()),
          index_of(slot_named(order.slot())),
          wire::to_model(order.demand()),
          order.rerunnable(),
          true,
          order.own_slot()};
}

void Host::start_run(const pb::Start& order) {
  const RunId id = wire::to_model(order.run());
  if (runs_.contains(id) || results_.contains(id)) return;
  if (lease_.has_run_out()) return refuse(order, Report::REFUSED, "its host had lost the server");
  Journal::Entry entry{order};
  *entry.record.mutable_report()->mutable_run() = order.run();
  entry.record.set_incarnation(incarnation_.tag);
  try {
    if (order.own_slot()) cgroups_.mend();
    if (const std::string why = objection_to(order); !why.empty())
      return refuse(order, Report::REFUSED, why);
    if (const auto in_the_way =
            order.has_within() ? std::nullopt : arbiter_.request(claim_for(order))) {
      return refuse(order, Report::REFUSED,
                    fmt::format("slot {} {}", order.slot(), describe(*in_the_way)));
    }
    journal_.create(entry);
  } catch (const Error& error) {
    arbiter_.release(id);
    return refuse(order, Report::FAILED_TO_START, error.what());
  }
  add_run(std::move(entry));
}

// Not journalled: if the refusal is lost, the server only asks again.
void Host::refuse(const pb::Start& order, Report::Outcome outcome, const std::string& why) {
  const RunId id = wire::to_model(order.run());
  log::info("refusing run {}: {}", to_string(id), why);
  Report& report = results_[id];
  *report.mutable_run() = order.run();
  report.set_phase(Report::ENDED);
  report.set_outcome(outcome);
  report.set_reason(why);
  note_change(id);
}

void Host::note_change(RunId id) {
  changed_runs_.insert(id);
  announce();
}

Run::Events Host::events_for_claimant(RunId id, const pb::Start& order) {
  Run::Events events{.on_change =
                         [this, id, is_node = order.has_node()] {
                           note_change(id);
                           if (is_node) tend_soon();
                         },
                     .on_ready =
                         [this, id] {
                           arbiter_.proceed(id);
                           settle();
                         },
                     .on_stopped =
                         [this, id] {
                           arbiter_.stopped(id);
                           settle();
                         },
                     .on_memory_moved =
                         [this, id](bool freed) {
                           log::info("the memory of run {} {}", to_string(id),
                                     freed ? "has left" : "could not be moved out");
                           arbiter_.memory_moved(id, freed);
                           settle();
                         },
                     .on_cards_parked =
                         [this, id](bool parked) {
                           arbiter_.cards_parked(id, parked);
                           settle();
                         },
                     .on_overdue =
                         [this, id] {
                           arbiter_.overdue(id);
                           settle();
                         },
                     .on_account = [this] { tend_soon(); },
                     .on_ended = [this, id] { on_run_ended(id); }};
  if (order.own_slot()) events.on_done_with_slot = [this, id] { own_slots_.at(id).remove(); };
  if (order.has_node()) events.on_ending = std::bind_front(&Host::end_members, this, id);
  return events;
}

Run& Host::add_run(Journal::Entry entry, bool is_recovered) {
  const pb::Start& order = entry.order;
  const RunId id = wire::to_model(order.run());
  Slot* slot = order.has_within() ? &node_of(order)->slot() : &slot_named(order.slot());
  const bool awaits_slot = !order.has_within() && (order.own_slot() || slot->config().bootable) &&
                           !entry.record.report().ran();
  if (order.own_slot()) slot = &add_own_slot(id, slot->config(), order);
  if (order.has_node()) networks_.join(id, order.node().network(), is_recovered);
  auto control = make_control(*slot, order);
  Run::Events events = order.has_within() ? events_for_member(id) : events_for_claimant(id, order);
  if (!usage_check_.pending()) usage_check_.start(1s, [this] { check_usage(1s); });
  auto run = std::make_unique<Run>(Run::Services{loop_, journal_, lease_, directory_, tickets_,
                                                 cards_, duties_, config_.limits, config_.memory},
                                   std::move(entry), *slot, std::move(control), std::move(events));
  if (awaits_slot) {
    run->await_slot("");
    tend_soon();
  }
  return *runs_.emplace(id, std::move(run)).first->second;
}

std::unique_ptr<JobControl> Host::make_control(Slot& slot, const pb::Start& order) {
  const RunId id = wire::to_model(order.run());
  const bool is_machine = !slot.driver().capabilities().shares_kernel;
  if (is_machine && !order.has_within())
    return std::make_unique<MachineControl>(loop_, cgroups_, slot, id, order.has_node());
  if (is_machine || !cgroups_.usable()) return std::make_unique<AgentControl>(slot, id);
  const bool is_guest = slot.config().priority == Priority::low && !order.demand().admin();
  return std::make_unique<CgroupControl>(loop_, cgroups_, topology_, order, is_guest);
}

void Host::obey(const pb::ToHost& order) {
  const auto with_run = [this](const pb::RunId& id, const std::function<void(Run&)>& action) {
    if (const auto run = runs_.find(wire::to_model(id)); run != runs_.end()) action(*run->second);
  };
  switch (order.order_case()) {
    case pb::ToHost::kStart:
      return start_run(order.start());
    case pb::ToHost::kProceed:
      return with_run(order.proceed().run(), [&](Run& run) { run.obey(order.proceed()); });
    case pb::ToHost::kHold:
      return with_run(order.hold().run(), [&](Run& run) { run.obey(order.hold()); });
    case pb::ToHost::kSignal:
      return with_run(order.signal().run(), [&](Run& run) { run.obey(order.signal()); });
    case pb::ToHost::kRevision:
      return with_run(order.revision().run(), [&](Run& run) { run.obey(order.revision()); });
    case pb::ToHost::kTicket:
      return with_run(order.ticket().run(),
                      [&](Run& run) { run.set_ticket(order.ticket().cache()); });
    case pb::ToHost::kEnd:
      return with_run(order.end(), [](Run& run) { run.terminate(); });
    case pb::ToHost::kAbort:
      return with_run(order.abort().run(), [&](Run& run) { run.obey(order.abort()); });
    case pb::ToHost::kDiscard:
      return with_run(order.discard(), [](Run& run) { run.abandon("the server has given it up"); });
    case pb::ToHost::kForget:
      if (results_.erase(wire::to_model(order.forget())) > 0)
        journal_.erase(wire::to_model(order.forget()));
      return;
    case pb::ToHost::kLease:
      return lease_.renew(order.lease());
    case pb::ToHost::kJobReply:
      return answer_job(order.job_reply());
    case pb::ToHost::kAssignment:
      return assign(order.assignment());
    case pb::ToHost::kNetwork:
      return networks_.update(order.network());
    case pb::ToHost::kMembers:
      return with_run(order.members().run(),
                      [&](Run& run) { run.set_membership(order.members().membership()); });
    case pb::ToHost::kImagePiece:
      return images_.on_piece(order.image_piece());
    default:
      return;
  }
}

void Host::on_lease_change() {
  for (const auto& [id, run] : runs_) run->follow_lease();
  for (Slot* slot : all_slots()) {
    // A paused machine's clock stands still, and its channel would only fill up.
    if (slot->pace() != driver::Pace::frozen) pass_lease_to(*slot);
  }
}

void Host::pass_lease_to(Slot& slot) {
  if (!lease_.applies() || lease_.has_run_out()) return;
  pb::ToAgent order;
  order.set_lease_ms((lease_.left() + wire::agents_delay).count());
  slot.send(order);
}

void Host::answer_job(const pb::JobCall& reply) {
  pb::ToAgent order;
  *order.mutable_job_reply() = reply;
  if (!reply.has_run()) {
    for (Slot* slot : all_slots()) slot->send(order);
  } else if (const auto run = runs_.find(wire::to_model(reply.run())); run != runs_.end()) {
    run->second->slot().send(order);
  }
}

void Host::on_agent_snapshot(Slot& slot, const pb::FromAgent::Snapshot& snapshot) {
  pass_lease_to(slot);
  std::map<RunId, const pb::AgentRun*> known;
  for (const pb::AgentRun& run : snapshot.runs()) {
    known[wire::to_model(run.run())] = &run;
    if (find_run(slot, run.run()) != nullptr || results_.contains(wire::to_model(run.run())))
      continue;
    pb::ToAgent order;  // left over from a daemon that died, or could not record the result
    *order.mutable_run() = run.run();
    order.mutable_forget();
    slot.send(order);
  }
  for (Run* run : runs_in(slot)) run->on_snapshot(known[run->id()]);
}

void Host::on_agent_report(Slot& slot, const pb::FromAgent& report) {
  if (report.has_snapshot()) {
    on_agent_snapshot(slot, report.snapshot());
  } else if (Run* reported = find_run(slot, report.run().run())) {
    reported->on_report(report.run());
  } else if (Run* paced = find_run(slot, report.pace_set())) {
    paced->on_pace_set();
  } else if (Run* ended = find_run(slot, report.last_words_written())) {
    ended->on_last_words_written();
  } else if (Run* delivered = find_run(slot, report.delivered().run())) {
    delivered->on_delivered(report.delivered().error());
  } else if (find_run(slot, report.job_call().run()) != nullptr) {
    job_calls_.push_back(report.job_call());
    announce();
  }
}

void Host::on_run_ended(RunId run) {
  const Report& result = results_[run] = runs_.at(run)->report();
  log::info("run {} ended with status {}{}{}", to_string(run), result.exit_status(),
            result.reason().empty() ? "" : ": ", result.reason());
  arbiter_.release(run);
  runs_.erase(run);
  own_slots_.erase(run);
  if (std::ranges::any_of(slots_, &Slot::has_outdated_agent)) tend_soon();
  settle();
}

}  // namespace sublet::hostd
