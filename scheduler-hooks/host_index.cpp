#include "scheduler-hooks/host_index.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "common/model/text.hpp"

namespace sublet::scheduler {
namespace {

using Member = HostIndex::Member;

Bytes leading_bits(Bytes size, int bits) {
  const int dropped = std::max(static_cast<int>(std::bit_width(size)) - bits, 0);
  return size >> dropped << dropped;
}

HostIndex::Traits traits_of(const ClusterView& cluster, const HostView& host, std::size_t slot) {
  HostIndex::Traits traits{.is_guest = host.load.slots[slot].priority == Priority::low,
                           .cards = host.cards,
                           .cpus = host.load.cpus,
                           .memory = leading_bits(host.load.memory, 4),
                           .scratch = leading_bits(host.scratch, 1),
                           .slot = slot,
                           .node = host.nodes[slot]};
  traits.node.name.clear();
  for (const SlotLoad& each : host.load.slots) traits.priorities.push_back(each.priority);
  for (const Window& window : cluster.windows) {
    if (window.hosts.contains(host.name)) traits.windows.push_back(window.name);
  }
  return traits;
}

std::set<std::string> names_of(const HostView& host) {
  std::set<std::string> names{lower_case(host.name)};
  for (const Node& node : host.nodes) names.insert(lower_case(node.name));
  return names;
}

Member by_size(const HostView& host, std::uint64_t serial) {
  return {-static_cast<std::int64_t>(host.load.memory), serial, &host};
}

unsigned unrest_at(const HostView& host, std::size_t slot, Time now) {
  if (host.power.is_off) return 1;
  if (host.load.slots[slot].priority == Priority::low)
    return std::bit_width(
        static_cast<unsigned>(host.owners_visits.left(now, visits_half_life) + 0.6));
  if (!would_preempt(host.load, slot, Demand{})) return 0;
  unsigned cpus = 0;
  for (const SlotLoad& other : host.load.slots)
    cpus += other.priority == Priority::low ? other.cpus : 0;
  return std::bit_width(cpus);
}

// To the minute, so that it does not move with each report. An owner looks through guests.
std::int64_t empty_at(const HostView& host, std::size_t slot) {
  const bool is_owners = host.load.slots[slot].priority == Priority::high;
  Time end{};
  for (const Occupant& occupant : host.occupants) {
    if (!is_owners || host.load.slots[occupant.slot].priority != Priority::low)
      end = std::max(end, occupant.ends_at);
  }
  return std::chrono::ceil<std::chrono::minutes>(end).count();
}

}  // namespace

HostIndex::HostIndex(const ClusterView& cluster) : cluster_(cluster) {
  files_.reserve(cluster.hosts.size());
  for (const auto& [name, host] : cluster.hosts) add(host);
}

void HostIndex::add(const HostView& host) {
  File& file = files_[&host] = {++filed_};
  for (std::size_t slot = 0; slot < host.nodes.size(); ++slot) {
    const auto [entry, is_new] = kinds_.try_emplace(traits_of(cluster_, host, slot));
    auto& [traits, kind] = *entry;
    if (is_new) {
      kind = {{.load = host.load, .nodes = host.nodes, .cards = host.cards}, slot, traits.windows};
      kind.paragon.nodes[slot].name.clear();
    }
    kind.paragon.load.memory = std::max(kind.paragon.load.memory, host.load.memory);
    kind.paragon.scratch = std::max(kind.paragon.scratch, host.scratch);
    kind.by_size.insert(by_size(host, file.serial));
    file.slots.push_back({entry});
  }
  for (const std::string& name : names_of(host)) by_name_.emplace(name, &host);
  update(host);
}

void HostIndex::update(const HostView& host) {
  File& file = files_.at(&host);
  for (std::size_t slot = 0; slot < file.slots.size(); ++slot) {
    file_room(file.slots[slot], host, file.serial);
    const bool is_lent = host.load.slots[slot].priority == Priority::low;
    const bool drains = is_in_service(host, slot) && !host.load.slots[slot].parked &&
                        !(is_lent && host.load.reclaimed);
    file_end(file.slots[slot], drains
                                   ? std::optional(Member{empty_at(host, slot), file.serial, &host})
                                   : std::nullopt);
  }
  count(file, -1);
  file.boot = BootShare::of(host);
  file.stops.clear();
  for (const Occupant& occupant : host.occupants) {
    if (occupant.stopped) file.stops.emplace_back(occupant.job, occupant.resumes_at);
  }
  count(file, 1);
}

void HostIndex::remove(const HostView& host) {
  File file = std::move(files_.extract(&host).mapped());
  count(file, -1);
  for (SlotFile& slot : file.slots) {
    unfile_room(slot);
    file_end(slot, std::nullopt);
    Members& members = slot.kind->second.by_size;
    members.erase(by_size(host, file.serial));
    if (members.empty()) kinds_.erase(slot.kind);
  }
  for (const std::string& name : names_of(host)) {
    const auto [first, last] = by_name_.equal_range(name);
    by_name_.erase(std::find_if(first, last, [&](auto& entry) { return entry.second == &host; }));
  }
}

void HostIndex::file_room(SlotFile& file, const HostView& host, std::uint64_t serial) {
  Kind& kind = file.kind->second;
  const auto in_the_way = obstacle(host.load, kind.slot, Demand{});
  if (in_the_way && in_the_way != Obstacle::sibling) return unfile_room(file);
  const Demand room = in_the_way ? Demand{0} : headroom(host.load, kind.slot);
  const bool is_ready = host.nodes[kind.slot].bootable && !host.boot.outdated;
  const Shelf shelf{unrest_at(host, kind.slot, cluster_.now), room.cpus, room.gpus,
                    is_ready ? host.boot.image : ""};
  const Member member{static_cast<std::int64_t>(room.memory), serial, &host};
  if (file.vacant && file.vacant->first->first == shelf && file.vacant->second->key == member.key)
    return;
  unfile_room(file);
  const auto members = kind.vacant.try_emplace(shelf).first;
  file.vacant = {members, members->second.insert(member).first};
}

void HostIndex::unfile_room(SlotFile& file) {
  if (!file.vacant) return;
  const auto [shelf, member] = *std::exchange(file.vacant, std::nullopt);
  shelf->second.erase(member);
  if (shelf->second.empty()) file.kind->second.vacant.erase(shelf);
}

void HostIndex::file_end(SlotFile& file, std::optional<Member> member) {
  if (file.draining && member && (*file.draining)->key == member->key) return;
  Members& draining = file.kind->second.draining;
  if (file.draining) draining.erase(*std::exchange(file.draining, std::nullopt));
  if (member) file.draining = draining.insert(*member).first;
}

void HostIndex::count(const File& file, int sign) {
  const auto count_in = [sign](auto& set, const auto& value) {
    sign > 0 ? void(set.insert(value)) : void(set.erase(set.find(value)));
  };
  for (const auto& stop : file.stops) count_in(stops_, stop);
  if (!file.boot) return;
  file.boot->count_in(mix_, sign);
  if (!file.boot->boot.image.empty()) count_in(ready_times_, file.boot->boot.ready_at);
}

std::vector<const HostView*> HostIndex::hosts_named(std::string_view word) const {
  std::vector<const HostView*> hosts;
  for (auto [next, last] = by_name_.equal_range(lower_case(word)); next != last; ++next)
    hosts.push_back(next->second);
  return hosts;
}

std::optional<Time> HostIndex::next_ready_after(Time time) const {
  const auto next = ready_times_.upper_bound(time);
  return next == ready_times_.end() ? std::nullopt : std::optional(*next);
}

Time HostIndex::resumes_at(JobNumber job) const {
  const auto next = stops_.upper_bound({job, Time::max()});
  return next != stops_.begin() && std::prev(next)->first == job ? std::prev(next)->second : Time();
}

}  // namespace sublet::scheduler
