#include "server-integration/batch/reboots.hpp"

#include "common/model/slot.hpp"
#include "common/wire/versions.hpp"

namespace sublet::server {
namespace {

constexpr std::chrono::days longest_timeout{7};

EntryKey entry_key() { return {"reboots", ""}; }

constexpr std::string_view draining_note = "drained for a reboot";
constexpr std::string_view failure_note = "its reboot has failed: ";

// Somebody who drains a host meanwhile replaces the note, and the drain is then theirs.
bool is_drained_by_hand(const Attributes& host) {
  return host.flag("drained") && host.text("note") != draining_note &&
         !host.text("note").starts_with(failure_note);
}

// Empty if it is fit for jobs.
std::string unfitness(const HostState& host) {
  if (!host.connected) return "its daemon is not connected";
  if (!host.gauges.illness().empty()) return "its health check fails: " + host.gauges.illness();
  for (int index = 0; index < host.description.slots_size(); ++index) {
    const pb::SlotReport& slot = host.slots[index];
    const bool is_down =
        slot.state() == name_of(SlotState::down) || slot.state() == name_of(SlotState::booting);
    if (!is_down || host.description.slots(index).bootable() ||
        slot.note().starts_with("stopped by") || slot.note().starts_with("off until"))
      continue;
    return fmt::format("slot {} is {}{}{}", slot.name(), slot.state(),
                       slot.note().empty() ? "" : ": ",
                       slot.note().substr(0, std::min<std::size_t>(slot.note().find('\n'), 200)));
  }
  return "";
}

}  // namespace

Reboots::Reboots(Batch& batch, const Entries& stored) : batch_(batch) {
  if (const auto entry = stored.find(entry_key()); entry != stored.end())
    rollout_ = parse_entry<pb::Rollout>(entry->first, entry->second);
  index();
}

void Reboots::index() {
  active_.clear();
  next_ = 0;
  for (int place = 0; place < rollout_.hosts_size(); ++place) {
    const Host::Stage stage = rollout_.hosts(place).stage();
    if (stage != Host::WAITING && stage != Host::DONE) active_.push_back(place);
  }
}

pb::Reply Reboots::on_request(const pb::RebootCommand& command, const Caller& caller) {
  if (command.verb() != pb::RebootCommand::SHOW && !is_manager(batch_.settings(), caller))
    fail(Fault::unauthorized, "only a manager may reboot hosts");
  if (command.verb() == pb::RebootCommand::BEGIN) begin(command, caller);
  if (command.verb() == pb::RebootCommand::CANCEL) cancel();
  review();
  pb::Reply reply;
  *reply.mutable_rollout() = rollout_;
  return reply;
}

// Hosts join a rollout that is under way, and one that has failed is tried again.
void Reboots::begin(const pb::RebootCommand& command, const Caller& caller) {
  if (command.at_once() == 0)
    fail(Fault::bad_value, "at least one host must be rebooted at a time");
  if (command.timeout_s() == 0 ||
      std::cmp_greater(command.timeout_s(), Seconds(longest_timeout).count()))
    fail(Fault::bad_value, "--timeout: it must be from a second to a week");
  for (const std::string& name : command.hosts()) {
    const HostState& host = batch_.find_host(name);
    if (host.is_switched())
      fail(Fault::bad_state, "host {} starts afresh when it has been idle; drain it instead", name);
    if (wire::protocol_of(host.description) == wire::base_protocol)
      fail(Fault::bad_state, "the daemon of host {} is too old for that; upgrade it first", name);
  }
  std::set<std::string> added(command.hosts().begin(), command.hosts().end());
  pb::Rollout rollout;
  for (Host& host : *rollout_.mutable_hosts()) {
    if (host.stage() == Host::DONE) continue;
    if (added.erase(host.name()) > 0 && host.stage() == Host::FAILED) enter(host, Host::DRAINING);
    *rollout.add_hosts() = host;
  }
  for (const std::string& name : command.hosts()) {
    if (added.erase(name) > 0) rollout.add_hosts()->set_name(name);
  }
  rollout.set_at_once(command.at_once());
  rollout.set_timeout_s(command.timeout_s());
  rollout.set_user(caller.describe());
  rollout_ = std::move(rollout);
  is_unsaved_ = true;
  index();
}

// Those that have been told to reboot are seen through. One that has failed stays drained.
void Reboots::cancel() {
  auto& hosts = *rollout_.mutable_hosts();
  for (const Host& host : hosts) {
    if (host.stage() == Host::DRAINING && !host.was_drained()) drains_[host.name()] = "";
  }
  const auto cancelled = std::ranges::remove_if(hosts, [](const Host& host) {
    return host.stage() <= Host::DRAINING || host.stage() == Host::FAILED;
  });
  hosts.erase(cancelled.begin(), cancelled.end());
  is_unsaved_ = true;
  index();
}

bool Reboots::is_due(const std::string& host) const {
  return std::ranges::any_of(active_, [&](int place) {
    return rollout_.hosts(place).name() == host && rollout_.hosts(place).stage() == Host::REBOOTING;
  });
}

void Reboots::on_failure(const std::string& host, const std::string& why) {
  for (const int place : active_) {
    Host& each = *rollout_.mutable_hosts(place);
    if (each.name() == host && each.stage() == Host::REBOOTING) enter(each, Host::FAILED, why);
  }
}

void Reboots::review() {
  for (bool has_moved = true; has_moved;) {
    apply_drains();
    has_moved = false;
    for (const int place : active_) {
      Host& host = *rollout_.mutable_hosts(place);
      const Host::Stage before = host.stage();
      advance(host);
      has_moved |= host.stage() != before;
    }
    std::erase_if(active_,
                  [this](int place) { return rollout_.hosts(place).stage() == Host::DONE; });
    for (; next_ < rollout_.hosts_size() && active_.size() < rollout_.at_once(); ++next_) {
      Host& host = *rollout_.mutable_hosts(next_);
      if (host.stage() != Host::WAITING) continue;
      host.set_was_drained(is_drained_by_hand(batch_.settings().host(host.name())));
      enter(host, Host::DRAINING);
      active_.push_back(next_);
      has_moved = true;
    }
  }
}

void Reboots::advance(Host& host) {
  const auto found = batch_.hosts().find(host.name());
  if (found == batch_.hosts().end()) return enter(host, Host::DONE, "it has been removed");
  const HostState& state = found->second;
  if (!batch_.settings().host(host.name()).flag("drained"))
    return enter(host, Host::DONE, "it was resumed by hand");
  if (host.stage() == Host::FAILED) return;
  if (host.stage() != Host::DRAINING) return await_health(host, state);
  // An owner who has taken the machine back is using it.
  if (!state.connected || !state.parts.empty() || !state.reclaims.claims().empty()) return;
  host.set_incarnation(state.description.incarnation());
  host.set_deadline((batch_.now() + Seconds(rollout_.timeout_s())).count());
  ordered_.erase(host.name());
  enter(host, Host::REBOOTING);
}

void Reboots::await_health(Host& host, const HostState& state) {
  const bool is_back = state.description.incarnation() != host.incarnation();
  if (is_back && host.stage() == Host::REBOOTING) return enter(host, Host::CHECKING);
  const std::string lack = is_back           ? unfitness(state)
                           : state.connected ? "it has not rebooted"
                                             : "it has not come back";
  if (lack.empty()) return enter(host, Host::DONE);
  if (batch_.now() >= Time(host.deadline()))
    return enter(host, Host::FAILED,
                 fmt::format("after {}, {}", format_duration(Seconds(rollout_.timeout_s())), lack));
  if (!state.connected) {
    ordered_.erase(host.name());
  } else if (!is_back && ordered_.insert(host.name()).second) {
    orders_.push_back({host.name(), host.incarnation()});
  }
}

void Reboots::enter(Host& host, Host::Stage stage, const std::string& note) {
  host.set_stage(stage);
  host.set_note(note);
  is_unsaved_ = true;
  log_.push_back(fmt::format("reboot of host {}: {}{}{}", host.name(),
                             lower_case(Host::Stage_Name(stage)), note.empty() ? "" : ": ", note));
  if (host.was_drained() || (stage == Host::DONE && !note.empty())) return;
  if (stage == Host::DRAINING) drains_[host.name()] = draining_note;
  if (stage == Host::FAILED)
    drains_[host.name()] = std::string(failure_note) + printable(note).substr(0, 500);
  if (stage == Host::DONE) drains_[host.name()] = "";
}

void Reboots::apply_drains() {
  if (drains_.empty()) return;
  Settings settings = batch_.settings();
  for (const auto& [name, note] : std::exchange(drains_, {})) {
    if (!batch_.hosts().contains(name)) continue;
    Attributes& host = settings.host(name);
    if (is_drained_by_hand(host)) continue;
    note.empty() ? host.unset("drained") : host.assign("drained", "True");
    note.empty() ? host.unset("note") : host.assign("note", note);
  }
  batch_.configure(std::move(settings));
}

std::optional<Time> Reboots::next_deadline() const {
  std::optional<Time> next;
  for (const int place : active_) {
    const Host& host = rollout_.hosts(place);
    if (host.stage() == Host::REBOOTING || host.stage() == Host::CHECKING)
      next = std::min(next.value_or(Time::max()), Time(host.deadline()));
  }
  return next;
}

std::vector<Reboots::Order> Reboots::take_effects(Effects& effects) {
  if (std::exchange(is_unsaved_, false))
    effects.changes.entries[entry_key()] = rollout_.SerializeAsString();
  std::ranges::move(std::exchange(log_, {}), std::back_inserter(effects.log));
  return std::exchange(orders_, {});
}

}  // namespace sublet::server
