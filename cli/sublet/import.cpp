#include "cli/torque/qmgr/import.hpp"

#include "cli/sublet/commands.hpp"
#include "cli/sublet/output.hpp"
#include "common/model/text.hpp"

namespace sublet::cli {
namespace {

void print_list(std::string_view heading, const std::vector<std::string>& items) {
  if (!items.empty()) print(fmt::format("\n{}:\n", heading));
  for (const std::string& item : items) print(fmt::format("  {}\n", printable(item)));
}

}  // namespace

void add_import_command(Command sublet) {
  const Command command =
      sublet.add("import", "Take over a TORQUE site's queues, settings and nodes");
  const auto& first = command.operand("DUMP", "What qmgr -c 'print server' has printed there");
  const auto& second = command.optional_operand("NODES", "Its server_priv/nodes file");
  command.footer(
      "Either file may be given alone. Whatever has no effect here is listed, and whatever cannot "
      "be\ntaken over; the second makes the exit code 1.");
  command.action([&first, &second, &dir = command.dir_option()] {
    std::vector<std::string> files{first};
    if (second) files.push_back(*second);
    const torque::Import import = torque::import_site(found_dir(dir), files);
    print(fmt::format("Settings taken over: {}\n", import.taken));
    print_list("Since the dump leaves them out", import.closed);
    print_list("Without effect", import.without_effect);
    print_list("Not taken over", import.refused);
    if (!import.refused.empty()) fail("not everything was taken over; the rest is in force");
  });
}

}  // namespace sublet::cli
