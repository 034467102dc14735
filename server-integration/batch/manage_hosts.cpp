// The commands of `sublet host` and `sublet owner`.
#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "server-integration/batch/manage.hpp"

namespace sublet::server {
namespace {

using Command = pb::HostCommand;
using Change = pb::Manage::Change;

void check_right(const Settings& settings, const HostState& host, Command::Verb verb,
                 const Caller& caller) {
  if (verb == Command::REMOVE || verb == Command::REVOKE || verb == Command::RELOAD) {
    if (!is_manager(settings, caller)) fail(Fault::unauthorized, "only a manager may do that");
  } else if (verb == Command::DRAIN || verb == Command::RESUME) {
    if (!is_operator(settings, caller))
      fail(Fault::unauthorized, "only an operator or a manager may do that");
  } else if (!is_operator(settings, caller) && !is_owner(settings, host.owners, caller)) {
    fail(Fault::unauthorized, "{} is not an owner of host {}", caller.describe(), host.name());
  }
}

void remove_host(Batch& batch, const HostState& host, bool force, const Caller& caller) {
  const std::string& name = host.name();
  // Its jobs have no other way out if host_timeout is 0.
  if (host.is_switched() && force && !host.connected && host.power.state == Power::on)
    return batch.give_up_on(name,
                            fmt::format("host {} was given up by {}", name, caller.describe()));
  if (host.is_switched())
    fail(Fault::bad_state,
         "host {0} is declared in {1}.toml; edit that, and run `sublet {1} reload`", name,
         host.is_bare() ? "metal" : "cloud");
  if (host.connected && !host.is_remote())
    fail(Fault::bad_state, "host {} is the server's own, and would connect again; drain it instead",
         name);
  const std::string jobs =
      fmt::format("{} job{}", host.parts.size(), host.parts.size() == 1 ? "" : "s");
  if (host.connected && !host.parts.empty()) {
    fail(Fault::bad_state, "host {0} has {1}; run `sublet host drain {0}`, and wait for their end",
         name, jobs);
  }
  if (!host.parts.empty() && !force) {
    fail(Fault::bad_state,
         "host {} may still be running {}; if you know that it is off, add --force", name, jobs);
  }
  batch.give_up_on(name, fmt::format("host {} was removed by {}", name, caller.describe()));
  batch.remove_host(std::string(name));  // the original goes with the host
}

void change_list(Attributes& queue, std::string_view list, Change::Operator op,
                 const std::string& items) {
  Change change;
  change.set_attribute(std::string(list));
  change.set_op(op);
  change.set_value(items);
  queue.change(change);
}

void add_owner(const Batch& batch, Settings& settings, const pb::OwnerCommand& command,
               const std::string& hosts) {
  const std::string name = command.queue().empty() ? command.group() : command.queue();
  if (!settings.queues.contains(name)) {
    try {
      settings.create_queue(name);
    } catch (const Error& error) {
      fail(error.fault(), "{}; name the queue with --queue", error.what());
    }
  } else if (std::ranges::count(settings.queue(name).list("acl_groups"), command.group()) == 0 &&
             settings.queue(name).text("owned_hosts").empty()) {
    fail(Fault::queue_exists, "there is a queue {} for others already; name a new one with --queue",
         name);
  }
  for (const std::string& host : command.hosts()) {
    const auto known = batch.hosts().find(host);
    if (known != batch.hosts().end() &&
        std::ranges::count(known->second.description.slots(), name_of(Priority::high),
                           &pb::SlotDescription::priority) == 0) {
      fail(Fault::bad_value, "host {} has no slot with priority = \"high\" for an owner's jobs",
           host);
    }
  }
  Attributes& queue = settings.queue(name);
  if (queue.text("owned_hosts").empty()) {
    for (const char* flag : {"enabled", "started", "acl_group_enable"}) queue.assign(flag, "True");
  }
  change_list(queue, "acl_groups", Change::ADD, command.group());
  change_list(queue, "owned_hosts", Change::ADD, hosts);
}

// The queue stays, since it may have jobs. One that is left without hosts is closed, or its jobs
// would run as guests.
void remove_owner(Settings& settings, const pb::OwnerCommand& command) {
  std::set<std::string> unowned(command.hosts().begin(), command.hosts().end());
  bool owns_any = false;
  for (auto& [name, queue] : settings.queues) {
    if (std::ranges::count(queue.list("acl_groups"), command.group()) == 0) continue;
    std::vector<std::string> taken = queue.list("owned_hosts");
    std::erase_if(taken,
                  [&](auto& host) { return !command.hosts().empty() && unowned.erase(host) == 0; });
    if (taken.empty()) continue;
    owns_any = true;
    for (const std::string& host : taken) settings.host(host).unset("lending_stopped");
    change_list(queue, "owned_hosts", Change::REMOVE, join(taken, ","));
    if (!queue.text("owned_hosts").empty()) continue;
    queue.assign("enabled", "False");
    queue.assign("started", "False");
  }
  if (!unowned.empty() || !owns_any) {
    fail(Fault::bad_value, "the group {} does not own {}", printable(command.group()),
         unowned.empty() ? "any host" : printable(*unowned.begin()));
  }
}

}  // namespace

void manage_owner(Batch& batch, const pb::OwnerCommand& command, const Caller& caller) {
  if (!is_manager(batch.settings(), caller))
    fail(Fault::unauthorized, "only a manager may do that");
  Settings settings = batch.settings();
  if (command.verb() == pb::OwnerCommand::ADD) {
    add_owner(batch, settings, command,
              join(std::vector(command.hosts().begin(), command.hosts().end()), ","));
  } else {
    remove_owner(settings, command);
  }
  check_consistent(batch, settings);
  batch.configure(std::move(settings));
}

void manage_host(Batch& batch, const pb::HostCommand& command, const Caller& caller) {
  const HostState& host = batch.find_host(command.host());
  check_right(batch.settings(), host, command.verb(), caller);
  Settings settings = batch.settings();
  Attributes& policy = settings.host(host.name());
  switch (command.verb()) {
    case Command::DRAIN:
      policy.assign("drained", "True");
      policy.assign("note", fmt::format("drained by {}{}{}", caller.describe(),
                                        command.note().empty() ? "" : ": ", command.note()));
      break;
    case Command::RESUME:
      policy.unset("drained");
      policy.unset("note");
      break;
    case Command::STOP_LENDING:
      policy.assign("lending_stopped", "True");
      break;
    case Command::RESUME_LENDING:
      policy.unset("lending_stopped");
      break;
    case Command::REVOKE:
      if (!host.is_remote())
        fail(Fault::bad_state, "host {} is the server's own, and has no certificate", host.name());
      if (!host.is_switched()) policy.assign("revoked", "True");  // which joins anew at each start
      break;
    case Command::REMOVE:
      return remove_host(batch, host, command.force(), caller);
    case Command::RELOAD:
    case Command::RECLAIM:
    case Command::RELEASE:
      return;
    default:
      fail(Fault::bad_request, "this server is too old for that request");
  }
  batch.configure(std::move(settings));
}

}  // namespace sublet::server
