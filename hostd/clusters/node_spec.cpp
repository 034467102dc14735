#include "hostd/clusters/node_spec.hpp"

#include <nlohmann/json.hpp>

#include "hostd/clusters/volumes.hpp"

namespace sublet::hostd {
namespace {

using Json = nlohmann::json;

Json keys_of(const pb::Member& member) {
  return std::vector<std::string>(member.ssh_keys().begin(), member.ssh_keys().end());
}

// JSON is YAML. The members are the vendor's data, which the owner's own can override.
std::map<std::string, std::string> seed_for(const pb::Start& order) {
  const pb::NodeOrder& node = order.node();
  const auto& members = node.membership().members();
  Json users = Json::array({"default"});
  for (int index = 1; index < members.size(); ++index) {
    users.push_back(
        {{"name", members[index].name()}, {"ssh_authorized_keys", keys_of(members[index])}});
  }
  const Json facts{{"instance-id", fmt::format("{}-{}", order.program().job_id(), node.name())},
                   {"local-hostname", node.name()},
                   {"public-keys", members.empty() ? Json::array() : keys_of(members[0])}};
  return {{"meta-data", facts.dump() + "\n"},
          {"vendor-data", "#cloud-config\n" + Json{{"users", users}}.dump() + "\n"},
          {"user-data", node.user_data().empty() ? "#cloud-config\n{}\n" : node.user_data()}};
}

}  // namespace

void make_node(driver::SlotSpec& spec, const pb::Start& order, const NetworkSite& network,
               const os::Path& volumes) {
  const pb::NodeOrder& node = order.node();
  spec.name = node.name();
  spec.network = network.place_of(node.address(), node.network());
  const auto& machine = order.image().machine();
  if (machine.empty()) {
    spec.sealed_ids = node.first_id();
    if (!node.volume().empty()) spec.volume = files_of_volume(volumes, node.volume());
    return;
  }
  const auto declares = [&machine](const char* word) {
    return std::ranges::count(machine, word) > 0;
  };
  spec.disk = {.uefi = declares("uefi"), .emulated_devices = declares("emulated")};
  if (declares("cloud-init")) spec.disk->seed = seed_for(order);
}

}  // namespace sublet::hostd
