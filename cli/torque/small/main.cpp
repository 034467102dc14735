#include <algorithm>

#include "cli/torque/small/commands.hpp"

int main(int argc, char** argv) {
  using namespace sublet::torque;
  const auto commands =
      std::to_array<std::pair<std::string_view, const Command*>>({{"pbsnodes", &pbsnodes},
                                                                  {"qalter", &qalter},
                                                                  {"qdel", &qdel},
                                                                  {"qdisable", &qdisable},
                                                                  {"qenable", &qenable},
                                                                  {"qhold", &qhold},
                                                                  {"qmove", &qmove},
                                                                  {"qorder", &qorder},
                                                                  {"qrerun", &qrerun},
                                                                  {"qrls", &qrls},
                                                                  {"qrun", &qrun},
                                                                  {"qselect", &qselect},
                                                                  {"qsig", &qsig},
                                                                  {"qstart", &qstart},
                                                                  {"qstop", &qstop},
                                                                  {"qterm", &qterm},
                                                                  {"tracejob", &tracejob}});
  for (const auto& [name, command] : commands) {
    if (name == program_invocation_short_name) return run(*command, argc, argv);
  }
  const auto refuse = [](const CommandLine&) -> int {
    sublet::fail(sublet::Fault::usage, "call it by a command's name, such as qdel");
  };
  return run({{},
              "usage: sublet-torque\n\nIs qdel, pbsnodes or another small command, by the name of "
              "the link that leads to it.\n",
              refuse},
             argc, argv);
}
