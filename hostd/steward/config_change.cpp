#include "hostd/steward/config_change.hpp"

#include <algorithm>

#include "common/model/text.hpp"

namespace sublet::hostd {
namespace {

const SlotConfig* find_slot(const HostConfig& host, const std::string& name) {
  const auto found = std::ranges::find(host.slots, name, &SlotConfig::name);
  return found == host.slots.end() ? nullptr : &*found;
}

// Through the canonical text, so that no key can be overlooked.
std::string text_of(const SlotConfig& slot) { return to_toml({.slots = {slot}}); }

std::string cards_of(const HostConfig& host) { return to_toml({.gpus = host.gpus}); }

// What a slot was booted with: all but the keys that only the daemons read.
std::string shape_of(SlotConfig slot) {
  const SlotConfig plain;
  if (!slot.has_own_root()) {
    // These are for the jobs of its pool, each of which gets them at its own boot.
    slot.files = slot.boot_scripts = {};
    if (!is_virtual_machine(slot.driver)) slot.shared = {};
  }
  slot.queue = plain.queue;
  slot.properties = plain.properties;
  slot.boot_timeout = plain.boot_timeout;
  slot.warning_signal = plain.warning_signal;
  slot.grace = plain.grace;
  slot.max_preempted = plain.max_preempted;
  slot.page_out_timeout = plain.page_out_timeout;
  if (slot.pool == Pool::images) slot.pool = Pool::none;
  // A virtual machine that saves its memory keeps it in a file.
  if (slot.preempt != PreemptMode::save || !is_virtual_machine(slot.driver))
    slot.preempt = plain.preempt;
  return text_of(slot);
}

bool requeues(const SlotConfig& slot) {
  return slot.preempt == PreemptMode::requeue || slot.max_preempted > Seconds::zero();
}

// Completes "job J ...". Empty if the run would not notice.
std::string harm_to(const Journal::Entry& run, const ConfigChange& change) {
  const auto& [from, to] = change;
  const SlotConfig* slot = find_slot(from, run.order.slot());
  const SlotConfig* next = find_slot(to, run.order.slot());
  if (slot == nullptr || next == nullptr)
    return fmt::format("is in slot {}, which would be removed", run.order.slot());
  if (change.stops(*slot))
    return fmt::format("is in slot {}, which would have to be booted anew", slot->name);
  if (to.name != from.name) return "is on the host, whose name would change";
  if (cards_of(to) != cards_of(from)) return "is on the host, whose cards would change";
  if (to.duties.scratch != from.duties.scratch) return "has its scratch directory in the old place";
  if (to.limits.reserved_cpus != from.limits.reserved_cpus)
    return "is on the host, whose CPUs would be numbered anew";
  if (run.order.has_node() && (to.clusters != from.clusters || to.address != from.address ||
                               to.interface != from.interface))
    return "is a virtual cluster, whose network or volume would move";
  if (to.sharing != from.sharing) return "is on the host, whose sharing would change";
  const auto is_gone = [cpus = to.cpus](unsigned cpu) { return cpu >= cpus; };
  if (run.order.demand().cpus() > to.cpus ||
      std::ranges::any_of(run.record.report().cpus(), is_gone))
    return fmt::format("has a CPU beyond the {} that would be left", to.cpus);
  if (!run.order.rerunnable() && requeues(*next) && !requeues(*slot))
    return fmt::format("is not rerunnable, and slot {} would end it for an owner", slot->name);
  if (run.order.has_ticket() && to.ticket_directory != from.ticket_directory)
    return "has a ticket in the ticket_directory, which would change";
  return "";
}

}  // namespace

bool ConfigChange::is_none() const { return to_toml(from) == to_toml(to); }

bool ConfigChange::stops(const SlotConfig& slot) const {
  const SlotConfig* next = find_slot(to, slot.name);
  if (next == nullptr || shape_of(*next) != shape_of(slot)) return true;
  // These are given to a slot when it boots.
  if (to.duties.scratch != from.duties.scratch && (slot.has_own_root() || !slot.shared.empty()))
    return true;
  if (slot.driver != DriverKind::native && cards_of(to) != cards_of(from)) return true;
  return is_virtual_machine(slot.driver) && (to.cpus != from.cpus || to.memory != from.memory);
}

void ConfigChange::check_against(std::span<const Journal::Entry> runs) const {
  const std::string fix =
      fmt::format("run `sublet host drain {}`, and reload once its jobs have ended", from.name);
  Bytes memory = 0;
  std::map<std::string, unsigned> cpus_by_slot;
  for (const Journal::Entry& run : runs) {
    if (run.record.report().phase() == pb::RunReport::ENDED || run.order.has_within()) continue;
    if (const std::string harm = harm_to(run, *this); !harm.empty())
      fail("job {} {}; {}", run.order.program().job_id(), harm, fix);
    memory += run.order.demand().memory();
    // Runs that are preempted, or still wait for their CPUs, must fit too.
    const unsigned cpus = cpus_by_slot[run.order.slot()] += run.order.demand().cpus();
    if (cpus > to.cpus)
      fail("the jobs in slot {} need more than {} CPUs; {}", run.order.slot(), to.cpus, fix);
  }
  if (to.memory < from.memory && memory > to.memory) {
    fail("jobs have claimed {} of memory, and {} would be left; {}", format_size(memory),
         format_size(to.memory), fix);
  }
}

std::string ConfigChange::summary() const {
  std::vector<std::string> parts;
  const auto compare = [&parts](std::string_view key, const auto& before, const auto& after) {
    if (before != after) parts.push_back(fmt::format("{} {} to {}", key, before, after));
  };
  compare("name", from.name, to.name);
  compare("cpus", from.cpus, to.cpus);
  compare("memory", format_size(from.memory), format_size(to.memory));
  compare("sharing", name_of(from.sharing), name_of(to.sharing));
  for (const SlotConfig& slot : from.slots) {
    const SlotConfig* next = find_slot(to, slot.name);
    if (next == nullptr) {
      parts.push_back(fmt::format("slot {} removed", slot.name));
    } else if (stops(slot)) {
      parts.push_back(fmt::format("slot {} booted anew", slot.name));
    } else if (text_of(*next) != text_of(slot)) {
      parts.push_back(fmt::format("slot {} changed", slot.name));
    }
  }
  for (const SlotConfig& slot : to.slots) {
    if (find_slot(from, slot.name) == nullptr)
      parts.push_back(fmt::format("slot {} added", slot.name));
  }
  return parts.empty() ? "its settings changed" : join(parts, ", ");
}

}  // namespace sublet::hostd
