// The model of the host daemon: its runs, between the arbiter and the driver.
#include "common/wire/convert.hpp"
#include "tests/faults/host.hpp"

namespace sublet::faults {
namespace {

using Process = Machine::Process;
using Phase = hostd::Arbiter::Phase;

constexpr Milliseconds patience_for_stopping = 5ms;
constexpr Milliseconds patience_for_dying = 2s;
constexpr Milliseconds patience_for_moving = 10s;

std::size_t slot_of(const pb::Start& order) { return order.slot().ends_with("owner") ? 0 : 1; }

std::vector<unsigned> cards_of(const pb::RunReport& report) {
  return {report.cards().begin(), report.cards().end()};
}

}  // namespace

hostd::ClaimRequest Host::claim_for(const Run& run) const {
  const pb::Start& order = run.order;
  return {wire::to_model(order.run()), slot_of(order),    wire::to_model(order.demand()),
          order.rerunnable(),          !run.report.ran(), order.own_slot()};
}

void Host::start_run(const pb::Start& order) {
  const RunId id = wire::to_model(order.run());
  time_.trace("{} is told to start {} in {}, with {} CPUs and {}", name(), to_string(id),
              order.slot(), order.demand().cpus(), format_size(order.demand().memory()));
  if (runs_.contains(id) || results_.contains(id) || refusals_.contains(id)) return;
  if (has_lease_run_out()) return refuse(order, "its host had lost the server");
  Run run{order};
  *run.report.mutable_run() = order.run();
  if (const auto obstacle = arbiter_->request(claim_for(run)))
    return refuse(order, std::string(describe(*obstacle)));
  runs_[id] = std::move(run);
  reconcile_soon(id);
}

void Host::refuse(const pb::Start& order, const std::string& why) {
  time_.trace("{} refuses: {}", name(), why);
  Report& report = refusals_[wire::to_model(order.run())];
  *report.mutable_run() = order.run();
  report.set_phase(Report::ENDED);
  report.set_outcome(Report::REFUSED);
  report.set_reason(why);
}

void Host::recover_runs() {
  for (auto& [id, run] : runs_) {
    const Phase phase = !run.report.ran()  ? Phase::waiting
                        : run.is_displaced ? Phase::stopped
                                           : Phase::running;
    arbiter_->restore(claim_for(run), phase, wire::cpus_of(run.report));
    arbiter_->restore_cards(id, cards_of(run.report), run.report.cards_parked());
    if (run.moves_cards) end(id, run, {Report::LOST, "its daemon died while its cards were moved"});
    if (run.is_displaced && machine_.find(id) != nullptr) machine_.set_running(id, false);
    reconcile_soon(id);
  }
}

Host::Fate Host::next_fate() {
  return time_.fault_in(6) ? static_cast<Fate>(1 + time_.below(3)) : Fate::succeeds;
}

void Host::later(Milliseconds delay, RunId id, std::function<void(Run&)> action) {
  time_.after(delay, daemon_, [this, id, action = std::move(action)] {
    if (!runs_.contains(id)) return;
    action(runs_.at(id));
    settle();
  });
}

void Host::settle() {
  for (std::size_t slot = 0; slot < agents_.size(); ++slot)
    arbiter_->set_up(slot, agents_[slot] != 0);
  for (const hostd::Order& order : arbiter_->settle()) {
    constexpr std::array verbs{"start", "resume", "stop", "move out", "park", "evict"};
    time_.trace("{} decides to {} {}", name(), verbs.at(order.what.index()), to_string(order.run));
    std::visit([&](const auto& what) { obey(order.run, runs_.at(order.run), what); }, order.what);
  }
  send_news();
}

void Host::obey(RunId id, Run& run, const hostd::order::Start& order) {
  if (run.ending) return;
  run.report.mutable_cpus()->Assign(order.cpus.begin(), order.cpus.end());
  run.report.mutable_cards()->Assign(order.cards.begin(), order.cards.end());
  run.report.set_ran(true);
  run.agent = agents_[slot_of(run.order)];
  reconcile_soon(id);
}

void Host::obey(RunId id, Run& run, const hostd::order::Resume& order) {
  run.report.mutable_cpus()->Assign(order.cpus.begin(), order.cpus.end());
  run.report.set_cards_parked(false);
  run.is_displaced = false;
  if (Process* process = machine_.find(id)) process->memory_is = Process::Memory::resident;
  reconcile_soon(id);
}

// The freeze takes hold whether or not the driver says so.
void Host::obey(RunId id, Run& run, const hostd::order::Stop& order) {
  run.is_displaced = true;
  run.report.set_preempted_by(order.by);
  run.report.set_preemptions(run.report.preemptions() + 1);
  const Milliseconds delay = time_.between(1ms, 4ms);
  later(delay, id, [this, id](Run& stopped) { reconcile(id, stopped); });
  later(next_fate() == Fate::succeeds ? delay : patience_for_stopping, id,
        [this, id](Run&) { arbiter_->stopped(id); });
}

void Host::obey(RunId id, Run& run, const hostd::order::MoveMemoryOut& /*order*/) {
  Process* leaving = machine_.find(id);
  if (run.ending || leaving == nullptr) return;
  leaving->memory_is = Process::Memory::leaving;
  const Fate fate = next_fate();
  const bool answers = fate == Fate::succeeds || fate == Fate::fails;
  later(answers ? time_.between(5ms, 2s) : patience_for_moving, id,
        [=, this, round = run.report.preemptions()](const Run& moved) {
          Process* process = machine_.find(id);
          if (!moved.is_displaced || moved.report.preemptions() != round || process == nullptr)
            return;
          const bool has_left = fate == Fate::succeeds || fate == Fate::succeeds_silently;
          process->memory_is = has_left ? Process::Memory::out : Process::Memory::resident;
          arbiter_->memory_moved(id, fate == Fate::succeeds);
        });
}

void Host::obey(RunId id, Run& run, const hostd::order::ParkCards& /*order*/) {
  if (run.ending) return;
  run.moves_cards = true;
  // Its memory is moved afterwards, and until then the kernel pages it out as the owner needs.
  if (Process* process = machine_.find(id); process != nullptr && swap_ > 0)
    process->memory_is = Process::Memory::leaving;
  const Fate fate = next_fate();
  const bool answers = fate == Fate::succeeds || fate == Fate::fails;
  later(answers ? time_.between(5ms, 2s) : patience_for_moving, id, [=, this](Run& parked) {
    Process* process = machine_.find(id);
    if (process != nullptr && (fate == Fate::succeeds || fate == Fate::succeeds_silently))
      process->cards.clear();
    if (process != nullptr) process->memory_is = Process::Memory::resident;
    parked.moves_cards = false;
    parked.report.set_cards_parked(fate == Fate::succeeds);
    arbiter_->cards_parked(id, fate == Fate::succeeds);
  });
}

void Host::obey(RunId id, Run& run, const hostd::order::Evict& order) {
  run.report.set_preempted_by(order.by);
  end(id, run, {Report::EVICTED, "the owner needed its room"});
  later(patience_for_dying, id, [this, id](Run&) { arbiter_->overdue(id); });
}

void Host::end(RunId id, Run& run, Ending ending) {
  if (!run.ending) run.ending = std::move(ending);
  if (machine_.find(id) != nullptr) machine_.kill(id);
  reconcile_soon(id);
}

void Host::reconcile_soon(RunId id) {
  if (arbiter_) later(time_.between(0ms, 3ms), id, [this, id](Run& run) { reconcile(id, run); });
}

bool Host::is_stopped(const Run& run) const {
  return run.is_displaced || run.is_held || (run.order.rerunnable() && has_lease_run_out());
}

// Takes the next step from what the journal wants and what the machine has.
void Host::reconcile(RunId id, Run& run) {
  const std::uint64_t agent = agents_[slot_of(run.order)];
  const bool is_fenced = run.order.rerunnable() && has_lease_run_out();
  if (run.report.ran() && run.agent != agent) {
    if (!run.ending) run.ending = {Report::LOST, "its slot has died"};
    return conclude(id, run);
  }
  Process* process = machine_.find(id);
  if (process == nullptr && (run.ending || is_fenced || agent == 0)) {
    if (!run.ending) run.ending = {Report::LOST, "it could not be launched"};
    run.report.set_ran(false);
    return conclude(id, run);
  }
  if (!run.report.ran()) {
    if (!run.awaits_leave()) arbiter_->proceed(id);
    return;
  }
  if (process == nullptr) return is_stopped(run) ? void() : launch(id, run);
  if (process->state == Process::State::dead) return conclude(id, run);
  if (run.ending) return;
  run.report.set_task_port(run.order.program().has_parallel() ? 1024 : 0);
  run.report.set_serves(run.order.has_node());
  if (!run.is_displaced) {
    process->cpus = wire::cpus_of(run.report);
    process->cards = cards_of(run.report);
  }
  machine_.set_running(id, !is_stopped(run));
}

// After a silence, the agent's next snapshot tells what has become of it.
void Host::launch(RunId id, Run& run) {
  const Fate fate = next_fate();
  if (fate == Fate::fails) return end(id, run, {Report::FAILED_TO_START, "the driver has failed"});
  later(fate == Fate::succeeds ? 0ms : time_.between(1s, 5s), id,
        [this, id](Run& launched) { reconcile(id, launched); });
  if (fate == Fate::hangs) return;
  const pb::Start& order = run.order;
  const bool is_script = !order.has_node() && order.program().parallel().index() == 0;
  machine_.launch(id, {.slot = slot_of(order),
                       .is_script = is_script,
                       .needs_lease = order.rerunnable(),
                       .work = Milliseconds(is_script ? std::stoi(order.program().script()) : 0),
                       .memory = order.demand().memory(),
                       .cpus = wire::cpus_of(run.report),
                       .cards = cards_of(run.report),
                       .network_id = order.node().network().id(),
                       .network = order.node().network().serial()});
  machine_.set_running(id, true);
}

void Host::conclude(RunId id, Run& run) {
  const Process* process = machine_.find(id);
  Ending ending = process != nullptr && process->has_finished ? Ending() : run.ending.value();
  if (!run.report.ran() && ending.outcome != Report::FAILED_TO_START)
    ending.outcome = Report::REFUSED;
  Report& result = results_[id] = run.report;
  result.set_phase(Report::ENDED);
  result.set_outcome(ending.outcome);
  result.set_reason(ending.reason);
  if (ending.outcome == Report::FINISHED) result.set_exit_status(ending.exit_status);
  time_.trace("{} ends {} as {}: {}", name(), to_string(id), Report::Outcome_Name(ending.outcome),
              ending.reason);
  machine_.forget(id);
  arbiter_->release(id);
  runs_.erase(id);
}

pb::RunReport Host::report_of(const Run& run) const {
  Report report = run.report;
  report.set_booted(run.order.has_node());
  if (!report.ran()) return report;
  report.set_phase(is_stopped(run) ? Report::STOPPED : Report::RUNNING);
  report.set_held(is_stopped(run) && !run.is_displaced);
  return report;
}

std::optional<RunId> Host::forgotten_victim() const {
  const auto is_in_the_way = [](const auto& entry) {
    const Run& run = entry.second;
    return slot_of(run.order) == 0 || run.ending || run.moves_cards;
  };
  if (!arbiter_ || is_reclaimed_ || std::ranges::any_of(runs_, is_in_the_way)) return std::nullopt;
  const auto victim =
      std::ranges::find_if(runs_, [](const auto& entry) { return entry.second.is_displaced; });
  return victim == runs_.end() ? std::nullopt : std::optional(victim->first);
}

}  // namespace sublet::faults
