#include "server-integration/batch/access.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::server {
namespace {

bool fits(std::string_view pattern, const std::string& text) {
  return !text.empty() && ::fnmatch(std::string(pattern).c_str(), text.c_str(), FNM_NOESCAPE) == 0;
}

bool is_at(const Settings& settings, std::string_view machine, const Caller& caller) {
  if (caller.host.empty()) {
    return machine == "localhost" || same_host(machine, settings.name) ||
           fits(machine, settings.name);
  }
  const bool is_number = caller.host.find_first_not_of("0123456789.") == std::string::npos;
  return fits(machine, lower_case(caller.host)) || (!is_number && same_host(machine, caller.host));
}

// What follows the '@' is a host or a Kerberos realm. One in capitals is never another machine.
bool names(const Settings& settings, const std::string& entry, const Caller& caller) {
  const auto parts = split(entry, '@');
  if (parts.size() == 1 || parts[1] == "*") return fits(parts[0], caller.name);
  if (fits(entry, caller.principal) && parts[1].find('*') == std::string_view::npos) return true;
  return fits(parts[0], caller.name) && (caller.host.empty() || lower_case(parts[1]) == parts[1]) &&
         is_at(settings, parts[1], caller);
}

bool is_listed(const Settings& settings, const Attributes& object, std::string_view list,
               const Caller& caller) {
  return std::ranges::any_of(
      object.list(list), [&](const std::string& entry) { return names(settings, entry, caller); });
}

template <class Groups>
bool is_in_any(const Groups& groups, const Caller& caller) {
  return std::ranges::find_first_of(groups, caller.groups) != groups.end();
}

bool is_root(const Caller& caller) { return caller.from == Caller::From::here && caller.uid == 0; }

bool is_starter(const Settings& settings, const Caller& caller) {
  return caller.from == Caller::From::here && caller.uid == settings.starter;
}

// A host speaks for its jobs' users, and that must not make it a manager.
bool holds_office(const Settings& settings, std::string_view list, const Caller& caller) {
  return caller.from != Caller::From::job && is_listed(settings, settings.server, list, caller);
}

bool may_submit(const Settings& settings, const Caller& caller) {
  if (caller.inside != 0) return true;
  return !caller.name.empty() &&
         (settings.server.text("acl_submitters").empty() || is_starter(settings, caller) ||
          is_listed(settings, settings.server, "acl_submitters", caller));
}

[[noreturn]] void fail_unlisted(const std::string& what, std::string_view object,
                                std::string_view list, const std::string& entry) {
  fail(Fault::unauthorized, "{}; a manager can run: qmgr -c 'set {} {} += {}'", what, object, list,
       printable(entry));
}

void check_machine(const Settings& settings, const std::string& queue_name, const Caller& caller) {
  const Attributes& queue = settings.queue(queue_name);
  const auto is_theirs = [&](auto& machine) {
    return is_at(settings, lower_case(machine), caller);
  };
  if (!queue.flag("acl_host_enable") || std::ranges::any_of(queue.list("acl_hosts"), is_theirs))
    return;
  const std::string& machine = caller.host.empty() ? settings.name : caller.host;
  fail_unlisted(fmt::format("the queue {} takes no jobs from {}", queue_name, machine),
                "queue " + queue_name, "acl_hosts", machine);
}

}  // namespace

std::string Caller::describe() const {
  std::string who = printable(principal.empty() ? name : principal);
  if (who.empty()) who = fmt::format("user {}", uid);
  return host.empty() ? who : fmt::format("{} on {}", who, host);
}

void check_admitted(const Settings& settings, const Caller& caller) {
  if (is_operator(settings, caller)) return;
  const std::string refusal = fmt::format("this server does not admit {}", caller.describe());
  const auto is_there = [&](auto& machine) { return is_at(settings, lower_case(machine), caller); };
  if (caller.from == Caller::From::network && !caller.host.empty() &&
      settings.server.flag("acl_host_enable") &&
      std::ranges::none_of(settings.server.list("acl_hosts"), is_there))
    fail_unlisted(refusal, "server", "acl_hosts", caller.host);
  if (caller.principal.empty()) {
    if (settings.server.flag("acl_user_enable") &&
        !is_listed(settings, settings.server, "acl_users", caller))
      fail_unlisted(refusal + " without Kerberos", "server", "acl_users", caller.name);
    return;
  }
  const std::vector<std::string> patterns = settings.server.list("acl_principals");
  const auto is_theirs = [&](const std::string& pattern) {
    return fits(pattern, caller.principal);
  };
  if (patterns.empty() ? caller.name.empty() : std::ranges::none_of(patterns, is_theirs))
    fail_unlisted(refusal, "server", "acl_principals", caller.principal);
}

void check_submitter(const Settings& settings, const Caller& caller) {
  if (may_submit(settings, caller)) return;
  if (caller.name.empty() && caller.principal.empty())
    fail(Fault::bad_user, "the user id {} has no account on {}", caller.uid, settings.name);
  const std::string refusal =
      fmt::format("{} may look, but not submit or change jobs", caller.describe());
  if (caller.name.empty()) fail(Fault::unauthorized, "{}: it has no account here", refusal);
  fail_unlisted(refusal, "server", "acl_submitters",
                caller.principal.empty() ? caller.name : caller.principal);
}

// A private cluster is its starter's own, and needs no such guard.
bool allows_root(const Settings& settings, const Caller& caller) {
  return !settings.networked || is_listed(settings, settings.server, "acl_roots", caller);
}

bool is_manager(const Settings& settings, const Caller& caller) {
  return is_root(caller) || is_starter(settings, caller) ||
         holds_office(settings, "managers", caller);
}

bool is_operator(const Settings& settings, const Caller& caller) {
  return is_manager(settings, caller) || holds_office(settings, "operators", caller);
}

bool is_among(const pb::Owners& people, const Caller& caller) {
  return std::ranges::count(people.users(), caller.name) > 0 || is_in_any(people.groups(), caller);
}

bool is_owner(const Settings& settings, const pb::Owners& owners, const Caller& caller) {
  return caller.from != Caller::From::job && may_submit(settings, caller) &&
         is_among(owners, caller);
}

bool owns(const Settings& settings, const pb::JobRecord& job, const Caller& caller) {
  return job.uid() == caller.uid && may_submit(settings, caller);
}

// Not a manager's right, since it runs programs as others. Nor does it lead to an office.
void check_proxy(const Settings& settings, const Caller& caller, const Caller& user) {
  if (is_root(caller)) return;
  if (!holds_office(settings, "acl_proxies", caller)) {
    fail(Fault::unauthorized,
         "only root, and those whom root has put in the server's acl_proxies, may submit for "
         "another user");
  }
  // From whichever machine or realm they hold it.
  const auto is_in = [&](std::string_view office) {
    return std::ranges::any_of(settings.server.list(office), [&](const std::string& entry) {
      return fits(split(entry, '@')[0], user.name);
    });
  };
  if (user.uid == 0 || is_in("managers") || is_in("operators"))
    fail(Fault::unauthorized, "only root may submit for an operator or a manager");
}

bool is_proxy_of(const Settings& settings, const pb::JobRecord& job, const Caller& caller) {
  return !job.proxy().empty() && job.proxy() == caller.name &&
         (is_root(caller) || holds_office(settings, "acl_proxies", caller));
}

bool acts_as_user_of(const Settings& settings, const pb::JobRecord& job, const Caller& caller) {
  return job.uid() == caller.uid || is_root(caller) || is_proxy_of(settings, job, caller);
}

bool sees_all_jobs(const Settings& settings, const Caller& caller) {
  return settings.server.flag("query_other_jobs") || is_operator(settings, caller);
}

bool sees(const Settings& settings, const pb::JobRecord& job, const Caller& caller) {
  if (caller.inside != 0)
    return job.cluster().founder() == caller.inside && !job.cluster().holds_nodes();
  return job.uid() == caller.uid || is_proxy_of(settings, job, caller) ||
         sees_all_jobs(settings, caller);
}

// As in TORQUE, both lists must admit the caller unless acl_logic_or is set.
void check_queue_admits(const Settings& settings, const std::string& queue_name,
                        const Caller& caller) {
  const Attributes& queue = settings.queue(queue_name);
  const bool by_user =
      queue.flag("acl_user_enable") && is_listed(settings, queue, "acl_users", caller);
  const bool by_group =
      queue.flag("acl_group_enable") && is_in_any(queue.list("acl_groups"), caller);
  if (is_starter(settings, caller)) return;
  check_machine(settings, queue_name, caller);
  // Its jobs pass every limit, so it is not open by default.
  if (queue.flag("admin_queue") && !queue.flag("acl_user_enable") &&
      !queue.flag("acl_group_enable") && !is_operator(settings, caller)) {
    fail(Fault::unauthorized,
         "the admin queue {} is for operators and managers, unless acl_user_enable or "
         "acl_group_enable opens it to others",
         queue_name);
  }
  if (queue.flag("acl_logic_or") && (by_user || by_group)) return;
  const std::string refusal =
      fmt::format("the queue {} does not admit {}", queue_name, caller.name);
  if (queue.flag("acl_user_enable") && !by_user)
    fail_unlisted(refusal, "queue " + queue_name, "acl_users", caller.name);
  if (queue.flag("acl_group_enable") && !by_group)
    fail(Fault::unauthorized, "{}; it is for the groups {}", refusal, queue.text("acl_groups"));
}

void add_owners(pb::Owners& owners, const Attributes& queue) {
  if (queue.flag("acl_user_enable")) {
    for (const std::string& entry : queue.list("acl_users"))
      owners.add_users(entry.substr(0, entry.find('@')));
    if (!queue.flag("acl_logic_or")) return;
  }
  if (!queue.flag("acl_group_enable")) return;
  for (const std::string& group : queue.list("acl_groups")) owners.add_groups(group);
}

}  // namespace sublet::server
