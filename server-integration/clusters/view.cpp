#include "server-integration/clusters/view.hpp"

#include "common/model/text.hpp"
#include "server-integration/clusters/members.hpp"
#include "server-integration/clusters/networks.hpp"
#include "server-integration/clusters/nodes.hpp"
#include "server-integration/clusters/plans.hpp"
#include "server-integration/views/attribute_list.hpp"
#include "server-integration/views/comments.hpp"

namespace sublet::server {
namespace {

std::string_view state_of(const Batch& batch, const NodePlace& place) {
  if (place.node.is_leaving()) return "leaving";
  if (place.holder == nullptr) return "waiting";
  if (place.holder->state() == 'E') return "ending";
  const Part& part = place.part();
  if (!batch.hosts().at(part.host()).connected) return "unreachable";
  if (part.report().phase() == pb::RunReport::STOPPED) return "frozen";
  return place.serves() ? "up" : "starting";
}

std::map<std::string, std::vector<std::string>> jobs_by_node(const Batch& batch,
                                                             const VirtualCluster& cluster) {
  std::map<std::string, std::vector<std::string>> jobs;
  for (const JobNumber number : cluster.placed_jobs) {
    for (const Part& part : batch.jobs().at(number).parts())
      jobs[part.exec_host()].push_back(batch.settings().job_id(number));
  }
  return jobs;
}

void add_nodes(pb::ClusterList::Cluster& shown, const Batch& batch, const VirtualCluster& cluster,
               Comments& comments) {
  auto jobs = jobs_by_node(batch, cluster);
  for (const NodePlace& place : places_of(cluster, batch.jobs())) {
    pb::ClusterList::Node& node = *shown.add_nodes();
    node.set_name(place.node.name());
    node.set_state(std::string(state_of(batch, place)));
    node.set_address(place.node.address());
    node.set_cpus(place.node.needs().demand().cpus());
    node.set_memory(place.node.needs().demand().memory());
    node.set_is_login(place.node.is_login());
    node.set_takes_jobs(place.takes_jobs());
    for (const std::string& job : jobs[node.name()]) node.add_jobs(job);
    if (place.holder != nullptr) {
      node.set_host(place.part().host());
      node.set_image(place.part().image().name());
      if (node.state() == "starting") node.set_note(place.part().report().reason());
    } else if (place.node.job() != cluster.record.job() &&
               cluster.holders.contains(place.node.job())) {
      node.set_note(comments.on(batch.jobs().at(place.node.job())));
    }
  }
}

void add_insides(pb::ClusterList::Cluster& shown, const Batch& batch,
                 const pb::ClusterRecord& record) {
  *shown.mutable_network() = batch.virtual_clusters().networks().at(record.network()).network();
  *shown.mutable_members() = record.membership().members();
  *shown.mutable_groups() = record.groups();
  *shown.mutable_vpn_keys() = record.vpn_keys();
  shown.set_is_sealed(record.first_id() != 0);
  shown.set_volume(record.volume());
  if (record.ssh_port() == 0) return;
  shown.set_ssh_address(outside_address(batch, record.network()));
  shown.set_ssh_port(record.ssh_port());
  shown.set_ssh_host_key(record.ssh_host_key());
}

void add_cluster(pb::ClusterList& list, const Batch& batch, const VirtualCluster& cluster,
                 bool in_full) {
  const pb::ClusterRecord& record = cluster.record;
  pb::ClusterList::Cluster& shown = *list.add_clusters();
  shown.set_name(record.name());
  shown.set_job_id(batch.settings().job_id(record.job()));
  shown.set_owner(record.owner());
  shown.set_state(std::string(state_of(batch, cluster)));
  shown.set_progress(progress_of(batch, cluster));
  shown.set_size(size_of(record));
  Comments comments(batch);
  if (const Job* founder = batch.founder_of(cluster)) {
    shown.set_comment(comments.on(*founder));
    shown.set_start(whole_seconds(Time(founder->record.booked_for())).count());
    if (const auto left = founder->walltime_left(batch.now())) shown.set_remaining_s(left->count());
  }
  if (!in_full) return;
  add_nodes(shown, batch, cluster, comments);
  add_insides(shown, batch, record);
}

}  // namespace

std::string_view state_of(const Batch& batch, const VirtualCluster& cluster) {
  const Job* founder = batch.founder_of(cluster);
  if (founder == nullptr || founder->state() == 'E') return "ending";
  if (founder->state() == 'H') return "held";
  if (founder->is_waiting())
    return Time(founder->record.booked_for()) > batch.now() ? "booked" : "queued";
  if (founder->is_stopped()) return "frozen";
  const auto is_up = [](const Part& part) { return part.is_retired() || part.report().serves(); };
  return std::ranges::all_of(founder->parts(), is_up) ? "up" : "starting";
}

std::string progress_of(const Batch& batch, const VirtualCluster& cluster) {
  std::string text(state_of(batch, cluster));
  for (const NodePlace& place : places_of(cluster, batch.jobs())) {
    text += state_of(batch, place);
    if (place.holder != nullptr) text += place.part().report().reason();
  }
  return std::to_string(std::hash<std::string>()(text));
}

pb::ClusterList list_clusters(const Batch& batch, const std::string& name, const Caller& caller) {
  const Settings& settings = batch.settings();
  pb::ClusterList list;
  for (const auto& [founder, cluster] : batch.virtual_clusters().clusters()) {
    if (!name.empty() && cluster.record.name() != lower_case(name)) continue;
    const bool is_insider = is_member(cluster.record, caller) || is_operator(settings, caller);
    if (is_insider || sees_all_jobs(settings, caller))
      add_cluster(list, batch, cluster, is_insider && !name.empty());
  }
  return list;
}

pb::ClusterList list_networks(const Batch& batch, const Caller& caller) {
  pb::ClusterList list;
  for (const auto& [serial, record] : batch.virtual_clusters().networks()) {
    if (!may_join(record.network(), caller) && !is_operator(batch.settings(), caller)) continue;
    pb::ClusterList::NetworkEntry& entry = *list.add_networks();
    *entry.mutable_network() = record.network();
    for (const VirtualCluster* cluster : batch.virtual_clusters().clusters_on(serial))
      entry.add_clusters(cluster->record.name());
  }
  return list;
}

pb::ClusterList list_volumes(const Batch& batch, const Caller& caller) {
  pb::ClusterList list;
  for (const auto& [name, record] : batch.virtual_clusters().volumes()) {
    if (record.owner() != caller.name && !is_operator(batch.settings(), caller)) continue;
    pb::ClusterList::Volume& volume = *list.add_volumes();
    volume.set_name(name);
    volume.set_owner(record.owner());
    if (const VirtualCluster* user = batch.virtual_clusters().user_of_volume(name))
      volume.set_cluster(user->record.name());
    for (const auto& [host_name, host] : batch.hosts()) {
      if (host.description.fabric().volume_store() == record.store()) volume.add_hosts(host_name);
    }
  }
  return list;
}

pb::Objects list_nodes(const Batch& batch, const VirtualCluster& cluster, const std::string& name) {
  auto jobs = jobs_by_node(batch, cluster);
  pb::Objects objects;
  for (const auto& [node, view] : cluster.scheduler.cluster().hosts) {
    if (!name.empty() && name != node) continue;
    pb::Objects::Object& object = *objects.add_objects();
    object.set_name(node);
    const SlotLoad& load = view.load.slots[0];
    std::string_view state = load.cpus < view.load.cpus ? "free" : "job-exclusive";
    if (load.closed) state = "offline";
    for (std::string& job : jobs[node]) job.insert(0, "0/");
    AttributeList list(*object.mutable_attributes());
    list.add("state", load.up ? state : "down");
    list.add("np", std::to_string(view.load.cpus));
    list.add("properties", join(view.nodes[0].properties, ","));
    list.add("ntype", "cluster");
    list.add("jobs", join(jobs[node], ","));
  }
  if (objects.objects().empty() && !name.empty())
    fail(Fault::unknown_node, "cannot locate specified node {}", printable(name));
  return objects;
}

}  // namespace sublet::server
