// The model of the host daemon: its life, its link and its lease.
#include "tests/faults/host.hpp"

#include "common/wire/convert.hpp"
#include "common/wire/heartbeat.hpp"
#include "common/wire/versions.hpp"

namespace sublet::faults {
namespace {

constexpr unsigned cards = 2;

}  // namespace

Host::Host(Timeline& time, Machine::Tally& tally, std::string name, Dial dial)
    : time_(time),
      dial_(std::move(dial)),
      preempt_(time.one_in(4) ? PreemptMode::requeue : PreemptMode::freeze),
      swap_(time.one_in(2) ? 2 * memory : 0),
      machine_(time, tally, [this](RunId id) { reconcile_soon(id); }) {
  description_.set_name(name);
  description_.set_cpus(cpus);
  description_.set_memory(memory);
  description_.set_sharing(time.one_in(2) ? "whole" : "split");
  description_.set_incarnation("1");
  description_.set_latest_protocol(wire::latest_protocol);
  description_.mutable_fabric()->set_address("192.0.2." + name.substr(1));
  description_.mutable_fabric()->set_mtu(1500);
  for (unsigned card = 0; card < cards; ++card) description_.add_cards()->set_model("card");
  for (const bool is_owners : {true, false}) {
    pb::SlotDescription& slot = *description_.add_slots();
    slot.set_name(name + (is_owners ? "-owner" : "-guest"));
    slot.set_driver("lxc");
    slot.set_priority(is_owners ? "high" : "low");
    slot.set_queue(is_owners ? "owner" : "");
    slot.set_requeues(!is_owners && preempt_ == PreemptMode::requeue);
    slot.set_address(name);
    slot.set_ip(description_.fabric().address());
    slot.set_pool("images");
  }
  time_.after(0ms, [this] { start_daemon(); });
}

void Host::start_daemon() {
  time_.trace("{} starts its daemon", name());
  const auto footprint = [this](RunId id) {
    const Machine::Process* process = machine_.find(id);
    const bool is_resident =
        process != nullptr && process->memory_is != Machine::Process::Memory::out;
    return hostd::Footprint{is_resident ? process->memory : 0, swap_};
  };
  arbiter_.emplace(parse_sharing(description_.sharing()), cpus, memory,
                   std::vector<hostd::SlotPolicy>{{Priority::high}, {Priority::low, preempt_}},
                   hostd::Arbiter::Gauges{footprint, [](RunId id) { return Seconds(id.job % 7); },
                                          [](RunId id) { return id.job % 2 == 0; }});
  arbiter_->set_cards(std::vector<bool>(cards, true));
  arbiter_->set_reclaimed(is_reclaimed_);
  recover_runs();
  watch_lease();
  settle();
  dial();
}

void Host::crash_daemon(bool with_power_cut) {
  if (!arbiter_) return;
  time_.trace("{} loses its {}", name(), with_power_cut ? "power" : "daemon");
  lose_link(with_power_cut);
  daemon_.renew();
  arbiter_.reset();
  refusals_.clear();
  time_.after(time_.between(0ms, time_.one_in(4) ? 70s : 1s), [this] { start_daemon(); });
  if (!with_power_cut) return;
  description_.set_incarnation(std::to_string(++boots_));
  lease_ = {};
  for (std::size_t slot = 0; slot < agents_.size(); ++slot) {
    machine_.wipe_slot(slot);
    agents_[slot] = ++boots_;
  }
  // The journal is not synced.
  std::erase_if(results_, [this](const auto&) { return time_.one_in(2); });
  for (auto& [id, run] : std::exchange(runs_, {})) {
    if (time_.one_in(2)) continue;
    run.report.set_phase(Report::ENDED);
    run.report.set_outcome(Report::LOST);
    run.report.set_reason("the host was restarted");
    results_[id] = run.report;
  }
}

void Host::lose_slot(std::size_t slot) {
  if (std::exchange(agents_[slot], 0) == 0) return;
  time_.trace("{} loses slot {}", name(), slot);
  machine_.wipe_slot(slot);
  const auto notice = [this] {
    if (!arbiter_) return;
    for (const auto& [id, run] : runs_) reconcile_soon(id);
    settle();
  };
  notice();
  time_.after(time_.between(0ms, 10s), [this, slot, notice] {
    if (agents_[slot] == 0) agents_[slot] = ++boots_;
    notice();
  });
}

void Host::cut_off(Milliseconds length) {
  time_.trace("{} is cut off for {} ms", name(), length.count());
  cut_until_ = time_.now() + length;
  if (!link_) return;
  link_->to_host.is_lost |= !time_.one_in(4);
  link_->to_server.is_lost |= !time_.one_in(4);
}

void Host::reclaim(Milliseconds length) {
  const auto set = [this](bool reclaimed) {
    time_.trace("{} is {}", name(), reclaimed ? "reclaimed" : "released");
    is_reclaimed_ = reclaimed;
    if (!arbiter_) return;
    arbiter_->set_reclaimed(reclaimed);
    settle();
  };
  set(true);
  time_.after(length, [set] { set(false); });
}

void Host::dial() {
  const auto connection = std::make_shared<Connection>();
  if (time_.now() < cut_until_ || !dial_(connection))
    return time_.after(time_.between(200ms, 3s), daemon_, [this] { dial(); });
  link_ = connection;
  link_->to_host.receive = [this](const pb::ToHost& order) {
    await_message();
    obey(order);
    settle();
  };
  link_->to_host.on_close = [this] { lose_link(); };
  await_message();
  send_news(true);
}

void Host::lose_link(bool silently) {
  if (!link_) return;
  time_.trace("{} has lost its link", name());
  hang_up(time_, link_, link_->to_host, link_->to_server, silently);
  link_.reset();
  silence_.renew();
  ping_.renew();
  time_.after(time_.between(0ms, 100ms), daemon_, [this] { dial(); });
}

void Host::await_message() {
  silence_.renew();
  time_.after(wire::longest_silence(lease_ > 0ms ? lease_ : wire::endless_lease), silence_,
              [this] { lose_link(); });
}

void Host::add_ping(pb::FromHost& message) const {
  message.mutable_ping()->set_sent_ms(time_.now().count());
  message.mutable_ping()->set_lease_ms(lease_.count());
}

void Host::send_news(bool is_snapshot) {
  if (!link_) return;
  pb::FromHost news;
  const HostLoad load = arbiter_->load();
  for (int slot = 0; slot < description_.slots_size(); ++slot) {
    pb::SlotReport& report = *news.add_slots();
    report.set_name(description_.slots(slot).name());
    report.set_state(
        std::string(name_of(agents_[slot] == 0 ? SlotState::down : state_of(load, slot))));
  }
  news.mutable_reclaims();
  if (is_reclaimed_) news.mutable_reclaims()->add_claims()->set_user("olga");
  if (const std::string state = news.SerializeAsString();
      std::exchange(reported_state_, state) == state && !is_snapshot)
    news.Clear();

  std::map<RunId, std::string> before = std::exchange(reported_runs_, {});
  const auto add = [&](RunId id, const Report& report) {
    const std::string& bytes = reported_runs_[id] = report.SerializeAsString();
    if (is_snapshot || before[id] != bytes) *news.add_runs() = report;
  };
  for (const auto& [id, run] : runs_) add(id, report_of(run));
  for (const auto& [id, result] : results_) add(id, result);
  for (const auto& [id, refusal] : refusals_) add(id, refusal);
  if (is_snapshot) {
    *news.mutable_description() = description_;
    add_ping(news);
  }
  if (news.ByteSizeLong() > 0) send(time_, link_, link_->to_server, news);
}

void Host::obey(const pb::ToHost& order) {
  const auto with_run = [this](const char* verb, const pb::RunId& which,
                               const std::function<void(RunId, Run&)>& action) {
    const RunId id = wire::to_model(which);
    time_.trace("{} is told to {} {}", name(), verb, to_string(id));
    if (const auto run = runs_.find(id); run != runs_.end()) action(id, run->second);
  };
  if (order.has_start()) return start_run(order.start());
  if (order.has_lease()) return renew_lease(order.lease());
  if (order.has_proceed()) {
    with_run("proceed with", order.proceed().run(), [this](RunId id, Run& run) {
      run.proceeds = true;
      reconcile_soon(id);
    });
  } else if (order.has_hold()) {
    with_run(order.hold().held() ? "hold" : "let go", order.hold().run(), [&](RunId id, Run& run) {
      if (run.report.ran()) run.is_held = order.hold().held();
      reconcile_soon(id);
    });
  } else if (order.has_end()) {
    with_run("end", order.end(),
             [this](RunId id, Run& run) { end(id, run, {.exit_status = 271}); });
  } else if (order.has_abort()) {
    with_run("abort", order.abort().run(), [&](RunId id, Run& run) {
      end(id, run, {Report::FINISHED, order.abort().reason(), order.abort().exit_status()});
    });
  } else if (order.has_discard()) {
    with_run("discard", order.discard(), [this](RunId id, Run& run) {
      end(id, run, {Report::LOST, "the server has given it up"});
    });
  } else if (order.has_forget()) {
    results_.erase(wire::to_model(order.forget()));
    refusals_.erase(wire::to_model(order.forget()));
  }
}

void Host::renew_lease(const pb::ToHost::Lease& lease) {
  lease_ = Milliseconds(lease.length_ms());
  lease_end_ = Time(lease.ping_ms()) + lease_;
  this_lease_.renew();
  time_.after(std::max(lease_end_ + wire::agents_delay - time_.now(), 0ms), this_lease_,
              [this] { machine_.brake(); });
  watch_lease();
  await_message();
  ping_.renew();
  time_.after(std::max(Time(lease.ping_ms()) + wire::ping_interval(lease_) - time_.now(), 0ms),
              ping_, [this] {
                pb::FromHost message;
                add_ping(message);
                send(time_, link_, link_->to_server, message);
              });
}

void Host::watch_lease() {
  const auto follow = [this] {
    for (const auto& [id, run] : runs_) reconcile_soon(id);
  };
  follow();
  if (lease_ > 0ms && !has_lease_run_out())
    time_.after(lease_end_ - time_.now(), daemon_, this_lease_.guard(follow));
}

}  // namespace sublet::faults
