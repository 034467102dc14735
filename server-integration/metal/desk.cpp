#include "server-integration/metal/desk.hpp"

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "server-integration/site/launcher.hpp"
#include "server-integration/sources/worker_spec.hpp"

namespace sublet::server {
namespace {

using Record = pb::MetalMachine;

constexpr const char* config_kind = "metal_config";
constexpr const char* machine_kind = "metal_machine";
constexpr Seconds guessed_start_time{180};
constexpr Seconds patience_with_controller{180};
// It also spreads the surge of current when many start.
constexpr std::size_t switched_at_once = 32;

}  // namespace

MetalDesk::MetalDesk(const SourceServices& services)
    : services_(services),
      batch_(services.batch),
      config_(recall_config<pb::MetalConfig>(services.notebook, config_kind)),
      boot_servers_(services, config_),
      agenda_(services, std::bind_front(&MetalDesk::review, this)),
      controllers_(services.loop, {.at_once = switched_at_once}) {
  auto records = services.notebook.recall<Record>(machine_kind);
  for (const MachineConfig& machine : config_.machines())
    machines_[machine.name()] = {machine, records[machine.name()]};
}

// A boot that was under way is begun again, since its files were served by the last server.
void MetalDesk::start() {
  for (auto& [name, machine] : machines_) {
    const Stage stage = machine.record.stage();
    if (stage == Record::BOOTING) services_.cut_off(name, "it is started anew");
    if (stage == Record::BOOTING) batch_.set_power(name, Power::starting);
    if (stage == Record::OFF || stage == Record::STOPPING) batch_.set_power(name, Power::off);
    if (stage == Record::SET_ASIDE) batch_.set_power(name, Power::set_aside, machine.record.note());
    declare(machine);
    agenda_.review_soon(name);
  }
}

// One that runs keeps what its daemon has said, until its next boot.
void MetalDesk::declare(const Machine& machine) {
  const std::string& name = machine.config.name();
  if (machine.record.stage() != Record::UP && machine.record.stage() != Record::BOOTING)
    batch_.declare_host(describe_machine(config_, machine.config));
  const Milliseconds measured(machine.record.start_time_ms());
  batch_.set_start_time(name, measured == Milliseconds() ? guessed_start_time : measured);
}

void MetalDesk::set_stage(Machine& machine, Stage stage) {
  boot_servers_.withdraw_plan(machine.config);
  machine.record.set_stage(stage);
  machine.step = ++last_step_;
  machine.has_begun = false;
  services_.notebook.put(machine_kind, machine.config.name(), machine.record.SerializeAsString());
  agenda_.review_soon(machine.config.name());
}

void MetalDesk::observe(const HostState& host) {
  if (!machines_.contains(host.name())) return;
  Machine& machine = machines_.at(host.name());
  Record& record = machine.record;
  machine.watch.observe(host, batch_.now());
  const Power power = host.power.state;
  if (power == Power::starting &&
      (record.stage() != Record::BOOTING || record.assignment() != host.assignment().serial())) {
    record.set_assignment(host.assignment().serial());
    set_stage(machine, Record::BOOTING);
  } else if (power == Power::on && record.stage() == Record::BOOTING) {
    record.set_start_time_ms(
        next_estimate(Milliseconds(record.start_time_ms()), batch_.now() - machine.since).count());
    set_stage(machine, Record::UP);
  } else if (power == Power::off &&
             (record.stage() == Record::UP || record.stage() == Record::BOOTING)) {
    set_stage(machine, Record::STOPPING);
  } else if (host.parts.empty()) {
    agenda_.review_at(host.name(), batch_.now() + Seconds(1));
  }
}

void MetalDesk::review(const std::string& name) {
  if (!machines_.contains(name)) return;
  Machine& machine = machines_.at(name);
  const Stage stage = machine.record.stage();
  const bool is_new = !std::exchange(machine.has_begun, true);
  if (stage == Record::BOOTING) return is_new ? begin_boot(machine) : follow_boot(machine);
  if (stage == Record::STOPPING && is_new) {
    services_.cut_off(name, "it is switched off");
    declare(machine);
    const auto done = in_this_stage(machine, [this](Machine& stopped, const std::string& error) {
      error.empty() ? set_stage(stopped, Record::OFF)
                    : set_aside(stopped, "it cannot be switched off: " + error);
    });
    agenda_.once_stored([this, machine, done] { call_controller(machine, "off", done); });
  }
  if (stage != Record::UP) return;
  if (is_new && machine.since != Time()) note_boot(machine, "");
  if (is_new) declare(machine);
  const HostState& host = batch_.hosts().at(name);
  const Seconds idle_time(machine.config.spec().idle_time_s());
  const Seconds timeout(machine.config.spec().boot_timeout_s());
  if (machine.watch.is_spare(batch_, host, idle_time)) return switch_off(machine, "it is idle");
  if (machine.watch.is_gone(batch_, host, timeout))
    return set_aside(machine, "its daemon has been away for " + format_duration(timeout));
  agenda_.review_at(name, machine.watch.next_look(batch_.now(), idle_time, timeout));
}

netboot::Keeper::Done MetalDesk::in_this_stage(
    const Machine& machine, std::function<void(Machine&, const std::string&)> then) {
  return [this, name = machine.config.name(), step = machine.step,
          then = std::move(then)](const std::string& error) {
    // Some answers come in the midst of another event.
    services_.loop.post([=, this] {
      const auto found = machines_.find(name);
      if (found != machines_.end() && found->second.step == step)
        services_.on_event([&] { then(found->second, error); }, {});
    });
  };
}

// One call at a time for each machine, in order.
void MetalDesk::call_controller(const Machine& machine, const std::string& verb,
                                const netboot::Keeper::Done& done) {
  pb::HookOrder order = helper_order(
      services_.dir, std::array<std::string, 2>{"sublet-power", verb}, patience_with_controller);
  order.set_input(machine.config.controller().SerializeAsString());
  controllers_.add<os::ScriptResult>(
      machine.config.name(), 0, [order] { return std::bind_front(launch, order); },
      [done](const std::optional<os::ScriptResult>& result) {
        if (!result) return done("no thread is to be had");
        if (result->failure.empty()) return done("");
        done(result->exit_code == 1 ? result->errors.last_line()
                                    : "sublet-power " + result->failure);
      });
}

// The plan is there only once the machine is off, so that an earlier boot cannot take its token.
void MetalDesk::begin_boot(Machine& machine) {
  const std::string& name = machine.config.name();
  machine.since = batch_.now();
  std::string token;
  try {
    token = services_.invite_anew(name, Seconds(machine.config.spec().boot_timeout_s()));
  } catch (const Error& error) {
    return set_aside(machine, error.what());
  }
  batch_.declare_host(describe_machine(config_, machine.config));
  batch_.set_power(name, Power::starting, "it is being switched on");
  const auto when_served = [this, token](Machine& served, const std::string& error) {
    if (error.empty()) return switch_on(served, token);
    const std::string& relay = boot_servers_.relay_of(served.config);
    set_aside(served, "its boot files cannot be served: " + error,
              !relay.empty() && !services_.links.is_connected(relay));
  };
  const auto when_off =
      in_this_stage(machine, [this, when_served](Machine& off, const std::string& error) {
        if (!error.empty()) return set_aside(off, "it cannot be switched: " + error);
        boot_servers_.prepare(off.config, in_this_stage(off, when_served));
      });
  agenda_.once_stored([this, machine, when_off] { call_controller(machine, "off", when_off); });
  follow_boot(machine);
}

void MetalDesk::switch_on(Machine& machine, const std::string& token) {
  const std::string& name = machine.config.name();
  try {
    boot_servers_.put_plan(machine.config, batch_.hosts().at(name).assignment().image(), token);
  } catch (const Error& error) {
    return set_aside(machine, error.what());
  }
  call_controller(
      machine, "on", in_this_stage(machine, [this, name](Machine& on, const std::string& error) {
        if (!error.empty()) return set_aside(on, "it cannot be switched on: " + error);
        log::info("host {} is switched on", name);
        if (!boot_servers_.progress_of(on.config))
          batch_.set_power(name, Power::starting, "it is on, and has not asked for its boot files");
      }));
}

void MetalDesk::follow_boot(Machine& machine) {
  const std::string& name = machine.config.name();
  const HostState& host = batch_.hosts().at(name);
  const Seconds timeout(machine.config.spec().boot_timeout_s());
  if (const auto progress = boot_servers_.progress_of(machine.config)) {
    if (progress->verdict() == pb::BootProgress::IMAGES_FAULT) {
      note_boot(machine, progress->text());
      return switch_off(machine, "its image does not boot: " + progress->text());
    }
    if (progress->verdict() != pb::BootProgress::GOES_ON)
      return set_aside(machine, progress->text());
    if (progress->text() != host.power.note)
      batch_.set_power(name, Power::starting, progress->text());
  }
  if (batch_.now() >= machine.since + timeout)
    return set_aside(machine, fmt::format("it has not come up within {}; the last news is that {}",
                                          format_duration(timeout), host.power.note));
  agenda_.review_at(name, batch_.now() + Seconds(1));
}

// The registry's time is that of a slot's boot, which a whole machine's would distort.
void MetalDesk::note_boot(const Machine& machine, const std::string& error) {
  pb::BootResult result;
  result.set_slot(machine.config.name());
  *result.mutable_image() = batch_.hosts().at(machine.config.name()).assignment().image();
  result.set_error(error);
  const auto& records = batch_.images().records();
  if (const auto record = records.find(result.image().name()); record != records.end())
    result.set_boot_ms(expected_boot_time(record->second).count());
  batch_.images().on_boot(machine.config.name(), result, batch_.now());
}

void MetalDesk::switch_off(Machine& machine, const std::string& why) {
  log::info("host {} is switched off: {}", machine.config.name(), why);
  services_.cut_off(machine.config.name(), why);
  batch_.set_power(machine.config.name(), Power::off, why);
  set_stage(machine, Record::STOPPING);
}

// Its power stays as it is, so that its console can be read.
void MetalDesk::set_aside(Machine& machine, const std::string& why, bool awaits_relay) {
  log::warning("host {} is set aside: {}", machine.config.name(), why);
  services_.cut_off(machine.config.name(), why);
  batch_.set_power(machine.config.name(), Power::set_aside, why);
  machine.record.set_note(why);
  machine.record.set_awaits_relay(awaits_relay);
  set_stage(machine, Record::SET_ASIDE);
}

void MetalDesk::on_connected(const std::string& host) {
  if (std::ranges::count(config_.networks(), host, &pb::MetalConfig::Network::relay) == 0) return;
  for (auto& [name, machine] : machines_) {
    if (boot_servers_.relay_of(machine.config) != host) continue;
    if (machine.record.stage() == Record::BOOTING)
      boot_servers_.prepare(machine.config, [](auto&) {});
    if (machine.record.stage() != Record::SET_ASIDE || !machine.record.awaits_relay()) continue;
    in_this_stage(machine,
                  [this](Machine& aside, auto&) { switch_off(aside, "its relay is back"); })("");
  }
}

void MetalDesk::reload() {
  const os::Path file = services_.dir.path() / "metal.toml";
  pb::MetalConfig wanted = parse_metal(services_.read_config(file), file);
  std::map<std::string, Machine> next;
  for (const MachineConfig& machine : wanted.machines()) {
    batch_.check_declarable(describe_machine(wanted, machine));
    if (machines_.contains(machine.name())) next[machine.name()] = machines_.at(machine.name());
    next[machine.name()].config = machine;
  }
  for (const pb::MetalConfig::Network& network : wanted.networks()) {
    if (network.relay().empty()) continue;
    const HostState& relay = batch_.find_host(network.relay());
    if (relay.is_switched() || !relay.is_remote())
      fail("{}: the relay {} must be a host that has joined, and stays on", file.string(),
           network.relay());
  }
  for (const auto& [name, machine] : machines_) {
    const Stage stage = machine.record.stage();
    if (!next.contains(name) && stage != Record::OFF && stage != Record::SET_ASIDE)
      fail(Fault::bad_state,
           "host {0} is on; run `sublet host drain {0}`, and wait until it is off", name);
  }

  for (const auto& [name, machine] : std::exchange(machines_, std::move(next))) {
    if (machines_.contains(name)) continue;
    services_.notebook.erase(machine_kind, name);
    batch_.remove_host(name);
  }
  boot_servers_.retire(std::exchange(config_, std::move(wanted)));
  store_config(services_.notebook, config_kind, config_);
  log::info("read {}, which has {} machines", file.string(), machines_.size());
  for (const auto& [name, machine] : machines_) {
    declare(machine);
    agenda_.review_soon(name);
  }
}

void MetalDesk::retry(const std::string& name) {
  if (!machines_.contains(name))
    fail(Fault::unknown_node, "metal.toml has no machine {}", printable(name));
  if (machines_.at(name).record.stage() == Record::SET_ASIDE) switch_off(machines_.at(name), "");
}

pb::SourceList MetalDesk::list() const {
  pb::SourceList list;
  for (const auto& [name, machine] : machines_) {
    pb::SourceList::Machine& entry = *list.add_machines() = machine_entry(batch_.hosts().at(name));
    if (machine.record.stage() == Record::STOPPING) entry.set_power("stopping");
  }
  return list;
}

}  // namespace sublet::server
