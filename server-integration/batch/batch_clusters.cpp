// The jobs that hold a virtual cluster's nodes.
//
// The job that founds a cluster has a part for each node, and a resize adds another such job. All
// parts boot before any proceeds, and the end of one ends its job, unless a resize has retired it.
// The cluster is held as a whole, and ends with its founder.
#include "common/wire/convert.hpp"
#include "server-integration/batch/batch.hpp"
#include "server-integration/clusters/erase_if.hpp"
#include "server-integration/clusters/members.hpp"
#include "server-integration/clusters/nodes.hpp"
#include "server-integration/clusters/plans.hpp"

namespace sublet::server {

VirtualCluster* Batch::cluster_of(const pb::JobRecord& record) {
  const auto found = clusters_.clusters().find(record.cluster().founder());
  return found == clusters_.clusters().end() ? nullptr : &found->second;
}

const Job* Batch::founder_of(const VirtualCluster& cluster) const {
  return cluster.holders.contains(cluster.record.job()) ? &jobs_.at(cluster.record.job()) : nullptr;
}

void Batch::index_in_cluster(const Job& job) {
  VirtualCluster* cluster = cluster_of(job.record);
  if (cluster == nullptr) return;
  const auto keep_if = [&job](bool belongs, std::set<JobNumber>& jobs) {
    belongs ? void(jobs.insert(job.number())) : void(jobs.erase(job.number()));
  };
  keep_if(!job.is_complete(), job.holds_nodes() ? cluster->holders : cluster->members_jobs);
  keep_if(job.is_placed() && !job.holds_nodes(), cluster->placed_jobs);
  stirred_clusters_.insert(cluster->record.job());
}

void Batch::split_into_nodes(const Job& job, pb::JobRecord::Attempt& attempt) {
  const pb::ClusterRecord& cluster = cluster_of(job.record)->record;
  google::protobuf::RepeatedPtrField<Part> hosts_shares;
  hosts_shares.Swap(attempt.mutable_parts());
  int index = 0;
  for (const auto& nodes : shares_of(cluster, job.number())) {
    for (const ClusterNode* node : nodes) {
      Part& part = *attempt.add_parts() = hosts_shares[index];
      *part.mutable_demand() = node->needs().demand();
      part.set_exec_host(node->name());
      part.set_ip(node->address());
    }
    ++index;
  }
  clusters_.touch_network(cluster.network());
}

void Batch::steer_nodes(Job& job) {
  for (int index = 0; index < job.parts().size(); ++index) {
    const Part& part = job.part(index);
    const bool has_booted =
        job.exchanges[index].reported && (part.report().booted() || part.report().ran());
    if (!has_booted && !part.is_retired()) return;
  }
  for (int index = 0; index < job.parts().size(); ++index) {
    const Part& part = job.part(index);
    if (!part.report().ran() && !part.is_retired() &&
        !std::exchange(job.exchanges[index].told_to_proceed, true))
      *order(part.host()).mutable_proceed()->mutable_run() = wire::to_message(job.run(index));
  }
}

// The members' jobs are told first, or their hosts would requeue them.
void Batch::dissolve(const Job& founder, const std::string& why) {
  VirtualCluster* cluster = cluster_of(founder.record);
  if (cluster == nullptr || cluster->record.job() != founder.number()) return;
  for (const std::set<JobNumber>& jobs : {cluster->members_jobs, cluster->holders}) {
    for (const JobNumber number : jobs) {
      if (number == founder.number()) continue;
      reject(number, "cluster",
             fmt::format("Ended with the cluster {}{}{}", cluster->record.name(),
                         why.empty() ? "" : ": ", why));
    }
  }
}

bool Batch::awaits_founder(const Job& job) const {
  const JobNumber founder = job.record.cluster().founder();
  if (!job.holds_nodes() || founder == job.number()) return false;
  return !jobs_.contains(founder) || !jobs_.at(founder).is_placed();
}

void Batch::follow_founder(const Job& founder) {
  if (founder.record.cluster().founder() != founder.number()) return;
  for (const JobNumber number : std::set(cluster_of(founder.record)->holders)) {
    Job& job = jobs_.at(number);
    if (awaits_founder(job) && job.is_placed() && job.state() != 'E')
      send_back(job, "the rest of its cluster was requeued");
    update_lane(job);
  }
}

void Batch::tend_clusters() {
  for (const JobNumber founder : clusters_.unsaved_clusters()) stirred_clusters_.insert(founder);
  while (!stirred_clusters_.empty()) {
    const auto found =
        clusters_.clusters().find(stirred_clusters_.extract(stirred_clusters_.begin()).value());
    if (found == clusters_.clusters().end()) continue;
    VirtualCluster& cluster = found->second;
    if (cluster.holders.empty() && cluster.members_jobs.empty()) {
      effects_.log.push_back(fmt::format("cluster {} is gone", cluster.record.name()));
      clusters_.erase_cluster(found->first);
      continue;
    }
    announce_members(cluster);
    drop_nodes(cluster);
    retire_idle_nodes(cluster);
    hold_as_a_whole(cluster);
    start_members_jobs(cluster);
  }
}

// Those that no host has, and that are leaving or whose job has ended.
void Batch::drop_nodes(VirtualCluster& cluster) {
  if (founder_of(cluster) == nullptr) return;
  std::set<std::string> names;
  std::set<JobNumber> holders;
  for (const NodePlace& place : places_of(cluster, jobs_)) {
    const bool is_held = cluster.holders.contains(place.node.job());
    if (place.holder != nullptr || (is_held && !place.node.is_leaving())) continue;
    names.insert(place.node.name());
    if (is_held) holders.insert(place.node.job());
  }
  if (names.empty()) return;
  pb::ClusterRecord record = cluster.record;
  erase_if(*record.mutable_nodes(),
           [&names](const ClusterNode& node) { return names.contains(node.name()); });
  clusters_.put(std::move(record));
  for (const JobNumber number : holders) {
    Job& job = jobs_.at(number);
    if (shares_of(cluster.record, number).empty()) {
      reject(job.number(), "cluster", "Removed by a resize");
    } else {
      // From now on it is charged for, and if requeued asks for, only the nodes that it has left.
      reshape(job, [&cluster](pb::JobRecord& holder) { set_needs(holder, cluster.record); });
    }
  }
}

void Batch::retire_idle_nodes(const VirtualCluster& cluster) {
  if (std::ranges::none_of(cluster.record.nodes(), &ClusterNode::is_leaving)) return;
  std::set<std::string_view> busy;
  for (const JobNumber number : cluster.placed_jobs) {
    for (const Part& part : jobs_.at(number).parts()) busy.insert(part.exec_host());
  }
  for (const NodePlace& place : places_of(cluster, jobs_)) {
    if (!place.node.is_leaving() || place.holder == nullptr || place.holder->state() == 'E' ||
        busy.contains(place.node.name()))
      continue;
    Job& job = jobs_.at(place.holder->number());
    // The first part keeps the job's time, so it goes last, and with the job.
    if (place.index == 0) {
      const auto is_last =
          std::ranges::count(cluster.record.nodes(), job.number(), &ClusterNode::job) == 1;
      if (is_last) reject(job.number(), "cluster", "Removed by a resize");
    } else if (!std::exchange(job.exchanges[place.index].told_to_end, true)) {
      job.part(place.index).set_is_retired(true);
      *order(place.part().host()).mutable_end() = wire::to_message(job.run(place.index));
      changed(job);
    }
  }
}

void Batch::hold_as_a_whole(const VirtualCluster& cluster) {
  bool must_hold = false;
  bool all_reported = true;
  const std::vector<NodePlace> places = places_of(cluster, jobs_);
  for (const NodePlace& place : places) {
    if (place.holder == nullptr || place.holder->state() == 'E' || place.part().is_retired())
      continue;
    must_hold |= is_displaced(place.part());
    all_reported &= place.holder->exchanges[place.index].reported || !place.part().report().ran();
  }
  for (const NodePlace& place : places) {
    if (place.holder != nullptr && (must_hold || all_reported))
      hold(jobs_.at(place.holder->number()), place.index, must_hold);
  }
}

// With their jobs, if they are members no longer.
void Batch::announce_members(VirtualCluster& cluster) {
  const pb::Membership& membership = cluster.record.membership();
  if (std::exchange(cluster.announced_version, membership.version()) == membership.version())
    return;
  for (const JobNumber number : std::set(cluster.members_jobs)) {
    Job& job = jobs_.at(number);
    if (find_member(cluster.record, job.record.cluster().member()) == nullptr)
      reject(job.number(), "cluster", "Deleted, as its user has left the cluster");
  }
  for (const NodePlace& place : places_of(cluster, jobs_)) {
    if (place.holder != nullptr) send_membership(*place.holder, place.index);
  }
}

void Batch::send_membership(const Job& job, int index) {
  if (!job.record.cluster().is_sealed()) return;
  pb::ToHost::Members& members = *order(job.parts()[index].host()).mutable_members();
  *members.mutable_run() = wire::to_message(job.run(index));
  *members.mutable_membership() = cluster_of(job.record)->record.membership();
}

// What it has missed. Its address may have changed too, so the others hear of it.
void Batch::update_nodes_on(const HostState& host) {
  for (const auto& [number, index] : host.parts) {
    const Job& job = jobs_.at(number);
    if (!job.holds_nodes()) continue;
    send_membership(job, index);
    clusters_.touch_network(cluster_of(job.record)->record.network());
  }
}

// The gateway stays where it is for as long as that host has a node, since users know its address.
void Batch::publish_networks() {
  for (const NetworkSerial serial : std::set(clusters_.unsaved_networks())) {
    if (!clusters_.networks().contains(serial)) continue;
    pb::NetworkRecord record = clusters_.networks().at(serial);
    const std::vector<std::string> lasting = hosts_on(*this, serial, true);
    if (!lasting.empty() && std::ranges::count(lasting, record.gateway_host()) == 0) {
      record.set_gateway_host(lasting.front());
      clusters_.put(std::move(record));
    }
    for (const std::string& host : hosts_on(*this, serial))
      order(host).mutable_network()->set_serial(serial);
  }
  clusters_.take_changes(effects_.changes);
}

}  // namespace sublet::server
