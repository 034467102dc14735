// The nodes of virtual clusters, and the members' jobs in them.
//
// A node is a run with a slot of its own. A member's job is a run in that slot, whose cgroup is
// beneath the node's. It has no claim of its own, and stops, resumes and ends with its node.
#include <unistd.h>

#include "common/network/links.hpp"
#include "common/os/log.hpp"
#include "common/wire/convert.hpp"
#include "hostd/clusters/services.hpp"
#include "hostd/clusters/volumes.hpp"
#include "hostd/host.hpp"
#include "hostd/network.hpp"

namespace sublet::hostd {
namespace {

using Answer = std::optional<std::string>;

bool is_stopped(const Run& run) { return run.report().phase() == pb::RunReport::STOPPED; }

}  // namespace

os::Path Host::volume_store() const {
  return config_.clusters.volumes.empty() ? dir_.host_state() / "volumes"
                                          : config_.clusters.volumes;
}

void Host::add_fabric(pb::HostDescription& description) {
  const auto has_pool = [](const SlotConfig& slot) { return slot.pool != Pool::none; };
  if (::geteuid() != 0 || !cgroups_.usable() || std::ranges::none_of(config_.slots, has_pool))
    return;
  try {
    // Only once, since the store may be on a file server that is away by now.
    if (volume_store_id_.empty()) volume_store_id_ = identify_store(volume_store());
    const network::Links links;
    const HostAddress address = host_address(config_, dir_, patience_with_names);
    pb::Fabric fabric;
    fabric.set_address(address.ip);
    if (!address.ip.empty()) fabric.set_mtu(links.mtu_of(address.interface));
    if (!config_.clusters.trunk.empty()) fabric.set_trunk_mtu(links.mtu_of(config_.clusters.trunk));
    fabric.set_volume_store(volume_store_id_);
    *description.mutable_fabric() = fabric;
  } catch (const std::exception& error) {
    description.add_warnings(fmt::format("it holds no virtual cluster: {}", error.what()));
  }
}

Run* Host::node_of(const pb::Start& member) const {
  const auto node = runs_.find(wire::to_model(member.within()));
  return node != runs_.end() && node->second->order().has_node() ? node->second.get() : nullptr;
}

std::vector<Run*> Host::members_in(RunId node) const {
  std::vector<Run*> found;
  for (const auto& [id, run] : runs_) {
    if (wire::to_model(run->order().within()) == node) found.push_back(run.get());
  }
  return found;
}

std::string Host::objection_to_member(const pb::Start& order) const {
  const Run* node = node_of(order);
  if (node == nullptr || node->is_ending() || !node->report().serves()) return "its node is not up";
  return is_stopped(*node) ? "its node is frozen" : "";
}

Run::Events Host::events_for_member(RunId id) {
  return {.on_change = [this, id] { note_change(id); },
          .on_ready =
              [this, id] {
                runs_.at(id)->obey(order::Start{});
                tend_soon();
              },
          .on_overdue = [] {},
          .on_ended =
              [this, id] {
                on_run_ended(id);
                tend_soon();
              }};
}

void Host::end_members(RunId node, const pb::RunRecord::Ending& ending, Milliseconds kill_after) {
  for (Run* member : members_in(node)) member->end_with_node(ending, kill_after);
  tend_soon();
}

void Host::tend_members(Run& node) {
  const std::vector<Run*> members = members_in(node.id());
  if (members.empty()) return node.stop_lingering();
  pb::ToHost::Hold hold;
  hold.set_held(is_stopped(node));
  for (Run* member : members) member->obey(hold);
}

bool Host::is_on_its_network(Run& node) {
  const pb::NetworkPlan& plan = node.order().node().network();
  const auto error = networks_.outcome(plan.serial());
  if (!error) node.await_slot("Joining the network " + plan.name());
  if (error && !error->empty())
    node.fail_to_start(fmt::format("host {} cannot join the network: {}", config_.name, *error));
  return error == "";
}

bool Host::holds_cluster(const std::string& slot) const {
  return std::ranges::any_of(runs_, [&slot](const auto& run) {
    return run.second->order().has_node() && run.second->order().slot() == slot;
  });
}

PendingCommand Host::begin_cluster_call(const pb::ToHost::Call& call) {
  if (call.has_console()) {
    const auto node = runs_.find(wire::to_model(call.console().run()));
    if (node == runs_.end() || node->second->slot().power() != Slot::Power::up)
      fail("the node is not up");
    return consoles_.begin(call.console(), node->second->slot().driver());
  }
  if (call.has_await_network()) {
    return [this, serial = call.await_network()] {
      const Answer error = networks_.outcome(serial);
      if (error && !error->empty()) fail("on host {}, {}", config_.name, *error);
      return error;
    };
  }
  if (!call.has_delete_volume()) fail("this host daemon is too old for that command");
  const auto deletion = std::make_shared<std::pair<wire::Errand, Answer>>(loop_, std::nullopt);
  deletion->first.start<std::string>(
      attempting([store = volume_store(), name = call.delete_volume()](const std::stop_token&) {
        delete_volume(store, name);
      }),
      [this, &result = deletion->second](const Answer& error) {
        result = error.value_or("no thread could be started");
        announce();
      });
  return [deletion] {
    if (deletion->second && !deletion->second->empty()) fail("{}", *deletion->second);
    return deletion->second;
  };
}

}  // namespace sublet::hostd
