// What the commands for clusters, networks and volumes share.
#pragma once

#include "cli/sublet/command.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {

using ClusterView = pb::ClusterList::Cluster;

void add_cluster_access_commands(Command cluster);
void add_console_command(Command cluster);

// These print the reply's warnings.
pb::Reply ask(wire::Client& client, pb::ClusterCommand::Verb verb, const std::string& name,
              pb::ClusterCommand command = {});
pb::Reply ask(const Command::Text& dir, pb::ClusterCommand::Verb verb, const std::string& name,
              pb::ClusterCommand command = {});

// From every time that an option was given, and between commas.
std::vector<std::string> items_in(const std::vector<std::string>& values);

}  // namespace sublet::cli
