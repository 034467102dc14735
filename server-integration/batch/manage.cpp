#include "server-integration/batch/manage.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::server {
namespace {

// As in TORQUE, operators run the cluster from day to day, and managers say who may use it.
bool needs_manager(const pb::Manage& command) {
  return command.verb() == pb::Manage::CREATE || command.verb() == pb::Manage::DELETE ||
         std::ranges::any_of(command.changes(), [](const pb::Manage::Change& change) {
           const std::string name = lower_case(change.attribute());
           return name.starts_with("acl_") || name == "managers" || name == "operators" ||
                  name == "owned_hosts" || name == "query_other_jobs" || name == "queue" ||
                  name == "required_property" || name.starts_with("admin_") ||
                  name.starts_with("licence_") || name.starts_with("accounting_") ||
                  name.starts_with("user_image") || name == "max_image_size" ||
                  name.find("_hook") != std::string::npos;
         });
}

Attributes& target_of(const Batch& batch, Settings& settings, const pb::Manage& command) {
  if (command.kind() == pb::Manage::NODE) {
    if (command.verb() == pb::Manage::SET || command.verb() == pb::Manage::UNSET)
      return settings.node(batch.find_node(command.name()).description().name());
    fail(Fault::bad_request,
         "nodes are a host's slots: change its TOML file, and run `sublet host reload`");
  }
  if (command.kind() == pb::Manage::QUEUE) {
    return command.verb() == pb::Manage::CREATE ? settings.create_queue(command.name())
                                                : settings.queue(command.name());
  }
  if (command.verb() == pb::Manage::CREATE || command.verb() == pb::Manage::DELETE) {
    fail(Fault::bad_request, "the server comes and goes with `sublet up` and `sublet down`");
  }
  return settings.server;
}

std::vector<std::string_view> command_attributes(const Settings& settings) {
  std::vector<std::string_view> names;
  for (const AttributeDefinition& definition : settings.server.definitions()) {
    if (definition.type == AttributeDefinition::Type::command) names.push_back(definition.name);
  }
  return names;
}

// Whoever chooses a command's program and arguments acts as the server's user.
void check_command_setter(const Settings& before, const Settings& after, const Caller& caller) {
  if (caller.from == Caller::From::here && (caller.uid == 0 || caller.uid == before.starter))
    return;
  for (const std::string_view name : command_attributes(after)) {
    if (after.server.text(name).empty() || after.server.text(name) == before.server.text(name))
      continue;
    fail(Fault::unauthorized,
         "{} runs as the server's user, so only that user or root may set it, on {}", name,
         before.name);
  }
}

void check_licences_known(const Attributes& object, std::span<const std::string> licences) {
  for (const char* list : {"resources_max", "resources_default"}) {
    for (const auto& [name, value] : object.resources(list)) {
      try {
        canonical_resource(name, value, licences);
      } catch (const Error& error) {
        fail(error.fault(), "{} ({}.{} needs the server's resources_available.{})", error.what(),
             list, name, name);
      }
    }
  }
}

void check_node(const Settings& settings, NodeRef node,
                const std::map<std::string, std::string>& owning) {
  const pb::SlotDescription& slot = node.description();
  const Attributes& attributes = settings.node(slot.name());
  if (attributes.flag("admin_slot_enabled") && is_virtual_machine(slot)) {
    fail(Fault::bad_value,
         "admin_slot_enabled: node {} is a virtual machine, which stops with its jobs; choose a "
         "native or lxc slot",
         slot.name());
  }
  const std::string queue(attributes.text("queue"));
  if (queue.empty()) return;
  if (!settings.queues.contains(queue))
    fail(Fault::unknown_queue,
         "node {} needs the queue {}; create it, or unset the node's queue first", slot.name(),
         queue);
  const auto owner = owning.find(node.host.name());
  if (owner != owning.end() && owner->second != queue &&
      parse_priority(slot.priority()) == Priority::high) {
    fail(Fault::bad_value,
         "queue: node {} cannot serve both {} and its owner's queue {}; unset the node's queue, or "
         "run `sublet owner remove`",
         slot.name(), queue, owner->second);
  }
}

Settings settings_after(const Batch& batch, const pb::Manage& command, const Caller& caller) {
  if (!is_operator(batch.settings(), caller))
    fail(Fault::unauthorized, "only a manager may change the configuration");
  if (needs_manager(command) && !is_manager(batch.settings(), caller))
    fail(Fault::unauthorized,
         "only a manager may make or delete queues, change who has access, or set up licences, "
         "hooks, accounting and users' images");
  Settings settings = batch.settings();
  Attributes& target = target_of(batch, settings, command);
  for (const pb::Manage::Change& change : command.changes()) {
    if (command.verb() == pb::Manage::UNSET) {
      target.unset(change.attribute());
    } else {
      target.change(change);
    }
  }
  const std::string default_queue(settings.server.text("default_queue"));
  if (!default_queue.empty()) settings.queue(default_queue);
  if (command.verb() == pb::Manage::DELETE) {
    settings.queues.erase(command.name());
    if (command.name() == default_queue) settings.server.unset("default_queue");
  }
  check_command_setter(batch.settings(), settings, caller);
  check_consistent(batch, settings);
  return settings;
}

}  // namespace

void check_consistent(const Batch& batch, const Settings& settings) {
  const std::vector<std::string> licences = settings.licences();
  check_licences_known(settings.server, licences);
  for (const auto& [name, queue] : settings.queues) check_licences_known(queue, licences);
  const auto owning = settings.owning_queues();
  for (const auto& [name, attributes] : settings.nodes) {
    if (const auto node = batch.node_named(name)) check_node(settings, *node, owning);
  }
}

void manage(Batch& batch, const pb::Manage& command, const Caller& caller) {
  batch.configure(settings_after(batch, command, caller));
}

std::map<std::string, std::string> programs_set_by(const Batch& batch, const pb::Manage& command,
                                                   const Caller& caller) {
  if (command.verb() != pb::Manage::SET || command.kind() != pb::Manage::SERVER) return {};
  const Settings after = settings_after(batch, command, caller);
  std::map<std::string, std::string> programs;
  for (const std::string_view name : command_attributes(after)) {
    const auto is_it = [name](auto& change) { return lower_case(change.attribute()) == name; };
    if (std::ranges::any_of(command.changes(), is_it))
      programs.emplace(name, words(after.server.text(name))[0]);
  }
  return programs;
}

void authorise(const Batch& batch, const pb::SlotCommand& command, const Caller& caller) {
  const NodeRef node = batch.find_node(command.slot());
  if (is_operator(batch.settings(), caller)) return;
  if (command.verb() != pb::SlotCommand::FREEZE && command.verb() != pb::SlotCommand::THAW) {
    fail(Fault::unauthorized, "only a manager may do that");
  }
  // Parking stops every job in the slot, so they must all be the caller's. An idle slot may be
  // thawed by anyone, or one whose last job was deleted would stay frozen.
  bool has_own_job = false;
  check_submitter(batch.settings(), caller);
  for (const auto& [number, index] : node.host.parts) {
    const Job& job = batch.jobs().at(number);
    if (job.parts()[index].node() != command.slot() || job.is_members()) continue;
    if (job.record.uid() != caller.uid)
      fail(Fault::unauthorized, "slot {} has another user's job", command.slot());
    has_own_job = true;
  }
  if (!has_own_job && command.verb() == pb::SlotCommand::FREEZE) {
    fail(Fault::unauthorized, "you have no job in slot {}", command.slot());
  }
}

}  // namespace sublet::server
