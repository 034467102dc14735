// `sublet host reboot`. The server does the work, so the command can be left at any time.
#include <thread>

#include "cli/sublet/call.hpp"
#include "cli/sublet/commands.hpp"
#include "cli/sublet/json.hpp"
#include "common/model/duration.hpp"
#include "common/model/host_range.hpp"
#include "common/model/text.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

using Host = pb::Rollout::Host;
using Verb = pb::RebootCommand;

constexpr Milliseconds pause_between_looks{500};

std::string stage_of(const Host& host) { return lower_case(Host::Stage_Name(host.stage())); }

pb::Rollout send(const os::ClusterDir& dir, pb::RebootCommand command) {
  pb::Request request;
  *request.mutable_reboot() = std::move(command);
  return with_warnings_shown(wire::Client(dir).call(request)).rollout();
}

void show(const pb::Rollout& rollout, bool json) {
  Json hosts = Json::array();
  std::vector<std::vector<std::string>> rows{{"HOST", "STAGE", "NOTE"}};
  for (const Host& host : rollout.hosts()) {
    hosts.push_back({{"name", host.name()},
                     {"stage", stage_of(host)},
                     {"note", host.note().empty() ? Json() : Json(host.note())}});
    rows.push_back({host.name(), stage_of(host), printable(host.note())});
  }
  if (json)
    return print_json(
        {{"at_once", rollout.at_once()}, {"timeout_s", rollout.timeout_s()}, {"hosts", hosts}});
  print(rollout.hosts().empty() ? "No hosts are being rebooted.\n" : table(rows));
}

void follow(const os::ClusterDir& dir) {
  std::map<std::string, Host::Stage> seen;
  for (;; std::this_thread::sleep_for(pause_between_looks)) {
    pb::Rollout rollout;
    try {
      rollout = send(dir, {});
    } catch (const wire::Unreachable&) {
      continue;
    }
    std::map<Host::Stage, int> counts;
    for (const Host& host : rollout.hosts()) {
      ++counts[host.stage()];
      if (std::exchange(seen[host.name()], host.stage()) == host.stage()) continue;
      print(fmt::format("{}: {}{}{}\n", host.name(), stage_of(host),
                        host.note().empty() ? "" : ": ", printable(host.note())));
    }
    if (counts[Host::DRAINING] + counts[Host::REBOOTING] + counts[Host::CHECKING] > 0) continue;
    if (counts[Host::FAILED] + counts[Host::WAITING] == 0) return;
    fail(
        "{} failed, and {} not begun; `sublet host resume` returns a host to service, and lets the "
        "rest go on",
        counts[Host::FAILED], counts[Host::WAITING]);
  }
}

pb::RebootCommand beginning(const std::string& hosts, const Command::Text& at_once,
                            const Command::Text& timeout) {
  pb::RebootCommand command;
  command.set_verb(Verb::BEGIN);
  for (const std::string& host : expand_host_range(hosts)) command.add_hosts(host);
  const auto count = parse_unsigned(at_once.value_or("1")).value_or(0);
  if (count == 0 || count > INT32_MAX) fail("--at-once: give a number of hosts, from 1 up");
  command.set_at_once(static_cast<std::uint32_t>(count));
  command.set_timeout_s(parse_duration(timeout.value_or("15m")).count());
  return command;
}

}  // namespace

void add_reboot_command(Command sublet) {
  const Command command =
      host_group(sublet).add("reboot", "Drain, reboot, check and resume hosts, a few at a time");
  command.footer(
      "Without HOSTS it shows how far that has come. A host that fails stays drained, and keeps "
      "its\n"
      "place among those at once until `sublet host resume`.");
  command.action(
      [&dir = command.dir_option(), &json = command.json_flag(),
       &hosts = command.optional_operand("HOSTS", "One host, or several as in gpu1,n[01-16]"),
       &at_once = command.option("--at-once", "N", "How many may be out of service; by default 1"),
       &timeout = command.option("--timeout", "TIME",
                                 "From a reboot until the host is healthy; by default 15m"),
       &cancel = command.flag("--cancel", "Reboot no further hosts"),
       &wait = command.flag("--wait", "Report each step, until the last")] {
        if (!hosts && (at_once || timeout))
          fail("--at-once and --timeout go with the hosts to reboot");
        if (hosts && cancel) fail("--cancel takes no hosts: it is for all that are still to come");
        if (wait && json) fail("--wait and --json do not go together");
        pb::RebootCommand request =
            hosts ? beginning(*hosts, at_once, timeout) : pb::RebootCommand();
        if (cancel) request.set_verb(Verb::CANCEL);
        const pb::Rollout rollout = send(found_dir(dir), std::move(request));
        wait ? follow(found_dir(dir)) : show(rollout, json);
      });
}

}  // namespace sublet::cli
