// A run until it is launched, and what its agent says. When it runs is in run_pace.cpp, and how it
// ends in run_ending.cpp.
#include "hostd/runs/run.hpp"

#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/wire/convert.hpp"
#include "hostd/limits/limits.hpp"

namespace sublet::hostd {
namespace {

std::uint64_t process_limit_of(const pb::Start& order, const LimitConfig& limits) {
  if (order.demand().admin() || limits.max_processes == 0) return order.process_limit();
  return order.process_limit() == 0 ? limits.max_processes
                                    : std::min(order.process_limit(), limits.max_processes);
}

}  // namespace

Run::Run(const Services& services, Journal::Entry entry, Slot& slot,
         std::unique_ptr<JobControl> control, Events events)
    : journal_(services.journal),
      lease_(services.lease),
      order_(std::move(entry.order)),
      record_(std::move(entry.record)),
      slot_(slot),
      control_(std::move(control)),
      events_(std::move(events)),
      credentials_(services.loop, services.directory, services.tickets, order_,
                   {.on_complete = [this] { on_credentials(); },
                    .on_unknown_user = [this] { on_unknown_user(); },
                    .on_failure =
                        [this](const std::string& why) {
                          if (!record_.report().ran() || launch_ != Launch::done)
                            fail_to_start(why);
                        }}),
      cards_(services.cards, slot, order_),
      duties_(services.duties, order_),
      process_limit_(process_limit_of(order_, services.limits)),
      host_memory_(services.host_memory),
      time_limit_(services.loop),
      stop_deadline_(services.loop),
      move_deadline_(services.loop),
      ending_step_(services.loop),
      emptying_(services.loop) {
  apply_revision();
}

RunId Run::id() const { return wire::to_model(order_.run()); }

bool Run::is_guest() const {
  return slot_.config().priority == Priority::low && !order_.demand().admin();
}

std::vector<unsigned> Run::cards() const {
  return {record_.report().cards().begin(), record_.report().cards().end()};
}

Milliseconds Run::walltime() const {
  if (!record_.report().ran() || launch_ != Launch::done) return {};
  const auto until =
      is_stopped() ? record_.stopped_at_ms() : ended_at_.value_or(os::uptime()).count();
  const auto stopped = static_cast<std::int64_t>(record_.report().stopped_ms());
  return Milliseconds(std::max<std::int64_t>(until - record_.started_at_ms() - stopped, 0));
}

pb::RunReport Run::report() const {
  pb::RunReport report = record_.report();
  if (report.phase() == pb::RunReport::ENDED) return report;
  if (awaits_slot()) report.set_reason(*awaited_);
  if (is_ending()) report.clear_serves();
  report.set_booted(order_.has_node() && !awaited_ && credentials_.are_complete());
  report.set_walltime_ms(walltime().count());
  if (is_stopped())
    report.set_stopped_ms(report.stopped_ms() + os::uptime().count() - record_.stopped_at_ms());
  return report;
}

// A full disk must not keep an owner waiting, so the change goes ahead unrecorded.
bool Run::save() {
  events_.on_change();
  try {
    journal_.update(record_);
    return true;
  } catch (const Error& error) {
    log::warning("{}", error.what());
    return false;
  }
}

// A run that the host cannot control must not go on, and must not take the daemon with it.
void Run::guarded(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    log::warning("run {}: {}", to_string(id()), error.what());
    if (!is_ending()) abandon(error.what());
  }
}

pb::ToAgent Run::message() const {
  pb::ToAgent message;
  *message.mutable_run() = order_.run();
  return message;
}

void Run::recover() {
  fenced_ = needs_lease() && lease_.has_run_out();
  if (record_.report().ran()) {
    if (!record_.report().cards_parked()) cards_.adopt(cards(), record_.uid());
    control_->lift_memory_limit(record_.report().cards_parked());
    if (record_.moves_cards() && !record_.has_ending())
      abandon("its host daemon died while its GPUs' contents were being moved");
    update_phase(is_displaced(), os::uptime() + (fenced_ ? lease_.left() : Milliseconds()));
    apply_pace();
  } else if (fenced_) {
    return abandon("its host has lost the server");
  }
  if (record_.has_ending()) pursue_ending();
}

void Run::on_credentials() {
  if (is_ending()) return;
  if (launch_ != Launch::done) return advance_launch();
  if (record_.report().ran()) return send_ticket();
  if (awaited_) return events_.on_account();
  if (!(order_.program().has_parallel() || order_.has_node()) || record_.proceeds())
    return events_.on_ready();
  events_.on_change();  // tells the server that its room is reserved
}

void Run::await_slot(const std::string& why) {
  if (std::exchange(awaited_, why).value_or("") != why) events_.on_change();
}

void Run::on_slot_ready() {
  await_slot("");
  awaited_.reset();
  if (credentials_.are_complete()) on_credentials();
}

// The server tries another host, and does not hold this against the job. In a cluster there may be
// no other.
void Run::on_unknown_user() {
  if (record_.report().ran() && launch_ == Launch::done) return;
  const std::string why =
      fmt::format("the user {} has no account on {}", order_.user(), os::host_name());
  if (order_.has_within()) return fail_to_start(why);
  record_.mutable_report()->set_no_account(true);
  abandon(why);
}

void Run::obey(const pb::ToHost::Proceed& order) {
  if (record_.proceeds()) return;
  record_.set_proceeds(true);
  *record_.mutable_roster() = order.roster();
  save();
  if (credentials_.are_complete()) on_credentials();
}

void Run::obey(const pb::ToHost::Signal& order) {
  if (record_.report().ran() && launch_ == Launch::done && !closing_)
    guarded([&] { control_->signal(order.number()); });
}

void Run::obey(const pb::ToHost::Revision& order) {
  if (closing_) return;
  *record_.mutable_revision() = order;
  apply_revision();
  save();
  if (record_.report().ran() && !is_ending()) arm_time_limit();
}

void Run::apply_revision() {
  const pb::ToHost::Revision& revision = record_.revision();
  if (revision.has_walltime_s()) order_.set_walltime_s(revision.walltime_s());
  if (revision.has_kill_delay_s()) order_.set_kill_delay_s(revision.kill_delay_s());
}

void Run::send_ticket() {
  if (!credentials_.are_complete() || credentials_.ticket().empty()) return;
  pb::ToAgent renewal = message();
  renewal.set_ticket(credentials_.ticket());
  slot_.send(renewal);
}

void Run::set_membership(const pb::Membership& membership) {
  *order_.mutable_node()->mutable_membership() = membership;
  send_membership();
}

// The agent ignores one that is no newer than its own.
void Run::send_membership() {
  if (order_.node().first_id() == 0) return;
  pb::ToAgent order = message();
  *order.mutable_membership() = order_.node().membership();
  slot_.send(order);
}

void Run::obey(const order::Start& order) {
  if (is_ending()) return;
  pb::RunReport& report = *record_.mutable_report();
  report.mutable_cpus()->Assign(order.cpus.begin(), order.cpus.end());
  report.mutable_cards()->Assign(order.cards.begin(), order.cards.end());
  report.set_phase(pb::RunReport::RUNNING);
  report.set_ran(true);
  record_.set_uid(credentials_.account().uid());
  record_.set_agent_instance(slot_.agent_instance());
  events_.on_change();
  launch_ = Launch::needs_cards;
  advance_launch();
}

// Goes as far as it can. The cards come before the prologue, which may want to look at them.
void Run::advance_launch() {
  if (is_ending() || !credentials_.are_complete()) return;
  if (launch_ == Launch::needs_cards && cards().empty()) launch_ = Launch::needs_duties;
  if (launch_ == Launch::needs_duties && !duties_.has_any()) launch_ = Launch::ready;
  if (launch_ == Launch::needs_cards) {
    launch_ = Launch::acquiring;
    cards_.acquire(cards(), record_.uid(), this_step_.guard([this](const std::string& error) {
      if (!error.empty()) return abandon(error);
      launch_ = Launch::needs_duties;
      advance_launch();
    }));
  } else if (launch_ == Launch::needs_duties) {
    launch_ = Launch::preparing;
    duties_.prepare(credentials_.account(), record_.report(),
                    this_step_.guard(std::bind_front(&Run::on_prepared, this)));
  } else if (launch_ == Launch::ready && !is_stopped()) {
    launch_ = Launch::done;
    record_.set_started_at_ms(os::uptime().count() -
                              static_cast<std::int64_t>(record_.report().stopped_ms()));
    launch();
    arm_time_limit();
  }
}

void Run::on_prepared(const std::optional<RunDuties::Objection>& objection) {
  if (!objection) {
    launch_ = Launch::ready;
    return advance_launch();
  }
  if (!objection->is_final) return fail_to_start(objection->why);
  Ending ending;
  ending.set_exit_status(exit_status::not_started);
  ending.set_reason(objection->why);
  *record_.mutable_ending() = ending;
  close();
}

void Run::launch() {
  try {
    if (wire::protocol_needed(order_.program()) > slot_.agent_protocol())
      fail("slot {} has an agent that is too old for this job, until its other jobs have ended",
           slot_.config().name);
    if (!slot_.driver().capabilities().has_agent) record_.mutable_report()->set_serves(true);
    journal_.update(record_);  // unrecorded, it could be launched twice
    pb::ToAgent order = message();
    pb::ToAgent::Launch& launch = *order.mutable_launch();
    *launch.mutable_program() = order_.program();
    if (record_.roster().nodes_size() > 0)
      launch.mutable_program()->mutable_parallel()->mutable_roster()->MergeFrom(record_.roster());
    *launch.mutable_account() = credentials_.account();
    launch.set_is_node(order_.has_node());
    if (order_.node().first_id() != 0) {
      launch.mutable_account()->Clear();  // root
      *launch.mutable_membership() = order_.node().membership();
    }
    launch.set_ticket(credentials_.ticket());
    launch.set_memory_limit(order_.demand().memory());
    launch.set_swap_limit(order_.demand().swap());
    launch.set_process_limit(process_limit_);
    launch.set_expendable(is_guest());
    launch.set_needs_lease(needs_lease());
    launch.set_has_own_root(slot_.config().has_own_root() || slot_.driver().machine() != nullptr);
    std::vector<os::Fd> descriptors = control_->prepare(launch);
    control_->pin(wire::cpus_of(record_.report()));
    cards_.equip(launch, control_->cgroup());
    duties_.equip(launch);
    launch.set_descriptor_count(static_cast<std::uint32_t>(descriptors.size()));
    slot_.send(order, std::move(descriptors));
  } catch (const Error& error) {
    fail_to_start(error.what());
  }
}

void Run::fail_to_start(const std::string& why) {
  pb::AgentRun failure;
  failure.set_ended(true);
  failure.set_start_failure(why);
  on_report(failure);
}

void Run::on_report(const pb::AgentRun& report) {
  if (closing_) return;
  control_->on_report(report);
  if (report.session() != record_.report().session()) {
    record_.mutable_report()->set_session(report.session());
    record_.mutable_report()->set_task_port(report.task_port());
    events_.on_change();
  }
  if (report.serves() && !record_.report().serves()) {
    record_.mutable_report()->set_serves(true);
    save();
  }
  if (report.braked()) adjust_pace();
  if (!report.ended()) return;
  if (order_.has_node() && !record_.has_ending() && report.start_failure().empty()) {
    record_.mutable_ending()->set_outcome(pb::RunReport::LOST);
    record_.mutable_ending()->set_reason(
        fmt::format("{} was shut down from within", order_.node().name()));
  }
  result_ = report;
  ended_at_ = os::uptime() -
              Milliseconds(std::min<std::uint64_t>(report.ended_ms_ago(), os::uptime().count()));
  close();
}

void Run::on_snapshot(const pb::AgentRun* report) {
  if (delivering_) return report == nullptr ? on_delivered("its slot was restarted") : deliver();
  if (closing_ || !record_.report().ran()) return;
  if (launch_ != Launch::done) return record_.set_agent_instance(slot_.agent_instance());
  control_->on_snapshot();
  if (record_.agent_instance() == 0) record_.set_agent_instance(slot_.agent_instance());
  if (record_.agent_instance() != slot_.agent_instance()) {
    return on_slot_lost(fmt::format("slot {} was restarted", slot_.config().name));
  }
  if (report != nullptr) {
    on_report(*report);
    send_ticket();
    send_membership();
  } else if (record_.has_ending() || fenced_) {
    record_.mutable_report()->set_ran(false);
    close();
  } else {
    launch_ = Launch::needs_cards;
    advance_launch();
  }
  if (closing_) return;
  if (!killing_) apply_pace();
  if (record_.has_ending()) pursue_ending();
}

void Run::update_usage() {
  accumulate(*record_.mutable_report()->mutable_usage(), control_->measure());
}

}  // namespace sublet::hostd
