#include "cli/sublet/clusters/output.hpp"

#include "cli/explanation/text.hpp"
#include "cli/json/clusters.hpp"
#include "cli/sublet/json.hpp"
#include "common/model/duration.hpp"
#include "common/model/size.hpp"
#include "common/model/text.hpp"

namespace sublet::cli {
namespace {

using Rows = std::vector<std::vector<std::string>>;
using Texts = std::vector<std::string>;

Texts texts(const google::protobuf::RepeatedPtrField<std::string>& field) {
  return {field.begin(), field.end()};
}

// Groups have an @ before their names.
std::string people(Texts users, const google::protobuf::RepeatedPtrField<std::string>& groups) {
  for (const std::string& group : groups) users.push_back("@" + group);
  return or_dash(join(users, ", "));
}

std::string way_out(const pb::Network& network) {
  if (network.nat()) return "NAT";
  return network.router().empty() ? "none" : network.router();
}

std::string time_left(const ClusterView& cluster) {
  return cluster.has_remaining_s() ? format_duration(Seconds(cluster.remaining_s())) : "-";
}

Rows facts_of(const ClusterView& cluster) {
  Rows rows{{"Cluster", fmt::format("{}, of {} (job {})", cluster.name(),
                                    printable(cluster.owner()), cluster.job_id())},
            {"State", printable(cluster.state() +
                                (cluster.comment().empty() ? "" : ". " + cluster.comment()))}};
  if (cluster.state() == "booked") rows.push_back({"Start", format_moment(cluster.start())});
  if (cluster.has_remaining_s()) rows.push_back({"Time left", time_left(cluster)});
  if (!cluster.has_network()) return rows;

  const pb::Network& network = cluster.network();
  rows.push_back({"Network", fmt::format("{}: {} on {} {}, MTU {}, way out: {}",
                                         network.is_private() ? "private" : network.name(),
                                         network.subnet(), transport_of(network), network.id(),
                                         network.mtu(), way_out(network))});
  Texts members;
  for (const pb::Member& member : cluster.members()) members.push_back(member.name());
  rows.push_back({"Members", people(members, cluster.groups())});
  if (!cluster.volume().empty()) rows.push_back({"Volume", cluster.volume() + ", at /shared"});
  if (!cluster.ssh_address().empty())
    rows.push_back(
        {"Login", fmt::format("ssh -p {} MEMBER@{}", cluster.ssh_port(), cluster.ssh_address())});
  if (cluster.ssh_port() != 0) rows.push_back({"Host key", cluster.ssh_host_key()});
  for (const pb::VpnKey& key : cluster.vpn_keys()) {
    Texts reached = texts(key.peer().routes());
    reached.insert(reached.begin(), key.peer().address());
    rows.push_back(
        {key.is_openvpn() ? "OpenVPN" : "WireGuard",
         fmt::format("{} of {}: {}", key.device(), printable(key.member()), join(reached, ", "))});
  }
  return rows;
}

}  // namespace

void print_clusters(const pb::ClusterList& list, bool json) {
  Json all = Json::array();
  Rows rows{{"NAME", "JOB", "OWNER", "STATE", "NODES", "TIME LEFT"}};
  for (const ClusterView& cluster : list.clusters()) {
    all.push_back(summary_as_json(cluster));
    rows.push_back({cluster.name(), cluster.job_id(), printable(cluster.owner()), cluster.state(),
                    std::to_string(cluster.size()), time_left(cluster)});
  }
  json ? print_json(all) : print(table(rows));
}

void print_cluster(const ClusterView& cluster, bool json) {
  if (json) return print_json(as_json(cluster));
  print(table(facts_of(cluster)));
  if (cluster.nodes().empty()) return;
  Rows rows{{"NODE", "STATE", "ADDRESS", "HOST", "IMAGE", "CPUS", "MEMORY", "JOBS"}};
  for (const pb::ClusterList::Node& node : cluster.nodes()) {
    rows.push_back({node.name(), node.state(), node.address(), or_dash(node.host()),
                    or_dash(node.image()), std::to_string(node.cpus()),
                    node.memory() == 0 ? "-" : format_size(node.memory()),
                    or_dash(node.note().empty() ? join(texts(node.jobs()), ",") : node.note())});
  }
  print("\n" + table(rows));
}

void print_networks(const pb::ClusterList& list, bool json) {
  Json all = Json::array();
  Rows rows{{"NAME", "OWNER", "ID", "SUBNET", "MTU", "WAY OUT", "ADMITS", "CLUSTERS"}};
  for (const pb::ClusterList::NetworkEntry& entry : list.networks()) {
    const pb::Network& network = entry.network();
    all.push_back(as_json(network));
    all.back()["clusters"] = texts(entry.clusters());
    rows.push_back({network.is_private() ? "(private)" : network.name(), printable(network.owner()),
                    fmt::format("{} {}", transport_of(network), network.id()), network.subnet(),
                    std::to_string(network.mtu()), way_out(network),
                    people(texts(network.users()), network.groups()),
                    or_dash(join(texts(entry.clusters()), ","))});
  }
  json ? print_json(all) : print(table(rows));
}

void print_volumes(const pb::ClusterList& list, bool json) {
  Json all = Json::array();
  Rows rows{{"NAME", "OWNER", "CLUSTER", "HOSTS"}};
  for (const pb::ClusterList::Volume& volume : list.volumes()) {
    all.push_back({{"name", volume.name()},
                   {"owner", volume.owner()},
                   {"cluster", volume.cluster()},
                   {"hosts", texts(volume.hosts())}});
    rows.push_back({volume.name(), printable(volume.owner()), or_dash(volume.cluster()),
                    or_dash(join(texts(volume.hosts()), ","))});
  }
  json ? print_json(all) : print(table(rows));
}

std::string progress_of(const ClusterView& cluster) {
  if (cluster.state() != "starting" && cluster.state() != "up")
    return printable(cluster.state() + (cluster.comment().empty() ? "" : ". " + cluster.comment()));
  const auto has_note = [](const pb::ClusterList::Node& node) { return !node.note().empty(); };
  const auto slow = std::ranges::find_if(cluster.nodes(), has_note);
  return fmt::format("{} of {} nodes up{}",
                     std::ranges::count(cluster.nodes(), "up", &pb::ClusterList::Node::state),
                     cluster.nodes_size(),
                     slow == cluster.nodes().end()
                         ? ""
                         : fmt::format(". {}: {}", slow->name(), printable(slow->note())));
}

}  // namespace sublet::cli
