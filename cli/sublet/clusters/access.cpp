// `sublet cluster member` and `vpn`.
#include <sys/stat.h>
#include <unistd.h>

#include "cli/sublet/clusters/calls.hpp"
#include "cli/sublet/clusters/people.hpp"
#include "cli/sublet/output.hpp"

namespace sublet::cli {
namespace {

using Verb = pb::ClusterCommand;

pb::ClusterCommand naming(const Command::Text& people) {
  pb::ClusterCommand command;
  for (const std::string& name : people ? items_in({*people}) : std::vector<std::string>()) {
    name.starts_with('@') ? command.add_groups(name.substr(1))
                          : command.add_members()->set_name(name);
  }
  return command;
}

void add_member_commands(Command cluster) {
  const Command group = cluster.group("member", "Say who may use a cluster");
  const Command add = group.add("add", "Admit users or groups, or give members keys");
  const auto& name = add.operand("NAME", "The cluster");
  const auto& people = add.optional_operand("WHO", "Users and @groups, with commas between them");
  const auto& keys = add.repeated_option("--ssh-key", "FILE", "The public key of the one user");
  const auto& file = add.option("--members", "FILE", "Lines of NAME, or of NAME and an SSH key");
  add.footer(
      "A member may send jobs, and get keys to the VPN. In a cluster with a login node, one "
      "who\nhas an SSH key needs no account at the site.");
  add.action([&name, &people, &keys, &file, &dir = add.dir_option()] {
    if (!people && !file) fail("say whom to add, or give --members FILE");
    pb::ClusterCommand command = naming(people);
    if (!keys.empty() && command.members_size() != 1) fail("--ssh-key goes with one user");
    for (const std::string& path : keys) {
      for (const std::string& key : keys_in(path)) command.mutable_members(0)->add_ssh_keys(key);
    }
    if (file) {
      for (const pb::Member& member : parse_members(read_text(*file), *file))
        *command.add_members() = member;
    }
    ask(dir, Verb::ADD_MEMBERS, name, command);
  });

  const Command remove = group.add("remove", "End members' jobs and logins, and revoke their keys");
  const auto& from = remove.operand("NAME", "The cluster");
  const auto& leavers = remove.operand("WHO", "Users and @groups, with commas between them");
  remove.action([&from, &leavers, &dir = remove.dir_option()] {
    ask(dir, Verb::REMOVE_MEMBERS, from, naming(leavers));
  });
}

void add_vpn_command(Command cluster) {
  const Command command =
      cluster.add("vpn", "Print a configuration that joins a device to a cluster's network");
  const auto& name = command.operand("NAME", "The cluster");
  const auto& device =
      command.option("--device", "NAME", "Which of yours it is for (default: laptop)");
  const auto& member = command.option("--member", "USER", "For the owner: whose device it is");
  const auto& routes = command.repeated_option(
      "--route", "SUBNET", "A network behind the device, such as 192.168.1.0/24");
  const auto& openvpn =
      command.flag("--openvpn", "For OpenVPN, which joins at layer 2, instead of WireGuard");
  const auto& revoke = command.flag("--revoke", "Take the device's key away instead");
  command.footer(
      "sublet cluster vpn NAME > NAME.conf; sudo wg-quick up ./NAME.conf\n"
      "The private key is printed once and not kept. Asking again replaces the device's key.");
  command.action(
      [&name, &device, &member, &routes, &openvpn, &revoke, &dir = command.dir_option()] {
        if (revoke && !routes.empty()) fail("--revoke takes no --route");
        pb::ClusterCommand request;
        pb::VpnKey& key = *request.mutable_vpn();
        key.set_device(device.value_or("laptop"));
        key.set_member(member.value_or(""));
        key.set_is_openvpn(openvpn);
        for (const std::string& route : items_in(routes)) key.mutable_peer()->add_routes(route);
        // It holds a private key.
        if (struct stat output{};
            !revoke && ::fstat(STDOUT_FILENO, &output) == 0 && S_ISREG(output.st_mode))
          ::fchmod(STDOUT_FILENO, 0600);
        print(ask(dir, revoke ? Verb::REVOKE_VPN : Verb::GRANT_VPN, name, request).text());
      });
}

}  // namespace

void add_cluster_access_commands(Command cluster) {
  add_member_commands(cluster);
  add_vpn_command(cluster);
}

}  // namespace sublet::cli
