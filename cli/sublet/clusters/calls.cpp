#include "cli/sublet/clusters/calls.hpp"

#include "cli/sublet/call.hpp"
#include "cli/sublet/output.hpp"
#include "common/model/text.hpp"

namespace sublet::cli {

pb::Reply ask(wire::Client& client, pb::ClusterCommand::Verb verb, const std::string& name,
              pb::ClusterCommand command) {
  command.set_verb(verb);
  command.set_name(name);
  pb::Request request;
  *request.mutable_cluster_command() = std::move(command);
  return with_warnings_shown(client.call(std::move(request)));
}

pb::Reply ask(const Command::Text& dir, pb::ClusterCommand::Verb verb, const std::string& name,
              pb::ClusterCommand command) {
  wire::Client client(found_dir(dir));
  return ask(client, verb, name, std::move(command));
}

std::vector<std::string> items_in(const std::vector<std::string>& values) {
  std::vector<std::string> items;
  for (const std::string& value : values) {
    for (const std::string_view item : split(value, ',')) items.emplace_back(trim(item));
  }
  return items;
}

}  // namespace sublet::cli
