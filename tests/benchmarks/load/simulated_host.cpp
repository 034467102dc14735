#include "tests/benchmarks/load/simulated_host.hpp"

#include <algorithm>
#include <utility>

#include "common/os/machine.hpp"
#include "common/wire/convert.hpp"
#include "common/wire/versions.hpp"

namespace sublet::load {
namespace {

using Report = pb::RunReport;

constexpr std::size_t owners_slot = 0;
constexpr std::size_t guests_slot = 1;

pb::HostDescription describe(unsigned number) {
  pb::HostDescription host;
  host.set_name(SimulatedHost::name_of(number));
  host.set_cpus(8U << (number % 3));
  host.set_memory((4 * gibibyte * host.cpus()) + (number % 7 * mebibyte));
  host.set_sharing(number % 2 == 0 ? "whole" : "split");
  host.set_incarnation("simulated");
  host.set_latest_protocol(wire::latest_protocol);
  for (int card = 0; number % 16 == 0 && card < 4; ++card) host.add_cards()->set_model("card");
  for (const bool is_owners : {true, false}) {
    pb::SlotDescription& slot = *host.add_slots();
    slot.set_name(host.name() + (is_owners ? "-owner" : "-guest"));
    slot.set_driver("simulated");
    slot.set_priority(is_owners ? "high" : "low");
    slot.set_queue(is_owners ? "owner" : "");
    slot.add_properties(number % 5 == 0 ? "infiniband" : "ethernet");
    slot.add_shared_folders("/");
    slot.set_address(host.name());
    slot.set_ip("192.0.2.2");
  }
  return host;
}

}  // namespace

SimulatedHost::SimulatedHost(unsigned number, const Events& events)
    : events_(events),
      description_(describe(number)),
      arbiter_(parse_sharing(description_.sharing()), description_.cpus(), description_.memory(),
               {{Priority::high}, {Priority::low}},
               {[](RunId) { return hostd::Footprint(); }, [](RunId) { return Milliseconds(); },
                [](RunId) { return false; }}),
      usage_reported_at_(os::uptime() - Seconds(number % 100)) {
  for (const std::size_t slot : {owners_slot, guests_slot}) arbiter_.set_up(slot, true);
  arbiter_.set_cards(std::vector<bool>(description_.cards_size(), true));
}

std::string SimulatedHost::name_of(unsigned number) { return fmt::format("sim{:06}", number); }

void SimulatedHost::greet(Send send) {
  send_ = std::move(send);
  reported_states_.assign(2, std::nullopt);
  for (const auto& [id, run] : runs_) changed_.push_back(id);
  pb::Request hello;
  hello.set_version(wire::base_protocol);
  pb::FromHost& snapshot = *hello.mutable_host_hello();
  *snapshot.mutable_description() = description_;
  snapshot.mutable_ping()->set_lease_ms(lease_.length_ms());
  add_news(snapshot);
  send_(hello);
}

void SimulatedHost::lose_link() {
  send_ = nullptr;
  is_accepted_ = false;
}

void SimulatedHost::obey(const pb::ToHost& order) {
  if (order.has_refusal()) fail("the server refuses {}: {}", name(), order.refusal());
  if (order.has_lease()) {
    lease_ = order.lease();
    if (!std::exchange(is_accepted_, true)) events_.on_accepted();
    return;
  }
  if (order.has_start()) start(order.start());
  if (const RunId id = wire::to_model(order.proceed().run()); is_live(id)) arbiter_.proceed(id);
  if (order.has_end()) end(wire::to_model(order.end()), Report::FINISHED);
  if (order.has_abort()) end(wire::to_model(order.abort().run()), Report::FINISHED);
  if (order.has_discard()) end(wire::to_model(order.discard()), Report::LOST);
  if (order.has_forget()) return void(runs_.erase(wire::to_model(order.forget())));
  if (const RunId id = wire::to_model(order.hold().run()); is_live(id)) {
    runs_.at(id).is_held = order.hold().held();
    set_phase(id);
  }
  report();
}

void SimulatedHost::start(const pb::Start& order) {
  const RunId id = wire::to_model(order.run());
  const auto [entry, is_new] = runs_.try_emplace(id);
  if (!is_new) return;
  Run& run = entry->second;
  *run.report.mutable_run() = order.run();
  changed_.push_back(id);
  const bool is_owners = order.slot() == description_.slots(owners_slot).name();
  if (arbiter_.request({id, is_owners ? owners_slot : guests_slot, wire::to_model(order.demand()),
                        order.rerunnable(), order.program().has_parallel()})) {
    run.report.set_phase(Report::ENDED);
    return run.report.set_outcome(Report::REFUSED);
  }
  run.cpus = order.demand().cpus();
  events_.on_claim(static_cast<int>(run.cpus));
  if (order.program().parallel().index() == 0) events_.on_start(*this, id, is_owners);
}

bool SimulatedHost::is_live(RunId id) const {
  return runs_.contains(id) && runs_.at(id).report.phase() != Report::ENDED;
}

bool SimulatedHost::finish(RunId id) {
  if (!is_live(id)) return false;
  end(id, Report::FINISHED);
  report();
  return true;
}

void SimulatedHost::end(RunId id, Report::Outcome outcome) {
  if (!is_live(id)) return;
  Report& report = runs_.at(id).report;
  report.set_phase(Report::ENDED);
  report.set_outcome(report.ran() ? outcome : Report::REFUSED);
  if (report.outcome() == Report::FINISHED) report.set_exit_status(0);
  arbiter_.release(id);
  events_.on_claim(-static_cast<int>(runs_.at(id).cpus));
  changed_.push_back(id);
}

void SimulatedHost::carry_out(const hostd::Order& order) {
  if (!is_live(order.run)) return;
  Run& run = runs_.at(order.run);
  if (const auto* start = std::get_if<hostd::order::Start>(&order.what)) {
    run.report.mutable_cpus()->Assign(start->cpus.begin(), start->cpus.end());
    run.report.mutable_cards()->Assign(start->cards.begin(), start->cards.end());
    run.report.set_ran(true);
    run.started_at = os::uptime();
    launched_.push_back(order.run);
  } else if (const auto* stop = std::get_if<hostd::order::Stop>(&order.what)) {
    run.is_displaced = true;
    run.report.set_preempted_by(stop->by);
    arbiter_.stopped(order.run);
  } else if (std::holds_alternative<hostd::order::Resume>(order.what)) {
    run.is_displaced = false;
  } else if (std::holds_alternative<hostd::order::MoveMemoryOut>(order.what)) {
    arbiter_.memory_moved(order.run, true);
  } else {
    end(order.run, Report::EVICTED);
  }
  set_phase(order.run);
}

void SimulatedHost::set_phase(RunId id) {
  Run& run = runs_.at(id);
  if (run.report.phase() == Report::ENDED || !run.report.ran()) return;
  run.report.set_phase(run.is_displaced || run.is_held ? Report::STOPPED : Report::RUNNING);
  run.report.set_held(run.is_held && !run.is_displaced);
  changed_.push_back(id);
}

void SimulatedHost::add_news(pb::FromHost& message) {
  const HostLoad load = arbiter_.load();
  for (std::size_t index = 0; index < reported_states_.size(); ++index) {
    const SlotState state = state_of(load, index);
    if (std::exchange(reported_states_[index], state) == state) continue;
    pb::SlotReport& slot = *message.add_slots();
    slot.set_name(description_.slots(static_cast<int>(index)).name());
    slot.set_state(std::string(sublet::name_of(state)));
  }
  std::ranges::sort(changed_);
  changed_.erase(std::unique(changed_.begin(), changed_.end()), changed_.end());
  for (const RunId id : std::exchange(changed_, {})) {
    const auto run = runs_.find(id);
    if (run == runs_.end()) continue;
    Report& report = *message.add_runs() = run->second.report;
    if (report.ran()) report.set_walltime_ms((os::uptime() - run->second.started_at).count());
  }
}

// A real host reports a launch twice: the second time with what its agent has said.
void SimulatedHost::report() {
  for (auto orders = arbiter_.settle(); !orders.empty(); orders = arbiter_.settle()) {
    for (const hostd::Order& order : orders) carry_out(order);
  }
  pb::FromHost news;
  add_news(news);
  if (send_ && news.slots_size() + news.runs_size() > 0) send_(news);
  for (const RunId id : std::exchange(launched_, {})) {
    runs_.at(id).report.set_session(1);
    runs_.at(id).report.set_task_port(1);
    changed_.push_back(id);
  }
  if (!changed_.empty()) report();
}

void SimulatedHost::ping() {
  if (!is_accepted_) return;
  pb::FromHost message;
  message.mutable_ping()->set_sent_ms(os::uptime().count());
  message.mutable_ping()->set_lease_ms(lease_.length_ms());
  if (os::uptime() >= usage_reported_at_ + Seconds(lease_.usage_interval_s())) {
    usage_reported_at_ = os::uptime();
    for (const auto& [id, run] : runs_) changed_.push_back(id);
    add_news(message);
  }
  send_(message);
}

}  // namespace sublet::load
