// The virtual clusters, their networks and their volumes. No I/O.
#pragma once

#include "scheduler-hooks/scheduler.hpp"
#include "server-integration/clusters/cluster_records.pb.h"
#include "server-integration/store/store.hpp"

namespace sublet::server {

using ClusterNode = pb::ClusterRecord::Node;
using NetworkSerial = std::uint64_t;

// It lasts until the last of its jobs has ended.
struct VirtualCluster {
  pb::ClusterRecord record;
  // Places the members' jobs, and takes each node for a host.
  scheduler::Scheduler scheduler;
  // Its unfinished jobs: those that hold its nodes, the members', and of those the placed ones.
  std::set<JobNumber> holders;
  std::set<JobNumber> members_jobs;
  std::set<JobNumber> placed_jobs;
  std::uint64_t announced_version = 0;  // of its membership
};

// All that is to be stored together for a new cluster, or for one that has grown.
struct ClusterChange {
  pb::ClusterRecord cluster;
  std::optional<pb::NetworkRecord> network;
  std::optional<pb::VolumeRecord> volume;
  pb::NetworkCounters counters;
};

class ClusterRegistry {
 public:
  explicit ClusterRegistry(const Entries& stored);

  // By the jobs that founded them.
  const std::map<JobNumber, VirtualCluster>& clusters() const { return clusters_; }
  std::map<JobNumber, VirtualCluster>& clusters() { return clusters_; }
  const std::map<NetworkSerial, pb::NetworkRecord>& networks() const { return networks_; }
  const std::map<std::string, pb::VolumeRecord>& volumes() const { return volumes_; }
  const pb::NetworkCounters& counters() const { return counters_; }

  // Null if there is none.
  const VirtualCluster* cluster_named(std::string_view name) const;
  // Throw Fault::bad_value. A cluster's private network has no name to be found by.
  const VirtualCluster& find_cluster(std::string_view name) const;
  const pb::NetworkRecord& find_network(std::string_view name) const;
  std::vector<const VirtualCluster*> clusters_on(NetworkSerial serial) const;
  const VirtualCluster* user_of_volume(const std::string& name) const;

  void put(ClusterChange change);
  void put(pb::ClusterRecord cluster);
  void put(pb::NetworkRecord network);
  void put(pb::VolumeRecord volume);
  void put(pb::NetworkCounters counters);
  // With its private network.
  void erase_cluster(JobNumber founder);
  void erase_network(NetworkSerial serial);
  void erase_volume(const std::string& name);
  // Its nodes have come or gone.
  void touch_network(NetworkSerial serial) { unsaved_networks_.insert(serial); }

  // Those that have changed, or are gone, since take_changes().
  const std::set<JobNumber>& unsaved_clusters() const { return unsaved_clusters_; }
  const std::set<NetworkSerial>& unsaved_networks() const { return unsaved_networks_; }
  void take_changes(Changes& changes);

 private:
  std::map<JobNumber, VirtualCluster> clusters_;
  std::map<NetworkSerial, pb::NetworkRecord> networks_;
  std::map<std::string, pb::VolumeRecord> volumes_;
  pb::NetworkCounters counters_;
  std::set<JobNumber> unsaved_clusters_;
  std::set<NetworkSerial> unsaved_networks_;
  std::set<std::string> unsaved_volumes_;
  bool counters_are_unsaved_ = false;
};

// In lower case. Throws Fault::bad_value unless it can name such a `thing`.
std::string checked_name(std::string_view thing, std::string_view name);
// What a name is in DNS.
std::string label_of(std::string name);

}  // namespace sublet::server
