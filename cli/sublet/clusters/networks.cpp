// `sublet network` and `sublet volume`: what outlives clusters.
#include "cli/sublet/clusters/output.hpp"
#include "cli/sublet/commands.hpp"
#include "common/model/node_spec.hpp"

namespace sublet::cli {
namespace {

using Verb = pb::ClusterCommand;

pb::ClusterCommand admitting(const std::vector<std::string>& people) {
  pb::ClusterCommand command;
  pb::Network& network = *command.mutable_network();
  for (const std::string& name : items_in(people))
    name.starts_with('@') ? network.add_groups(name.substr(1)) : network.add_users(name);
  return command;
}

void add_create(Command group) {
  const Command command = group.add("create", "Make a network that several clusters can share");
  const auto& name =
      command.operand("NAME", "For `sublet cluster create --network`, and `qsub -l net=`");
  const auto& subnet = command.option("--subnet", "SUBNET",
                                      "Such as 10.0.0.0/24 (default: the server's network_subnet)");
  const auto& nat = command.flag("--nat", "Let it reach the outside");
  const auto& people =
      command.repeated_option("--admit", "WHO", "The users and @groups who may put clusters on it");
  const auto& vlan =
      command.option("--vlan", "ID", "For a manager: it is this VLAN, which the site has already");
  const auto& addresses =
      command.option("--addresses", "FIRST-LAST", "Those on that VLAN that Sublet may give out");
  const auto& router = command.option("--router", "ADDRESS", "That VLAN's own");
  command.action([&, &dir = command.dir_option()] {
    pb::ClusterCommand request = admitting(people);
    pb::Network& network = *request.mutable_network();
    network.set_subnet(subnet.value_or(""));
    network.set_nat(nat);
    if (vlan) network.set_id(parse_count("--vlan", *vlan));
    network.set_addresses(addresses.value_or(""));
    network.set_router(router.value_or(""));
    ask(dir, Verb::CREATE_NETWORK, name, request);
  });
}

void add_list_change(Command command, pb::ClusterCommand::Verb verb) {
  const auto& name = command.operand("NAME", "The network");
  const auto& people = command.operand("WHO", "Users and @groups, with commas between them");
  command.action([&name, &people, verb, &dir = command.dir_option()] {
    ask(dir, verb, name, admitting({people}));
  });
}

void add_deletion(Command command, pb::ClusterCommand::Verb verb) {
  command.action([&name = command.operand("NAME", "Which"), verb, &dir = command.dir_option()] {
    ask(dir, verb, name);
  });
}

}  // namespace

void add_network_commands(Command sublet) {
  const Command networks = sublet.group("network", "Keep networks that outlive their clusters");
  add_create(networks);
  const Command list = networks.add("list", "Show the networks that you may use");
  list.action([&json = list.json_flag(), &dir = list.dir_option()] {
    print_networks(ask(dir, Verb::LIST_NETWORKS, "").clusters(), json);
  });
  add_list_change(networks.add("admit", "Let others put clusters on it"), Verb::ADMIT_TO_NETWORK);
  add_list_change(networks.add("bar", "Take that back; clusters that are on it stay"),
                  Verb::BAR_FROM_NETWORK);
  add_deletion(networks.add("delete", "Remove a network that no cluster is on"),
               Verb::DELETE_NETWORK);
}

void add_volume_commands(Command sublet) {
  const Command volumes = sublet.group("volume", "List and delete the files that outlive clusters");
  const Command list = volumes.add("list", "Show your volumes, and the hosts that have them");
  list.action([&json = list.json_flag(), &dir = list.dir_option()] {
    print_volumes(ask(dir, Verb::LIST_VOLUMES, "").clusters(), json);
  });
  add_deletion(volumes.add("delete", "Delete a volume with all of its files"), Verb::DELETE_VOLUME);
}

}  // namespace sublet::cli
