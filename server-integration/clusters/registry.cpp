#include "server-integration/clusters/registry.hpp"

#include "common/model/text.hpp"

namespace sublet::server {
namespace {

constexpr const char* cluster_kind = "cluster";
constexpr const char* network_kind = "network";
constexpr const char* volume_kind = "volume";
constexpr const char* counters_kind = "network_counters";

template <class Map, class Key, class Record>
std::optional<std::string> bytes_at(const Map& map, const Key& key, Record record) {
  const auto found = map.find(key);
  if (found == map.end()) return std::nullopt;
  return std::invoke(record, found->second).SerializeAsString();
}

}  // namespace

ClusterRegistry::ClusterRegistry(const Entries& stored) {
  for (const auto& [key, bytes] : stored) {
    if (key.first == cluster_kind) {
      auto record = parse_entry<pb::ClusterRecord>(key, bytes);
      const JobNumber founder = record.job();
      clusters_[founder].record = std::move(record);
    } else if (key.first == network_kind) {
      const auto record = parse_entry<pb::NetworkRecord>(key, bytes);
      networks_[record.serial()] = record;
    } else if (key.first == volume_kind) {
      volumes_[key.second] = parse_entry<pb::VolumeRecord>(key, bytes);
    } else if (key.first == counters_kind) {
      counters_ = parse_entry<pb::NetworkCounters>(key, bytes);
    }
  }
}

const VirtualCluster* ClusterRegistry::cluster_named(std::string_view name) const {
  const std::string wanted = lower_case(name);
  for (const auto& [founder, cluster] : clusters_) {
    if (cluster.record.name() == wanted) return &cluster;
  }
  return nullptr;
}

const VirtualCluster& ClusterRegistry::find_cluster(std::string_view name) const {
  if (const VirtualCluster* found = cluster_named(name)) return *found;
  fail(Fault::bad_value, "there is no cluster '{}'; see `sublet cluster list`", printable(name));
}

const pb::NetworkRecord& ClusterRegistry::find_network(std::string_view name) const {
  for (const auto& [serial, record] : networks_) {
    if (!record.network().is_private() && record.network().name() == lower_case(name))
      return record;
  }
  fail(Fault::bad_value, "there is no network '{}'; see `sublet network list`", printable(name));
}

std::vector<const VirtualCluster*> ClusterRegistry::clusters_on(NetworkSerial serial) const {
  std::vector<const VirtualCluster*> found;
  for (const auto& [founder, cluster] : clusters_) {
    if (cluster.record.network() == serial) found.push_back(&cluster);
  }
  return found;
}

const VirtualCluster* ClusterRegistry::user_of_volume(const std::string& name) const {
  for (const auto& [founder, cluster] : clusters_) {
    if (cluster.record.volume() == name) return &cluster;
  }
  return nullptr;
}

void ClusterRegistry::put(ClusterChange change) {
  if (change.network) put(std::move(*change.network));
  if (change.volume) put(std::move(*change.volume));
  put(std::move(change.counters));
  put(std::move(change.cluster));
}

void ClusterRegistry::put(pb::ClusterRecord cluster) {
  const JobNumber founder = cluster.job();
  unsaved_clusters_.insert(founder);
  touch_network(cluster.network());
  if (!cluster.volume().empty()) {
    *volumes_.at(cluster.volume()).mutable_accounts() = cluster.accounts();
    unsaved_volumes_.insert(cluster.volume());
  }
  clusters_[founder].record = std::move(cluster);
}

void ClusterRegistry::put(pb::NetworkRecord network) {
  const NetworkSerial serial = network.serial();
  touch_network(serial);
  networks_[serial] = std::move(network);
}

void ClusterRegistry::put(pb::VolumeRecord volume) {
  const std::string name = volume.name();
  unsaved_volumes_.insert(name);
  volumes_[name] = std::move(volume);
}

void ClusterRegistry::put(pb::NetworkCounters counters) {
  counters_ = std::move(counters);
  counters_are_unsaved_ = true;
}

void ClusterRegistry::erase_cluster(JobNumber founder) {
  const NetworkSerial serial = clusters_.at(founder).record.network();
  clusters_.erase(founder);
  unsaved_clusters_.insert(founder);
  networks_.at(serial).network().is_private() ? erase_network(serial) : touch_network(serial);
}

void ClusterRegistry::erase_network(NetworkSerial serial) {
  networks_.erase(serial);
  touch_network(serial);
}

void ClusterRegistry::erase_volume(const std::string& name) {
  volumes_.erase(name);
  unsaved_volumes_.insert(name);
}

void ClusterRegistry::take_changes(Changes& changes) {
  for (const JobNumber founder : std::exchange(unsaved_clusters_, {}))
    changes.entries[{cluster_kind, std::to_string(founder)}] =
        bytes_at(clusters_, founder, &VirtualCluster::record);
  for (const NetworkSerial serial : std::exchange(unsaved_networks_, {}))
    changes.entries[{network_kind, std::to_string(serial)}] =
        bytes_at(networks_, serial, std::identity());
  for (const std::string& name : std::exchange(unsaved_volumes_, {}))
    changes.entries[{volume_kind, name}] = bytes_at(volumes_, name, std::identity());
  if (std::exchange(counters_are_unsaved_, false))
    changes.entries[{counters_kind, ""}] = counters_.SerializeAsString();
}

std::string checked_name(std::string_view thing, std::string_view name) {
  constexpr std::size_t longest = 40;
  std::string lowered = lower_case(name);
  if (!is_plain_name(name) || name.size() > longest || std::isalnum(name.front()) == 0 ||
      std::isalnum(name.back()) == 0 || lowered == "create" || lowered == "private") {
    fail(Fault::bad_value,
         "'{}' cannot name a {}: use up to {} letters and digits, with '-', '_' or '.' between "
         "them, and neither create nor private",
         printable(name), thing, longest);
  }
  return lowered;
}

std::string label_of(std::string name) {
  std::ranges::replace_if(name, [](char c) { return c == '_' || c == '.'; }, '-');
  return name;
}

}  // namespace sublet::server
