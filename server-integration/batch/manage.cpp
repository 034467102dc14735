#include "server-integration/batch/manage.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "server-integration/batch/manage_nodes.hpp"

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
                  name == "max_user_clusters" || name.starts_with("network_") ||
                  name == "vxlan_port" || name.starts_with("route_") || name == "from_route_only" ||
                  name == "queue_type" || name == "next_job_number" || name.starts_with("mail_") ||
                  name == "sendmail_path" || name.find("_hook") != std::string::npos;
         });
}

Attributes& target_of(const Batch& batch, Settings& settings, const pb::Manage& command) {
  if (command.kind() == pb::Manage::NODE) return node_for(batch, settings, command);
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
  if (after.server.text("acl_proxies") != before.server.text("acl_proxies"))
    fail(Fault::unauthorized,
         "acl_proxies lets its users act as others, so only root may set it, on {}", before.name);
  for (const std::string_view name : command_attributes(after)) {
    if (after.server.text(name).empty() || after.server.text(name) == before.server.text(name))
      continue;
    fail(Fault::unauthorized,
         "{} runs as the server's user, so only that user or root may set it, on {}", name,
         before.name);
  }
}

void check_licences_known(const Attributes& object, std::span<const std::string> licences) {
  for (const char* list : {"resources_max", "resources_min", "resources_default"}) {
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

// What TORQUE's sites write for what has another name here.
pb::Manage::Change translated(pb::Manage::Change change, pb::Manage::Kind kind) {
  std::string name = lower_case(change.attribute());
  const bool is_limit = name.starts_with("resources_max.") || name.starts_with("resources_min.");
  if (kind == pb::Manage::QUEUE && name == "resources_default.neednodes") {
    std::vector<std::string> properties;
    for (const std::string_view word : split(change.value(), ':')) {
      if (!parse_unsigned(word) && word.find('=') == std::string_view::npos)
        properties.emplace_back(word);
    }
    if (properties.empty() && !change.value().empty())
      fail(Fault::bad_value,
           "resources_default.neednodes: it names no property, and resources_default.nodes does "
           "the rest");
    change.set_value(join(properties, ","));
    change.set_attribute("required_property");
  } else if (is_limit && name.ends_with(".procct")) {
    change.set_attribute(name.substr(0, name.find('.')) + ".procs");
  } else if (is_limit && name.ends_with(".nodes")) {
    change.set_attribute(name.substr(0, name.find('.')) + ".nodect");
    change.set_value(std::string(split(change.value(), ':')[0]));
  }
  return change;
}

struct Outcome {
  Settings settings;
  std::vector<std::string> warnings;
  JobNumber next_job = 0;
};

void set_next_job(Outcome& outcome, const pb::Manage::Change& change, const Batch& batch) {
  outcome.next_job = parse_unsigned(trim(change.value())).value_or(largest_job_number);
  if (change.op() != pb::Manage::Change::ASSIGN || outcome.next_job > largest_job_number / 4)
    fail(Fault::bad_value, "next_job_number: it must be a whole number up to {}",
         largest_job_number / 4);
  if (outcome.next_job < batch.counters().next_job)
    outcome.warnings.push_back(fmt::format(
        "next_job_number has no effect here: it is {}, and only rises", batch.counters().next_job));
}

Outcome outcome_of(const Batch& batch, const pb::Manage& command, const Caller& caller) {
  if (!is_operator(batch.settings(), caller))
    fail(Fault::unauthorized, "only a manager may change the configuration");
  if (needs_manager(command) && !is_manager(batch.settings(), caller))
    fail(Fault::unauthorized,
         "only a manager may make or delete queues and nodes, change who has access, or set up "
         "routes, licences, hooks, mail, accounting, networks and users' images");
  Outcome outcome{batch.settings()};
  Settings& settings = outcome.settings;
  Attributes& target = target_of(batch, settings, command);
  for (const pb::Manage::Change& given : command.changes()) {
    const pb::Manage::Change change = translated(given, command.kind());
    if (command.verb() == pb::Manage::UNSET) {
      target.unset(change.attribute());
    } else if (command.kind() == pb::Manage::SERVER &&
               lower_case(change.attribute()) == "next_job_number") {
      set_next_job(outcome, change, batch);
    } else {
      target.change(change);
      if (const std::string_view why = target.why_inert(change.attribute()); !why.empty())
        outcome.warnings.push_back(
            fmt::format("{} has no effect here: {}", lower_case(change.attribute()), why));
    }
  }
  const std::string default_queue(settings.server.text("default_queue"));
  if (!default_queue.empty()) settings.queue(default_queue);
  if (command.verb() == pb::Manage::DELETE && command.kind() == pb::Manage::NODE) {
    settings.nodes.erase(command.name());
  } else if (command.verb() == pb::Manage::DELETE) {
    settings.queues.erase(command.name());
    if (command.name() == default_queue) settings.server.unset("default_queue");
  }
  check_command_setter(batch.settings(), settings, caller);
  check_consistent(batch, settings);
  return outcome;
}

}  // namespace

void check_consistent(const Batch& batch, const Settings& settings) {
  const std::vector<std::string> licences = settings.licences();
  check_licences_known(settings.server, licences);
  for (const auto& [name, queue] : settings.queues) check_licences_known(queue, licences);
  const auto owning = settings.owning_queues();
  for (const auto& [name, attributes] : settings.nodes) {
    if (const auto node = batch.node_named(name)) {
      check_node(settings, *node, owning);
    } else if (!attributes.text("queue").empty()) {
      settings.queue(std::string(attributes.text("queue")));
    }
  }
}

std::vector<std::string> manage(Batch& batch, const pb::Manage& command, const Caller& caller) {
  Outcome outcome = outcome_of(batch, command, caller);
  batch.configure(std::move(outcome.settings));
  if (outcome.next_job != 0) batch.raise_next_number(outcome.next_job);
  return outcome.warnings;
}

std::map<std::string, std::string> programs_set_by(const Batch& batch, const pb::Manage& command,
                                                   const Caller& caller) {
  if (command.verb() != pb::Manage::SET || command.kind() != pb::Manage::SERVER) return {};
  const Settings after = outcome_of(batch, command, caller).settings;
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
