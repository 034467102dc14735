// `sublet maintenance`: times in which hosts run no job.
#include <ctime>

#include "cli/explanation/text.hpp"
#include "cli/sublet/call.hpp"
#include "cli/sublet/commands.hpp"
#include "cli/sublet/json.hpp"
#include "cli/sublet/moment.hpp"
#include "common/model/duration.hpp"
#include "common/model/host_range.hpp"
#include "common/model/text.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

pb::Windows send(const os::ClusterDir& dir, pb::MaintenanceCommand::Verb verb, pb::Window window) {
  pb::Request request;
  request.mutable_maintenance()->set_verb(verb);
  *request.mutable_maintenance()->mutable_window() = std::move(window);
  return with_warnings_shown(wire::Client(dir).call(request)).windows();
}

void show(const pb::Windows& windows, bool json) {
  Json all = Json::array();
  std::vector<std::vector<std::string>> rows{{"NAME", "START", "END", "HOSTS"}};
  for (const pb::Window& window : windows.windows()) {
    const std::vector<std::string> hosts(window.hosts().begin(), window.hosts().end());
    all.push_back({{"name", window.name()},
                   {"start", window.start()},
                   {"end", window.end()},
                   {"hosts", hosts}});
    rows.push_back({window.name(), format_moment(window.start()), format_moment(window.end()),
                    hosts.empty() ? "all" : join(hosts, ",")});
  }
  json ? print_json(all) : print(table(rows));
}

void add_adding(Command group) {
  const Command command = group.add("add", "Plan a time in which no job runs");
  command.footer("A job starts on those hosts only if its walltime ends before the window.");
  command.action(
      [&dir = command.dir_option(), &name = command.operand("NAME", "A name for it"),
       &start = command.option("--start", "TIME", "'2027-03-01 08:00', +2h, or now (the default)"),
       &length = command.option("--for", "DURATION", "Its length, such as 4h or 04:00:00"),
       &end = command.option("--until", "TIME", "Its end, instead of --for"),
       &hosts = command.option("--hosts", "HOSTS", "As in gpu1,n[01-16]; by default all")] {
        if (length.has_value() == end.has_value()) fail("give either --for or --until");
        pb::Window window;
        window.set_name(name);
        window.set_start(parse_moment("--start", start.value_or("now")));
        window.set_end(end ? parse_moment("--until", *end)
                           : window.start() + parse_duration(*length).count());
        if (hosts) {
          for (const std::string& host : expand_host_range(*hosts)) window.add_hosts(host);
        }
        show(send(found_dir(dir), pb::MaintenanceCommand::ADD, window), false);
      });
}

}  // namespace

void add_maintenance_commands(Command sublet) {
  const Command group = sublet.group("maintenance", "Plan times in which hosts run no job");
  add_adding(group);
  const Command list = group.add("list", "Show the windows that have not ended");
  list.action([&dir = list.dir_option(), &json = list.json_flag()] {
    show(send(found_dir(dir), pb::MaintenanceCommand::LIST, {}), json);
  });
  const Command remove = group.add("remove", "Call a window off, or end it early");
  remove.action([&dir = remove.dir_option(), &name = remove.operand("NAME", "The window")] {
    pb::Window window;
    window.set_name(name);
    send(found_dir(dir), pb::MaintenanceCommand::REMOVE, window);
  });
}

}  // namespace sublet::cli
