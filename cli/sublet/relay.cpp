// `sublet relay`: which hosts reach the server through which others.
#include <fcntl.h>

#include "cli/sublet/call.hpp"
#include "cli/sublet/commands.hpp"
#include "cli/sublet/json.hpp"
#include "cli/torque/mom_hierarchy.hpp"
#include "common/model/host_range.hpp"
#include "common/model/text.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

constexpr const char* hosts_help = "One host, or several as in gpu1,n[01-16]";

pb::RelayList send(const os::ClusterDir& dir, pb::RelayCommand command) {
  pb::Request request;
  *request.mutable_relay_command() = std::move(command);
  return with_warnings_shown(wire::Client(dir).call(request)).relays();
}

void set(const os::ClusterDir& dir, const std::string& hosts,
         const std::vector<std::string>& relays) {
  pb::RelayCommand command;
  command.set_verb(pb::RelayCommand::SET);
  pb::RelayCommand::Branch& branch = *command.add_branches();
  for (const std::string& host : expand_host_range(hosts)) branch.add_hosts(host);
  branch.mutable_relays()->Assign(relays.begin(), relays.end());
  send(dir, std::move(command));
}

void import_hierarchy(const os::ClusterDir& dir, const std::string& file) {
  torque::Notes repairs;
  torque::Notes notes;
  const std::string text = torque::to_unix_text(
      torque::read_input(os::open_file(file, O_RDONLY).get(), file), file, repairs);
  const pb::RelayCommand command = torque::parse_mom_hierarchy(text, file, notes);
  send(dir, command);
  for (const std::string& note : notes) warn(note);
  print(fmt::format("Hosts with relays: {}\n", command.branches_size()));
}

void list(const os::ClusterDir& dir, const Command::Text& hosts, bool json) {
  pb::RelayCommand command;
  for (const std::string& host : hosts ? expand_host_range(*hosts) : std::vector<std::string>())
    command.add_hosts(host);
  const pb::RelayList found = send(dir, std::move(command));
  Json entries = Json::array();
  std::vector<std::vector<std::string>> rows{{"HOST", "RELAYS", "CONNECTED TO", "CARRIES", "NOTE"}};
  for (const pb::RelayList::Entry& entry : found.entries()) {
    const std::vector<std::string> relays(entry.relays().begin(), entry.relays().end());
    entries.push_back({{"name", entry.host()},
                       {"relays", relays},
                       {"connected", entry.connected()},
                       {"through", or_null(entry.through())},
                       {"assigned", entry.assigned()},
                       {"carried", entry.carried()},
                       {"trouble", or_null(entry.trouble())}});
    const std::string way = entry.through().empty() ? "the server" : entry.through();
    rows.push_back(
        {entry.host(), relays.empty() ? "-" : join(relays, ","),
         entry.connected() ? way : "nothing",
         entry.assigned() == 0 ? "-" : fmt::format("{} of {}", entry.carried(), entry.assigned()),
         printable(entry.trouble())});
  }
  if (json) return print_json(entries);
  print(found.entries().empty() ? "There are no relays; `sublet relay set` makes some.\n"
                                : table(rows));
}

}  // namespace

void add_relay_commands(Command sublet) {
  const Command group = sublet.group("relay", "Let hosts reach the server through other hosts");

  const Command setting = group.add("set", "Give hosts their relays");
  setting.footer(
      "A host takes the first relay that answers, or else the server, and returns to a better one\n"
      "later. A relay can read and forge all that passes between its hosts and the server.");
  setting.action(
      [&hosts = setting.operand("HOSTS", hosts_help),
       &relays = setting.operand("RELAYS", "Up to four hosts, the best first"),
       &dir = setting.dir_option()] { set(found_dir(dir), hosts, expand_host_range(relays)); });

  const Command unsetting = group.add("unset", "Let hosts connect to the server itself");
  unsetting.action([&hosts = unsetting.operand("HOSTS", hosts_help),
                    &dir = unsetting.dir_option()] { set(found_dir(dir), hosts, {}); });

  const Command importing = group.add("import", "Replace all relays by a TORQUE site's hierarchy");
  importing.action([&file = importing.operand("FILE", "Its server_priv/mom_hierarchy"),
                    &dir = importing.dir_option()] { import_hierarchy(found_dir(dir), file); });

  const Command listing = group.add("list", "Show the relays, or how these hosts are connected");
  listing.action([&hosts = listing.optional_operand("HOSTS", hosts_help),
                  &dir = listing.dir_option(),
                  &json = listing.json_flag()] { list(found_dir(dir), hosts, json); });
}

}  // namespace sublet::cli
