#include "cli/json/clusters.hpp"

namespace sublet::cli {

std::string transport_of(const pb::Network& network) {
  return network.is_vlan() ? "vlan" : "vxlan";
}

Json as_json(const pb::Network& network) {
  return {{"name", network.name()},
          {"owner", network.owner()},
          {"private", network.is_private()},
          {"transport", transport_of(network)},
          {"id", network.id()},
          {"subnet", network.subnet()},
          {"mtu", network.mtu()},
          {"nat", network.nat()},
          {"addresses", network.addresses()},
          {"router", network.router()},
          {"users", network.users()},
          {"groups", network.groups()}};
}

Json summary_as_json(const pb::ClusterList::Cluster& cluster) {
  return {{"name", cluster.name()},
          {"job", cluster.job_id()},
          {"owner", cluster.owner()},
          {"state", cluster.state()},
          {"size", cluster.size()},
          {"comment", cluster.comment()},
          {"remaining_s", cluster.has_remaining_s() ? Json(cluster.remaining_s()) : Json()},
          {"start", cluster.start() > 0 ? Json(cluster.start()) : Json()}};
}

Json as_json(const pb::ClusterList::Cluster& cluster) {
  Json object = summary_as_json(cluster);
  if (!cluster.has_network()) return object;
  object["network"] = as_json(cluster.network());
  object["sealed"] = cluster.is_sealed();
  object["volume"] = cluster.volume();
  object["ssh"] = cluster.ssh_port() == 0 ? Json()
                                          : Json{{"address", cluster.ssh_address()},
                                                 {"port", cluster.ssh_port()},
                                                 {"host_key", cluster.ssh_host_key()}};
  object["groups"] = cluster.groups();
  object["members"] = object["vpn_keys"] = object["nodes"] = Json::array();
  for (const pb::Member& member : cluster.members())
    object["members"].push_back({{"name", member.name()}, {"ssh_keys", member.ssh_keys()}});
  for (const pb::VpnKey& key : cluster.vpn_keys()) {
    object["vpn_keys"].push_back({{"member", key.member()},
                                  {"device", key.device()},
                                  {"kind", key.is_openvpn() ? "openvpn" : "wireguard"},
                                  {"address", key.peer().address()},
                                  {"routes", key.peer().routes()}});
  }
  for (const pb::ClusterList::Node& node : cluster.nodes()) {
    object["nodes"].push_back({{"name", node.name()},
                               {"state", node.state()},
                               {"note", node.note()},
                               {"address", node.address()},
                               {"host", node.host()},
                               {"image", node.image()},
                               {"cpus", node.cpus()},
                               {"memory", node.memory()},
                               {"login", node.is_login()},
                               {"takes_jobs", node.takes_jobs()},
                               {"jobs", node.jobs()}});
  }
  return object;
}

}  // namespace sublet::cli
