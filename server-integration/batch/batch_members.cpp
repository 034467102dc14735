// The jobs that members send to a virtual cluster. Each cluster has a scheduler of its own for
// them. They cost the site nothing more, since the cluster has paid for its nodes.
#include "common/model/subnet.hpp"
#include "common/model/text.hpp"
#include "common/wire/convert.hpp"
#include "server-integration/batch/batch.hpp"
#include "server-integration/clusters/founding.hpp"
#include "server-integration/clusters/members.hpp"
#include "server-integration/clusters/nodes.hpp"

namespace sublet::server {
namespace {

// A node that has asked for none has its CPUs' share of its host's, once that is known.
Bytes memory_of(const NodePlace& place, const IndexedMap<std::string, HostState>& hosts) {
  constexpr Bytes unknown = Bytes{1} << 50;
  const pb::Demand& demand = place.node.needs().demand();
  if (demand.memory() > 0) return demand.memory();
  if (place.holder == nullptr) return unknown;
  const pb::HostDescription& host = hosts.at(place.part().host()).description;
  return demand.exclusive() ? host.memory()
                            : host.memory() / std::max(host.cpus(), 1U) * demand.cpus();
}

HostLoad idle_load_of_node(const NodePlace& place,
                           const IndexedMap<std::string, HostState>& hosts) {
  const pb::Demand& demand = place.node.needs().demand();
  const auto cpus =
      place.holder != nullptr ? static_cast<unsigned>(place.part().report().cpus_size()) : 0;
  HostLoad load{Sharing::split, std::max(demand.cpus(), cpus), memory_of(place, hosts), {{}}};
  load.slots[0].up = place.holder != nullptr && place.serves() && !place.holder->is_stopped() &&
                     hosts.at(place.part().host()).connected;
  if (place.node.is_leaving()) load.slots[0].closed = Obstacle::drained;
  return load;
}

}  // namespace

scheduler::Scheduler& Batch::scheduler_for(const pb::JobRecord& record) {
  VirtualCluster* cluster = record.cluster().holds_nodes() ? nullptr : cluster_of(record);
  return cluster == nullptr ? scheduler_ : cluster->scheduler;
}

const scheduler::Scheduler& Batch::scheduler_for(const pb::JobRecord& record) const {
  const auto cluster = clusters_.clusters().find(record.cluster().founder());
  return record.cluster().holds_nodes() || cluster == clusters_.clusters().end()
             ? scheduler_
             : cluster->second.scheduler;
}

Submission Batch::rehearse_for_cluster(const pb::Submit& request, const Caller& caller,
                                       const std::string& name, Feasibility feasibility) {
  const auto accept_nodes = [&] {
    if (!request.options().array().empty() || request.options().interaction() != pb::BATCH)
      fail(Fault::bad_value,
           "Resource_List.cluster: a cluster is neither an array nor interactive, though its jobs "
           "can be");
    return accept(request, caller, counters_.next_job, settings_, cluster(), Feasibility::ignored);
  };
  if (caller.inside != 0 && (request.options().has_cluster() ||
                             name != clusters_.clusters().at(caller.inside).record.name()))
    fail(Fault::unauthorized, "from within a cluster, jobs go to that cluster only");
  if (name == "create") {
    Submission submission = accept_nodes();
    found_cluster(*this, submission, caller, make_secret_(), feasibility);
    return submission;
  }

  const VirtualCluster& target = clusters_.find_cluster(name);
  ClusterChange change{.cluster = target.record, .counters = clusters_.counters()};
  const std::string member = admit_caller(change.cluster, caller);
  const Job* founder = founder_of(target);
  if (founder == nullptr || founder->ends_for_good())
    fail(Fault::bad_state, "the cluster {} is ending", name);
  if (request.options().has_cluster()) {
    if (!is_clusters_owner(target.record, caller))
      fail(Fault::unauthorized, "only its owner may add to a cluster");
    Submission submission = accept_nodes();
    grow_cluster(*this, target, submission, feasibility);
    return submission;
  }

  if (target.scheduler.cluster().hosts.empty())
    fail(Fault::exceeds_limits, "the nodes of {} boot whole disks, which take no jobs", name);
  Submission submission = accept_within(request, caller, counters_.next_job, settings_,
                                        founder->record, target.scheduler.cluster(), feasibility);
  submission.record.mutable_cluster()->set_member(member);
  if (change.cluster.membership().version() != target.record.membership().version())
    submission.cluster = std::move(change);
  return submission;
}

bool Batch::is_in_charge_of(const Job& job, const Caller& caller) const {
  if (job.record.uid() == caller.uid || is_proxy_of(settings_, job.record, caller)) return true;
  if (!job.is_members()) return false;
  const pb::JobRecord::InCluster& place = job.record.cluster();
  const auto cluster = clusters_.clusters().find(place.founder());
  if (cluster == clusters_.clusters().end() || !is_member(cluster->second.record, caller))
    return false;
  return is_clusters_owner(cluster->second.record, caller) ||
         place.member() == (caller.inside != 0 ? caller.member : caller.name);
}

void Batch::publish_nodes(VirtualCluster& cluster, const std::vector<NodePlace>& places) {
  scheduler::Scheduler& scheduler = cluster.scheduler;
  scheduler.advance(now_);
  if (const Job* founder = founder_of(cluster);
      founder != nullptr && scheduler.cluster().queues.empty())
    scheduler.set_queues({{founder->record.queue(), {}}});

  std::map<std::string, scheduler::Activity> nodes;
  for (const NodePlace& place : places) {
    if (!place.takes_jobs()) continue;
    const std::string& name = place.node.name();
    const HostLoad& load = nodes[name].idle = idle_load_of_node(place, hosts_);
    const auto known = scheduler.cluster().hosts.find(name);
    if (known != scheduler.cluster().hosts.end() && known->second.load.cpus == load.cpus &&
        known->second.load.memory == load.memory)
      continue;
    const auto& words = place.node.needs().required();
    scheduler.set_host({.name = name,
                        .load = load,
                        .nodes = {{.name = name, .properties = {words.begin(), words.end()}}},
                        .position = parse_ipv4(place.node.address())});
  }
  std::vector<std::string> gone;
  for (const auto& [name, host] : scheduler.cluster().hosts) {
    if (!nodes.contains(name)) gone.push_back(name);
  }
  for (const std::string& name : gone) scheduler.remove_host(name);

  for (const JobNumber number : cluster.placed_jobs) {
    const Job& job = jobs_.at(number);
    for (const Part& part : job.parts()) {
      if (has_ended(part) || !nodes.contains(part.exec_host())) continue;
      nodes[part.exec_host()].occupants.push_back(
          {number, 0, wire::to_model(part.demand()), job.planned_end(now_)});
    }
  }
  for (auto& [name, activity] : nodes) scheduler.set_activity(name, std::move(activity));
}

void Batch::start_members_jobs(VirtualCluster& cluster) {
  const std::vector<NodePlace> places = places_of(cluster, jobs_);
  publish_nodes(cluster, places);
  if (cluster.scheduler.lanes().empty() || !settings_.server.flag("scheduling")) return;
  std::map<std::string_view, const NodePlace*> by_name;
  for (const NodePlace& place : places) by_name[place.node.name()] = &place;

  for (const scheduler::Placement& placement : cluster.scheduler.schedule().placements) {
    pb::JobRecord::Attempt attempt;
    for (const auto& [where, demand] : placement.shares) {
      const NodePlace& node = *by_name.at(where.host->name);
      Part& part = *attempt.add_parts();
      part.set_host(node.part().host());
      part.set_node(node.part().node());
      part.set_incarnation(node.part().incarnation());
      part.set_exec_host(node.node.name());
      part.set_ip(node.node.address());
      *part.mutable_demand() = wire::to_message(demand);
      *part.mutable_within() = wire::to_message(node.holder->run(node.index));
    }
    begin_attempt(own_record_for(placement.job), std::move(attempt));
  }
}

}  // namespace sublet::server
