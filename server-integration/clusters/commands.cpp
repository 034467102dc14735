#include "server-integration/clusters/commands.hpp"

#include "common/model/text.hpp"
#include "server-integration/clusters/erase_if.hpp"
#include "server-integration/clusters/members.hpp"
#include "server-integration/clusters/networks.hpp"
#include "server-integration/clusters/nodes.hpp"

namespace sublet::server {
namespace {

using Command = pb::ClusterCommand;
using Names = google::protobuf::RepeatedPtrField<std::string>;

constexpr int longest_list = 256;
// Without its lists. Everybody's networks must fit into one listing.
constexpr Bytes largest_network = kibibyte;

void change_list(Names& list, const Names& names, bool adds) {
  for (const std::string& name : names) {
    const bool was_there = erase_if(list, [&name](auto& other) { return other == name; }) > 0;
    if (!adds && !was_there)
      fail(Fault::bad_value, "'{}' is not on the network's list", printable(name));
    if (adds) *list.Add() = checked_account_name(name);
    if (list.size() > longest_list)
      fail(Fault::exceeds_limits, "a network's lists hold up to {} names each", longest_list);
  }
}

void create_network(Batch& batch, const Command& command, const Caller& caller) {
  ClusterRegistry& registry = batch.virtual_clusters();
  pb::Network wish = command.network();
  wish.set_name(checked_name("network", command.name()));
  wish.set_is_private(false);
  wish.clear_users();
  wish.clear_groups();
  if (wish.ByteSizeLong() > largest_network)
    fail(Fault::bad_request, "the network's settings are too long");
  change_list(*wish.mutable_users(), command.network().users(), true);
  change_list(*wish.mutable_groups(), command.network().groups(), true);
  std::ptrdiff_t theirs = 0;
  for (const auto& [serial, other] : registry.networks()) {
    if (other.network().is_private()) continue;
    if (other.network().name() == wish.name())
      fail(Fault::bad_value, "there is a network {} already", wish.name());
    theirs += other.network().owner() == caller.name ? 1 : 0;
  }
  check_allowance(batch.settings(), caller, theirs, "network");
  pb::NetworkCounters counters = registry.counters();
  registry.put(new_network(batch, wish, caller, counters));
  registry.put(counters);
}

}  // namespace

const VirtualCluster& own_cluster(const Batch& batch, const std::string& name, const Caller& caller,
                                  std::string_view action) {
  const VirtualCluster& cluster = batch.virtual_clusters().find_cluster(name);
  if (is_clusters_owner(cluster.record, caller)) return cluster;
  fail(Fault::unauthorized, "only the owner of the cluster {} may {}", cluster.record.name(),
       action);
}

// The last nodes go first. One that is still waiting for its jobs to end can be kept after all.
unsigned resize(Batch& batch, const Command& command, const Caller& caller) {
  const VirtualCluster& cluster = own_cluster(batch, command.name(), caller, "resize it");
  if (command.nodes() == 0)
    fail(Fault::bad_value, "a cluster has at least one node; end it with `sublet cluster delete`");
  const Job* founder = batch.founder_of(cluster);
  if (founder == nullptr || founder->state() == 'E')
    fail(Fault::bad_state, "the cluster is ending");
  pb::ClusterRecord record = cluster.record;
  unsigned missing = command.nodes();
  int index = 0;
  for (const NodePlace& place : places_of(cluster, batch.jobs())) {
    ClusterNode& node = *record.mutable_nodes(index++);
    const bool is_gone =
        place.holder != nullptr && (place.part().is_retired() || place.holder->record.deleted());
    if (node.is_login() || is_gone) continue;
    node.set_is_leaving(missing == 0);
    missing -= node.is_leaving() ? 0 : 1;
  }
  batch.virtual_clusters().put(std::move(record));
  return missing;
}

pb::Reply change_members(Batch& batch, const Command& command, const Caller& caller) {
  pb::ClusterRecord record =
      own_cluster(batch, command.name(), caller, "change its members").record;
  const bool adds = command.verb() == Command::ADD_MEMBERS;
  for (const pb::Member& member : command.members())
    adds ? add_member(record, member) : remove_member(record, member.name());
  for (const std::string& group : command.groups())
    (adds ? add_group : remove_group)(record, group);
  pb::Reply reply;
  if (record.takes_keys() && std::ranges::any_of(record.nodes(), &ClusterNode::is_disk))
    reply.add_warnings("a disk's system learns of members only when the cluster starts");
  if (!adds && !command.members().empty() && !record.groups().empty())
    reply.add_warnings("whoever is in one of the cluster's groups can still come back");
  batch.virtual_clusters().put(std::move(record));
  return reply;
}

void change_network(Batch& batch, const Command& command, const Caller& caller) {
  if (command.verb() == Command::CREATE_NETWORK) return create_network(batch, command, caller);
  ClusterRegistry& registry = batch.virtual_clusters();
  pb::NetworkRecord record = registry.find_network(command.name());
  pb::Network& network = *record.mutable_network();
  if (network.owner() != caller.name && !is_manager(batch.settings(), caller))
    fail(Fault::unauthorized, "only its owner or a manager may change the network {}",
         network.name());
  if (command.verb() == Command::DELETE_NETWORK) {
    const auto users = registry.clusters_on(record.serial());
    if (users.empty()) return registry.erase_network(record.serial());
    fail(Fault::bad_state, "the cluster {} is on the network {}; delete that first",
         users[0]->record.name(), network.name());
  }
  const bool adds = command.verb() == Command::ADMIT_TO_NETWORK;
  change_list(*network.mutable_users(), command.network().users(), adds);
  change_list(*network.mutable_groups(), command.network().groups(), adds);
  registry.put(std::move(record));
}

std::optional<std::string> doom_volume(Batch& batch, const std::string& name,
                                       const Caller& caller) {
  ClusterRegistry& registry = batch.virtual_clusters();
  if (!registry.volumes().contains(name))
    fail(Fault::bad_value, "there is no volume '{}'; see `sublet volume list`", printable(name));
  pb::VolumeRecord volume = registry.volumes().at(name);
  if (volume.owner() != caller.name && !is_manager(batch.settings(), caller))
    fail(Fault::unauthorized, "only its owner or a manager may delete the volume {}", name);
  if (const VirtualCluster* user = registry.user_of_volume(name))
    fail(Fault::bad_state, "the cluster {} has the volume {}; delete that first",
         user->record.name(), name);
  const HostState* chosen = nullptr;
  for (const auto& [host_name, host] : batch.hosts()) {
    if (host.description.fabric().volume_store() == volume.store() &&
        (chosen == nullptr || host.connected))
      chosen = &host;
  }
  if (chosen != nullptr && !chosen->connected)
    fail(Fault::host_down, "the volume is on host {}, which is not connected", chosen->name());
  volume.set_is_doomed(true);
  registry.put(std::move(volume));
  return chosen == nullptr ? std::nullopt : std::optional(chosen->name());
}

}  // namespace sublet::server
