// What the scheduler is told of the hosts: their nodes, and what holds them.
#include <algorithm>

#include "common/model/text.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

// A bootable slot takes jobs while it is off or booting: they wait there for their image.
bool takes_jobs(const HostState& host, const pb::SlotDescription& slot, const std::string& state) {
  return state != name_of(SlotState::down) &&
         (slot.bootable() || host.power.state == Power::starting ||
          state != name_of(SlotState::booting));
}

// Xen's guests join no bridge.
std::optional<scheduler::ClusterOffer> cluster_offer(const pb::HostDescription& host,
                                                     const pb::SlotDescription& slot,
                                                     bool is_networked) {
  if (!host.has_fabric() || slot.driver() == "xen") return std::nullopt;
  const pb::Fabric& fabric = host.fabric();
  return {{.is_machine = is_virtual_machine(slot),
           .has_vxlan = !fabric.address().empty() || !is_networked,
           .has_trunk = fabric.trunk_mtu() > 0,
           .volume_store = fabric.volume_store()}};
}

bool are_alike(const scheduler::HostView& one, const scheduler::HostView& other) {
  const auto facts = [](const scheduler::HostView& host) {
    return std::tie(host.nodes, host.scratch, host.cards, host.load.cpus, host.load.memory);
  };
  return facts(one) == facts(other) && std::ranges::equal(one.load.slots, other.load.slots, {},
                                                          &SlotLoad::priority, &SlotLoad::priority);
}

// The names that either lacks, or that have other values.
template <class Map>
std::set<std::string> differences(const Map& one, const Map& other) {
  std::set<std::string> names;
  for (const auto& [from, to] : {std::pair(&one, &other), std::pair(&other, &one)}) {
    for (const auto& [name, value] : *from) {
      if (const auto found = to->find(name); found == to->end() || found->second != value)
        names.insert(name);
    }
  }
  return names;
}

}  // namespace

// A host's slots share its hardware, so the least that any of them is given holds for all.
unsigned Batch::capped(const HostState& host, std::string_view attribute, unsigned amount) const {
  for (const pb::SlotDescription& slot : host.description.slots()) {
    if (const auto most = parse_unsigned(node_setting(host.name(), slot.name(), attribute)))
      amount = std::min(amount, static_cast<unsigned>(*most));
  }
  return amount;
}

HostLoad Batch::idle_load_of(const HostState& host) const {
  const pb::HostDescription& description = host.description;
  HostLoad load{parse_sharing(description.sharing()), capped(host, "np", description.cpus()),
                description.memory()};
  for (const pb::SlotDescription& slot : description.slots())
    load.slots.push_back({.priority = parse_priority(slot.priority())});
  return load;
}

// Brings the scheduler and the host up to date with the settings.
void Batch::publish_host(HostState& host) {
  scheduler::HostView view{.name = host.name(),
                           .load = idle_load_of(host),
                           .cards = capped(host, "gpus", host.description.cards_size()),
                           .scratch = host.description.scratch()};
  pb::Owners owners;
  std::set<std::string> owners_queues;
  for (const pb::SlotDescription& slot : host.description.slots()) {
    const std::string queue = queue_of(host.name(), slot);
    const auto has = [&](std::string_view flag) {
      return node_setting(host.name(), slot.name(), flag) == "True";
    };
    view.nodes.push_back(
        {slot.name(),
         queue,
         properties_of(host.name(), slot),
         slot.requeues(),
         {slot.shared_folders().begin(), slot.shared_folders().end()},
         (!slot.ip().empty() || host.is_switched()) && !has("no_multinode_jobs"),
         has("admin_slot_enabled") && !is_virtual_machine(slot) && !host.is_switched(),
         slot.bootable(),
         slot.pool().empty() ? Pool::none : parse_pool(slot.pool()),
         slot.confines(),
         cluster_offer(host.description, slot, settings_.networked),
         host.is_bare(),
         host.is_rented(),
         host.description.tenant()});
    if (parse_priority(slot.priority()) == Priority::high && settings_.queues.contains(queue) &&
        owners_queues.insert(queue).second)
      add_owners(owners, settings_.queue(queue));
  }
  const auto known = cluster().hosts.find(host.name());
  if (known == cluster().hosts.end() || !are_alike(view, known->second))
    scheduler_.set_host(std::move(view));
  publish_load(host);
  if (owners.SerializeAsString() == host.owners.SerializeAsString()) return;
  host.owners = owners;
  if (host.connected) *order(host.name()).mutable_owners() = owners;
}

// Only those that the change can concern.
void Batch::publish_hosts_since(const Settings& before) {
  std::set<std::string> names = differences(before.hosts, settings_.hosts);
  names.merge(differences(before.owning_queues(), owning_queues_));
  for (const std::string& name : differences(before.nodes, settings_.nodes)) {
    names.insert(name);
    if (const auto node = node_named(name)) names.insert(node->host.name());
  }
  std::set<std::string> queues = differences(before.queues, settings_.queues);
  std::erase_if(queues, [&](const std::string& name) {
    const auto owners_in = [&name](const Settings& settings) {
      pb::Owners owners;
      if (settings.queues.contains(name)) add_owners(owners, settings.queue(name));
      return owners.SerializeAsString();
    };
    return !cluster().owner_queues.contains(name) || owners_in(before) == owners_in(settings_);
  });
  const auto is_of_theirs = [&](const scheduler::Node& node) {
    return queues.contains(node.queue);
  };
  for (auto host = cluster().hosts.begin(); !queues.empty() && host != cluster().hosts.end();
       ++host) {
    if (std::ranges::any_of(host->second.nodes, is_of_theirs)) names.insert(host->first);
  }
  for (const std::string& name : names) {
    if (const auto host = hosts_.find(name); host != hosts_.end()) publish_host(host->second);
  }
}

void Batch::publish_load(const HostState& host) {
  const Attributes& policy = std::as_const(settings_).host(host.name());
  scheduler::Activity activity{idle_load_of(host)};
  HostLoad& load = activity.idle;
  load.reclaimed = !host.reclaims.claims().empty();
  load.scratch = host.gauges.scratch();
  for (int card = 0; card < host.description.cards_size(); ++card)
    load.gpus += host.trouble_with(card).empty() ? 1 : 0;
  load.gpus = capped(host, "gpus", load.gpus);
  for (std::size_t index = 0; index < load.slots.size(); ++index) {
    const std::string& state = host.slots[index].state();
    SlotLoad& slot = load.slots[index];
    slot.up = takes_jobs(host, host.description.slots(static_cast<int>(index)), state);
    slot.parked = state == name_of(SlotState::frozen);
    if (slot.priority == Priority::low && policy.flag("lending_stopped"))
      slot.closed = Obstacle::not_lent;
    if (!host.gauges.illness().empty()) slot.closed = Obstacle::unhealthy;
    if (policy.flag("drained") || host.power.is_retiring ||
        !node_setting(host.name(), host.slots[index].name(), "state").empty())
      slot.closed = Obstacle::drained;
  }
  activity.occupants.reserve(host.parts.size());
  for (const auto& [number, which] : host.parts) {
    const Job& job = jobs_.at(number);
    const Part& part = job.parts()[which];
    if (job.record.has_cluster()) stirred_clusters_.insert(job.record.cluster().founder());
    const auto slot = std::ranges::find(host.slots, part.node(), &pb::SlotReport::name);
    if (slot == host.slots.end() || job.is_members()) continue;
    activity.occupants.push_back({number, static_cast<std::size_t>(slot - host.slots.begin()),
                                  wire::to_model(part.demand()), job.planned_end(now_),
                                  is_displaced(part) && !part.demand().admin()});
  }
  add_images(activity, host);
  activity.power = {host.power.state == Power::off, host.power.start_time,
                    host.power.state == Power::starting ? host.power.ready_at : Time()};
  if (host.is_switched()) effects_.switched_hosts.insert(host.name());
  scheduler_.set_activity(host.name(), std::move(activity));
}

}  // namespace sublet::server
