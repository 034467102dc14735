// The hosts: their coming and going, and their reports.
#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "common/os/tcp.hpp"
#include "common/wire/heartbeat.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

using Report = pb::RunReport;

// From all hosts together.
constexpr std::uint64_t usage_reports_a_second = 1000;

bool follows_from_jobs(const std::string& state) {
  return state != name_of(SlotState::down) && state != name_of(SlotState::booting) &&
         state != name_of(SlotState::frozen);
}

// These go into node files, command lines and listings.
void check_words(const pb::SlotDescription& slot) {
  const auto is_address = [](std::string text) {
    std::ranges::replace(text, ':', '0');
    return text.empty() || is_plain_name(text);
  };
  if (!is_plain_name(slot.name()) || !std::ranges::all_of(slot.properties(), is_plain_name) ||
      !is_address(slot.address()) || !is_address(slot.ip())) {
    fail(Fault::bad_value, "the slot '{}' has a name that is none", printable(slot.name()));
  }
  parse_priority(slot.priority());
  if (!slot.pool().empty()) parse_pool(slot.pool());
  if (!slot.queue().empty()) check_queue_name(slot.queue());
}

// Such a host has the one slot that was declared, and its own account of that.
void check_switched(const HostState& known, const pb::HostDescription& description) {
  if (known.power.state != Power::on && !known.power.is_expected)
    fail(Fault::unauthorized, "the server has not switched host {} on", known.name());
  if (description.slots_size() != 1 || description.slots(0).name() != known.slots[0].name())
    fail(Fault::bad_value, "it must have just the slot {}", known.slots[0].name());
}

void keep_declared(pb::HostDescription& description, const HostState& known) {
  description.set_source(known.description.source());
  description.set_tenant(known.description.tenant());
  if (!known.is_switched()) return;
  const pb::SlotDescription& declared = known.description.slots(0);
  pb::SlotDescription& slot = *description.mutable_slots(0);
  slot.set_queue(declared.queue());
  slot.set_priority(declared.priority());
  slot.set_bootable(declared.bootable());
  *slot.mutable_shared_folders() = declared.shared_folders();
}

// A bootable slot is ready for its image while it is off.
bool shows_readiness(const pb::FromHost& report) {
  return report.slots_size() > 0 && follows_from_jobs(report.slots(0).state());
}

}  // namespace

pb::ToHost& Batch::order(const std::string& host) {
  effects_.orders.push_back({host});
  return effects_.orders.back().message;
}

std::optional<std::string> Batch::objection_to(const pb::SlotDescription& slot,
                                               const std::string& host, bool is_remote) const {
  const auto other = node_named(slot.name());
  const bool is_renamed = other && !is_remote && !other->host.is_remote();
  if (other && other->host.name() != host && !is_renamed) {
    return fmt::format("host {} has a slot {} already; give this one another name",
                       other->host.name(), slot.name());
  }
  // Or it would draw all of that queue's jobs to itself.
  const auto queue = settings_.queues.find(queue_of(host, slot));
  const bool is_managers_choice = !node_setting(host, slot.name(), "queue").empty();
  if (!is_remote || is_managers_choice || queue == settings_.queues.end()) return std::nullopt;
  const auto owning = owning_queues_.find(host);
  const bool is_its_own = owning != owning_queues_.end() && owning->second == queue->first;
  if (!is_its_own && !queue->second.text("owned_hosts").empty()) {
    return fmt::format(
        "slot {} names the queue {}, which is for other hosts; use `sublet owner add`", slot.name(),
        queue->first);
  }
  if (queue->first == settings_.server.text("default_queue") &&
      !cluster().bound_queues.contains(queue->first)) {
    return fmt::format(
        "slot {} would keep the default queue {} from every other host; name no queue", slot.name(),
        queue->first);
  }
  return std::nullopt;
}

// A host that is known may have jobs, so it loses only the slot that is at fault.
void Batch::check_host(const pb::HostDescription& description, const std::string& address) const {
  const std::string& name = description.name();
  if (!is_plain_name(name)) fail(Fault::bad_request, "a host needs a name");
  parse_sharing(description.sharing());
  // It goes into the other hosts' firewall rules.
  if (const std::string& own = description.fabric().address();
      !own.empty() && (!os::is_numeric_address(own) ||
                       own.find_first_not_of("0123456789abcdef.:") != std::string::npos))
    fail(Fault::bad_value, "its address '{}' is none", printable(own));
  if (std::ranges::count(description.slots(), true, &pb::SlotDescription::bootable) > 1)
    fail(Fault::bad_value, "it has more than one bootable slot");
  std::set<std::string_view> slots;
  for (const pb::SlotDescription& slot : description.slots()) {
    check_words(slot);
    if (!slots.insert(slot.name()).second)
      fail(Fault::bad_value, "it has two slots {}", slot.name());
    const auto objection = objection_to(slot, name, !address.empty());
    if (objection && !hosts_.contains(name)) fail(Fault::unauthorized, "{}", *objection);
  }
  // A new incarnation proves that the old one's jobs are dead only if it is on the same machine.
  const auto known = hosts_.find(name);
  if (known != hosts_.end() && known->second.is_switched())
    return check_switched(known->second, description);
  if (known == hosts_.end() || known->second.description.link_address() == address ||
      known->second.description.incarnation() == description.incarnation())
    return;
  if (known->second.connected || (known->second.is_remote() && !known->second.parts.empty())) {
    fail(Fault::unauthorized,
         "another machine is host {0}, or its jobs may still run there; if that one is gone for "
         "good, wait for host_timeout or run `sublet host remove --force {0}`",
         name);
  }
}

void Batch::host_connected(const pb::FromHost& snapshot, const std::string& address) {
  pb::HostDescription description = snapshot.description();
  const std::string name = description.name();
  description.set_link_address(address);
  description.set_lease_ms(0);
  description.clear_assignments();
  description.clear_source();
  description.clear_tenant();
  if (hosts_.contains(name)) keep_declared(description, hosts_.at(name));
  for (const pb::SlotDescription& slot : std::exchange(*description.mutable_slots(), {})) {
    if (const auto objection = objection_to(slot, name, !address.empty());
        objection && description.source() == pb::HostDescription::JOINED) {
      description.add_warnings("the server ignores a slot: " + *objection);
      effects_.log.push_back(fmt::format("refused a slot of host {}: {}", name, *objection));
    } else {
      *description.add_slots() = slot;
    }
  }
  const auto text_of = [](const pb::SlotDescription& slot) { return slot.SerializeAsString(); };
  const bool has_same_slots =
      hosts_.contains(name) && std::ranges::equal(hosts_.at(name).description.slots(),
                                                  description.slots(), {}, text_of, text_of);
  create_queues_for(description);
  if (settings_.hosts.contains(name) && settings_.host(name).flag("revoked")) {
    settings_.host(name).unset("revoked");  // it has joined anew
    effects_.changes.server = settings_.to_record();
  }
  HostState& host = describe_host(description);
  host.connected = true;
  forget_missing_accounts(name);
  // The snapshot says what became of the last assignment.
  host.boot.is_unsettled = false;
  host.boot.leaving.clear();
  store_assignment(host);
  effects_.log.push_back(
      fmt::format("host {} connected{}{}", name, address.empty() ? "" : " from ", address));
  if (!host.is_remote()) replace_renamed_host(host);
  for (const auto& [number, index] : host.parts) jobs_.at(number).exchanges[index] = {};
  // In this order the host kills what it must before its lease lets the rest go on, and has the
  // lease before a start.
  const bool was_on = host.power.state == Power::on;
  host_reported(name, snapshot);
  *order(name).mutable_owners() = host.owners;
  if (was_on) account_for_unreported(host, snapshot, has_same_slots);
  update_nodes_on(host);
  for (const auto& [number, index] : host.parts) send_revision(jobs_.at(number), name);
  publish_load(host);
}

HostState& Batch::describe_host(const pb::HostDescription& description) {
  HostState& host = hosts_[description.name()];
  unindex(host);
  host.description = description;
  host.slots.clear();
  for (const pb::SlotDescription& slot : description.slots()) {
    hosts_by_node_[slot.name()] = host.name();
    host.slots.push_back(host.absent(slot));
  }
  std::erase_if(host.assignments, [&description](const auto& entry) {
    return std::ranges::none_of(description.slots(), [&entry](const pb::SlotDescription& slot) {
      return slot.bootable() && slot.name() == entry.first;
    });
  });
  hosts_by_address_.emplace(description.link_address(), host.name());
  publish_host(host);
  return host;
}

void Batch::unindex(const HostState& host) {
  hosts_by_address_.erase({host.description.link_address(), host.name()});
  for (const pb::SlotDescription& slot : host.description.slots()) {
    const auto node = hosts_by_node_.find(slot.name());
    if (node != hosts_by_node_.end() && node->second == host.name())
      hosts_by_node_.erase(slot.name());
  }
}

// The server's directory has one host, so another name there means that it has been renamed.
void Batch::replace_renamed_host(HostState& host) {
  const auto former = std::ranges::find_if(hosts_, [](const auto& entry) {
    return !entry.second.is_remote() && !entry.second.connected;
  });
  if (former == hosts_.end()) return;
  for (const auto& [number, index] : std::exchange(former->second.parts, {})) {
    jobs_.at(number).part(index).set_host(host.name());
    host.parts.emplace(number, index);
    changed(jobs_.at(number));
  }
  remove_host(std::string(former->first));
}

void Batch::remove_host(const std::string& name) {
  // The ends of its parts may not be stored yet.
  for (const auto& [other_name, other] : hosts_) {
    for (const auto& [number, index] : other.parts) {
      if (std::ranges::count(jobs_.at(number).parts(), name, &Part::host) > 0)
        unsaved_jobs_.insert(number);
    }
  }
  const HostState& host = hosts_.at(name);
  unindex(host);
  for (const pb::SlotDescription& slot : host.description.slots()) {
    if (!hosts_by_node_.contains(slot.name())) settings_.nodes.erase(slot.name());
  }
  if (!hosts_by_node_.contains(name)) settings_.nodes.erase(name);
  settings_.hosts.erase(name);
  effects_.changes.server = settings_.to_record();
  effects_.changes.hosts[name] = std::nullopt;
  scheduler_.remove_host(name);
  hosts_.erase(name);
}

// Only when a host first names a queue, so that one which a manager has deleted stays deleted.
void Batch::create_queues_for(const pb::HostDescription& description) {
  for (const pb::SlotDescription& slot : description.slots()) {
    const std::string name = queue_of(description.name(), slot);
    if (name.empty() || settings_.queues.contains(name) || cluster().bound_queues.contains(name))
      continue;
    Settings settings = settings_;
    Attributes& queue = settings.create_queue(name);
    queue.assign("enabled", "True");
    queue.assign("started", "True");
    if (parse_priority(slot.priority()) == Priority::high) queue.assign("acl_user_enable", "True");
    configure(std::move(settings));
  }
}

// The host keeps each run until told to forget it. So one that is missing from the snapshot of the
// same incarnation has never reached it.
void Batch::account_for_unreported(HostState& host, const pb::FromHost& snapshot,
                                   bool has_same_slots) {
  std::set<RunId> reported;
  for (const Report& report : snapshot.runs()) reported.insert(wire::to_model(report.run()));
  for (const auto& [number, index] : std::set(host.parts)) {
    Job& job = jobs_.at(number);
    if (reported.contains(job.run(index)) || job.record.attempt().awaits_hosts()) continue;
    const bool never_arrived = job.part(index).incarnation() == host.description.incarnation() &&
                               !job.part(index).report().ran();
    if (never_arrived && has_same_slots && job.state() != 'E') {
      *order(host.name()).mutable_start()->mutable_run() = wire::to_message(job.run(index));
    } else {
      write_off(number, index, never_arrived ? Report::REFUSED : Report::LOST,
                host.is_site()
                    ? fmt::format("site {} has no record of it", site_of_host(host.name()))
                    : fmt::format("host {} was restarted", host.name()));
    }
  }
}

void Batch::host_reported(const std::string& name, const pb::FromHost& report) {
  HostState& host = hosts_.at(name);
  // Any report gives a quiet scheduler cause to look again, which a crowded one never lacks.
  bool is_news = report.has_reclaims() || report.has_gauges() ||
                 (!scheduler_.is_crowded() && report.slots_size() + report.runs_size() > 0);
  const bool has_started =
      host.power.state == Power::starting && host.connected && shows_readiness(report);
  if (has_started) {
    host.power.state = Power::on;
    host.boot.is_unsettled = !host.is_bare() && host.assignment().has_image();
  }
  for (const pb::SlotReport& slot : report.slots()) is_news |= on_slot_report(host, slot);
  if (report.has_reclaims()) host.reclaims = report.reclaims();
  if (report.has_gauges()) host.gauges = report.gauges();
  // A host does not know the size if the file system hung while it connected.
  if (host.gauges.scratch() > host.description.scratch()) {
    host.description.set_scratch(host.gauges.scratch());
    publish_host(host);
  }
  for (const pb::BootResult& boot : report.boots()) images_.on_boot(name, boot, now_);
  for (const Report& run : report.runs()) is_news |= on_run_report(host, run);
  if (report.has_ping()) renew_lease(host, report.ping());
  if (has_started) start_awaiting_jobs(host);
  if (is_news || has_started) publish_load(host);
}

// Returns whether it says what the scheduler has not counted on.
bool Batch::on_slot_report(HostState& host, pb::SlotReport report) {
  const auto known = std::ranges::find(host.slots, report.name(), &pb::SlotReport::name);
  if (known == host.slots.end() || host.power.state != Power::on) return false;
  const auto index = static_cast<int>(known - host.slots.begin());
  if (host.is_bare()) {  // whose daemon does not know that it runs in an image
    *report.mutable_image() = host.assignment().image();
    report.set_assignment(host.assignment().serial());
  }
  const bool is_bootable = host.description.slots(index).bootable();
  if (is_bootable) on_bootable_report(host, report);
  const bool is_news =
      is_bootable || !follows_from_jobs(known->state()) || !follows_from_jobs(report.state());
  set_slot_report(host, index, std::move(report));
  return is_news;
}

void Batch::set_slot_report(HostState& host, std::size_t slot, pb::SlotReport report) {
  if (report.state() != host.slots[slot].state())
    effects_.slot_events.push_back({now_, host.name(), host.slots[slot].state(), report});
  host.slots[slot] = std::move(report);
}

// The longest lease that the host may hold is stored before it gets it, so that a restarted server
// waits long enough whatever host_timeout has become.
void Batch::renew_lease(HostState& host, const pb::FromHost::Ping& ping) {
  const Seconds timeout(settings_.server.number("host_timeout"));
  const std::uint64_t length = (timeout == Seconds::zero() ? wire::endless_lease : timeout).count();
  const auto held = std::min<std::uint64_t>(ping.lease_ms(), wire::endless_lease.count());
  if (host.description.lease_ms() != std::max(length, held)) {
    host.description.set_lease_ms(std::max(length, held));
    effects_.changes.hosts[host.name()] = host.description;
  }
  pb::ToHost::Lease& lease = *order(host.name()).mutable_lease();
  lease.set_ping_ms(ping.sent_ms());
  lease.set_length_ms(length);
  const std::uint64_t running = cluster().running.of("", scheduler::Scope::all).jobs;
  lease.set_usage_interval_s(static_cast<std::uint32_t>(running / usage_reports_a_second));
}

void Batch::host_disconnected(const std::string& name, std::string_view why) {
  HostState& host = hosts_.at(name);
  host.connected = false;
  host.reclaims.Clear();
  host.gauges.Clear();
  for (int slot = 0; slot < host.description.slots_size(); ++slot)
    set_slot_report(host, slot, host.absent(host.description.slots(slot)));
  publish_load(host);
  effects_.log.push_back(fmt::format("host {} is down: {}; its jobs are kept", name, why));
}

void Batch::give_up_on(const std::string& name, const std::string& why) {
  HostState& host = hosts_.at(name);
  while (!host.parts.empty())
    write_off(host.parts.begin()->first, host.parts.begin()->second, Report::LOST, why);
  publish_load(host);
}

std::string Batch::queue_of(const std::string& host, const pb::SlotDescription& slot) const {
  const auto owning = owning_queues_.find(host);
  if (owning != owning_queues_.end() && parse_priority(slot.priority()) == Priority::high)
    return owning->second;
  const std::string_view chosen = node_setting(host, slot.name(), "queue");
  return chosen.empty() ? slot.queue() : std::string(chosen);
}

std::string_view Batch::node_setting(const std::string& host, const std::string& slot,
                                     std::string_view attribute) const {
  if (settings_.nodes.empty()) return "";
  const std::string_view own = settings_.node(slot).text(attribute);
  return !own.empty() || hosts_by_node_.contains(host) ? own : settings_.node(host).text(attribute);
}

std::vector<std::string> Batch::properties_of(const std::string& host,
                                              const pb::SlotDescription& slot) const {
  std::vector<std::string> properties(slot.properties().begin(), slot.properties().end());
  for (const std::string& name :
       {slot.name(), hosts_by_node_.contains(host) ? slot.name() : host}) {
    for (std::string& word : settings_.node(name).list("properties")) {
      if (std::ranges::count(properties, word) == 0) properties.push_back(std::move(word));
    }
  }
  return properties;
}

const HostState* Batch::host_at(const std::string& address) const {
  const HostState* found = nullptr;
  for (auto next = hosts_by_address_.lower_bound({address, ""});
       next != hosts_by_address_.end() && next->first == address; ++next) {
    found = &hosts_.at(next->second);
    if (found->connected) break;
  }
  return found;
}

std::optional<NodeRef> Batch::node_named(const std::string& name) const {
  const auto node = hosts_by_node_.find(name);
  if (node == hosts_by_node_.end()) return std::nullopt;
  const HostState& host = hosts_.at(node->second);
  const auto slot = std::ranges::find(host.slots, name, &pb::SlotReport::name);
  return NodeRef{host, static_cast<int>(slot - host.slots.begin())};
}

NodeRef Batch::find_node(const std::string& name) const {
  if (const auto node = node_named(name)) return *node;
  std::vector<std::string_view> names;
  names.reserve(hosts_by_node_.size());
  for (const auto& [known, host] : hosts_by_node_) names.emplace_back(known);
  fail(Fault::unknown_node, "cannot locate specified node {}{}", printable(name),
       suggestion(name, names));
}

const HostState& Batch::find_host(const std::string& name) const {
  if (const auto host = hosts_.find(name); host != hosts_.end() && !host->second.is_site())
    return host->second;
  std::vector<std::string_view> names;
  for (const auto& [known, host] : hosts_) {
    if (!host.is_site()) names.emplace_back(known);
  }
  const auto node = node_named(name);
  fail(Fault::unknown_node, "there is no host {}{}", printable(name),
       node ? "; that is a slot of host " + node->host.name() : suggestion(name, names));
}

}  // namespace sublet::server
