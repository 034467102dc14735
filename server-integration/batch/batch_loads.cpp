// What the scheduler is told of the hosts: their nodes, and what holds them.
#include <algorithm>

#include "common/model/text.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

// A bootable slot takes jobs while it is off or booting: they wait there for their image.
bool takes_jobs(const pb::SlotDescription& slot, const std::string& state) {
  return state != name_of(SlotState::down) &&
         (slot.bootable() || state != name_of(SlotState::booting));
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
    view.nodes.push_back({slot.name(),
                          queue,
                          properties_of(host.name(), slot),
                          slot.requeues(),
                          {slot.shared_folders().begin(), slot.shared_folders().end()},
                          !slot.ip().empty() && !has("no_multinode_jobs"),
                          has("admin_slot_enabled") && !is_virtual_machine(slot),
                          slot.bootable(),
                          slot.pool().empty() ? Pool::none : parse_pool(slot.pool()),
                          slot.confines(),
                          cluster_offer(host.description, slot, settings_.networked)});
    if (parse_priority(slot.priority()) == Priority::high && settings_.queues.contains(queue) &&
        owners_queues.insert(queue).second)
      add_owners(owners, settings_.queue(queue));
  }
  const auto known = cluster().hosts.find(host.name());
  if (known == cluster().hosts.end() || view.nodes != known->second.nodes ||
      view.scratch != known->second.scratch || view.cards != known->second.cards ||
      view.load.cpus != known->second.load.cpus)
    scheduler_.set_host(std::move(view));
  publish_load(host);
  if (owners.SerializeAsString() == host.owners.SerializeAsString()) return;
  host.owners = owners;
  if (host.connected) *order(host.name()).mutable_owners() = owners;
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
    slot.up = takes_jobs(host.description.slots(static_cast<int>(index)), state);
    slot.parked = state == name_of(SlotState::frozen);
    if (slot.priority == Priority::low && policy.flag("lending_stopped"))
      slot.closed = Obstacle::not_lent;
    if (!host.gauges.illness().empty()) slot.closed = Obstacle::unhealthy;
    if (policy.flag("drained") ||
        !node_setting(host.name(), host.slots[index].name(), "state").empty())
      slot.closed = Obstacle::drained;
    for (const auto& [number, which] : host.parts) {
      const Job& job = jobs_.at(number);
      const Part& part = job.parts()[which];
      if (job.record.has_cluster()) stirred_clusters_.insert(job.record.cluster().founder());
      if (part.node() != host.slots[index].name() || job.is_members()) continue;
      activity.occupants.push_back({number, index, wire::to_model(part.demand()),
                                    job.planned_end(now_),
                                    is_displaced(part) && !part.demand().admin()});
    }
  }
  add_images(activity, host);
  scheduler_.set_activity(host.name(), std::move(activity));
}

}  // namespace sublet::server
