#include "server-integration/clusters/plans.hpp"

#include "common/model/sealed.hpp"
#include "server-integration/clusters/members.hpp"
#include "server-integration/clusters/networks.hpp"
#include "server-integration/clusters/nodes.hpp"

namespace sublet::server {
namespace {

// After their own kill_delay, for the members' jobs to deliver their output.
constexpr std::uint32_t time_to_deliver_s = 10;

void add_to_gateway(pb::NetworkPlan::Gateway& gateway, const pb::ClusterRecord& cluster,
                    const pb::NetworkRecord& network) {
  for (const ClusterNode& node : cluster.nodes()) {
    pb::NetworkPlan::Lease& lease = *gateway.add_leases();
    lease.set_address(node.address());
    lease.add_names(node.name());
    if (!node.is_login()) continue;
    if (network.network().is_private()) lease.add_names("login");
    pb::NetworkPlan::Forward& forward = *gateway.add_forwards();
    forward.set_port(cluster.ssh_port());
    forward.set_address(node.address());
  }
  for (const pb::VpnKey& key : cluster.vpn_keys()) {
    pb::NetworkPlan::Vpn& vpn =
        key.is_openvpn() ? *gateway.mutable_openvpn() : *gateway.mutable_wireguard();
    if (vpn.peers().empty()) vpn = key.is_openvpn() ? network.openvpn() : network.wireguard();
    *vpn.add_peers() = key.peer();
  }
}

void make_node(pb::Start& order, const Batch& batch, const Job& job, const Part& part,
               const pb::ClusterRecord& cluster) {
  pb::NodeOrder& node = *order.mutable_node();
  node.set_name(part.exec_host());
  node.set_address(part.ip());
  *node.mutable_network() = plan_for(batch, cluster.network(), part.host());
  *node.mutable_membership() = cluster.membership();
  if (part.image().machine().empty()) {
    node.set_first_id(cluster.first_id());
    if (!cluster.volume().empty())
      node.set_volume(batch.virtual_clusters().volumes().at(cluster.volume()).folder());
  } else {
    node.set_user_data(cluster.user_data());
  }
  // Nodes that were added later end with the first.
  if (job.number() != cluster.job()) order.clear_walltime_s();
  order.set_kill_delay_s(order.kill_delay_s() + time_to_deliver_s);
  pb::Program& program = *order.mutable_program();
  program.clear_parallel();
  program.clear_node_file();
  program.set_delivers_output(false);
}

pb::Account account_of(const std::string& name, const pb::ClusterRecord& cluster) {
  // One who has just been removed still has a number.
  const auto known = std::ranges::find(cluster.accounts(), name, &pb::Member::name);
  const std::uint32_t uid = known == cluster.accounts().end() ? 0 : known->uid();
  if (uid == 0 && name != cluster.owner()) fail("{} has no account in the cluster", name);
  pb::Account account;
  account.set_name(name);
  account.set_uid(uid);
  account.set_gid(uid);
  account.add_groups(uid);
  account.set_home(home_of_member(name, cluster.membership().has_volume()));
  account.set_shell("/bin/bash");
  return account;
}

}  // namespace

std::vector<std::string> hosts_on(const Batch& batch, NetworkSerial serial, bool lasting) {
  std::vector<std::string> hosts;
  std::set<std::string_view> seen;
  for (const VirtualCluster* cluster : batch.virtual_clusters().clusters_on(serial)) {
    for (const NodePlace& place : places_of(*cluster, batch.jobs())) {
      if (place.holder == nullptr ||
          (lasting && (place.holder->state() == 'E' || place.part().is_retired())))
        continue;
      if (seen.insert(place.part().host()).second) hosts.push_back(place.part().host());
    }
  }
  return hosts;
}

pb::NetworkPlan plan_for(const Batch& batch, NetworkSerial serial, const std::string& host) {
  const pb::NetworkRecord& record = batch.virtual_clusters().networks().at(serial);
  const pb::Network& network = record.network();
  pb::NetworkPlan plan;
  plan.set_serial(serial);
  plan.set_name(network.name());
  plan.set_is_vlan(network.is_vlan());
  plan.set_id(network.id());
  plan.set_mtu(network.mtu());
  plan.set_subnet(network.subnet());
  plan.set_gateway_address(format_ipv4(gateway_address(network)));
  plan.set_router(network.router().empty() ? plan.gateway_address() : network.router());
  plan.set_domain(domain_of(network));
  plan.set_vxlan_port(record.vxlan_port());
  for (const std::string& other : hosts_on(batch, serial)) {
    const std::string& address = batch.hosts().at(other).description.fabric().address();
    if (other == host) plan.set_own_address(address);
    if (other != host && !network.is_vlan() && !address.empty()) plan.add_peers(address);
  }
  if (host != record.gateway_host()) return plan;
  plan.mutable_gateway()->set_nat(network.nat());
  for (const VirtualCluster* cluster : batch.virtual_clusters().clusters_on(serial))
    add_to_gateway(*plan.mutable_gateway(), cluster->record, record);
  return plan;
}

void add_cluster_to(pb::Start& order, const Batch& batch, const Job& job, int index) {
  const pb::JobRecord::InCluster& place = job.record.cluster();
  const pb::ClusterRecord& cluster = batch.virtual_clusters().clusters().at(place.founder()).record;
  const Part& part = job.parts()[index];
  if (job.holds_nodes()) return make_node(order, batch, job, part, cluster);
  *order.mutable_within() = part.within();
  if (place.is_sealed()) *order.mutable_account() = account_of(place.member(), cluster);
  order.mutable_program()->set_delivers_output(index == 0 && !place.submitted_inside());
}

std::string outside_address(const Batch& batch, NetworkSerial serial) {
  const std::string& host = batch.virtual_clusters().networks().at(serial).gateway_host();
  if (std::ranges::count(hosts_on(batch, serial), host) == 0) return "";
  const std::string& address = batch.hosts().at(host).description.fabric().address();
  return address.empty() ? "127.0.0.1" : address;
}

std::string domain_of(const pb::Network& network) { return label_of(network.name()) + ".internal"; }

}  // namespace sublet::server
