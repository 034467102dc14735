#include "server-integration/batch/manage_nodes.hpp"

#include "common/model/text.hpp"

namespace sublet::server {
namespace {

bool has_joined(const Batch& batch, const std::string& name) {
  return batch.node_named(name) || batch.hosts().contains(name);
}

bool is_created(const Settings& settings, const std::string& name) {
  return !settings.node(name).text("ntype").empty();
}

}  // namespace

Attributes& node_for(const Batch& batch, Settings& settings, const pb::Manage& command) {
  const std::string& name = command.name();
  if (command.verb() == pb::Manage::CREATE) {
    if (!is_plain_name(name))
      fail(Fault::bad_value, "name: '{}' cannot be a node's", printable(name));
    if (is_created(settings, name)) fail(Fault::node_exists, "there is a node {} already", name);
    settings.node(name).assign("ntype", "cluster");
  } else if (!has_joined(batch, name) && !is_created(settings, name)) {
    batch.find_node(name);
  } else if (command.verb() == pb::Manage::DELETE && has_joined(batch, name)) {
    fail(Fault::bad_request,
         "node {} has joined: take the slot out of its host's TOML file and run `sublet host "
         "reload`, or run `sublet host remove`",
         name);
  }
  return settings.node(name);
}

std::vector<std::string> absent_nodes(const Batch& batch) {
  std::vector<std::string> names;
  for (const auto& [name, attributes] : batch.settings().nodes) {
    if (is_created(batch.settings(), name) && !has_joined(batch, name)) names.push_back(name);
  }
  return names;
}

}  // namespace sublet::server
