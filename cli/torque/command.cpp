#include "cli/torque/command.hpp"

#include <unistd.h>

#include "common/model/text.hpp"
#include "common/model/version.hpp"
#include "common/os/descriptor.hpp"

namespace sublet::torque {
namespace {

// TORQUE's messages differ in this, doubled blanks included.
std::string_view before_detail(Fault fault) {
  switch (fault) {
    case Fault::bad_value:
      return " for ";
    case Fault::unknown_job:
      return " ";
    case Fault::job_is_running:
    case Fault::unknown_resource:
      return "  ";
    case Fault::unauthorized:
    case Fault::unknown_node:
      return "  MSG=";
    default:
      return " MSG=";
  }
}

}  // namespace

int run(const Command& command, int argc, char** argv) {
  try {
    const CommandLine line = parse_command_line({argv + 1, argv + argc}, command.syntax);
    if (line.help) {
      print(command.help);
      return 0;
    }
    if (line.version) {
      os::write_all(STDERR_FILENO, fmt::format("Version: {}\nCommit: \n", version()));
      return 0;
    }
    return command.body(line);
  } catch (const Error& error) {
    complain(error.what());
    return exit_code(error.fault());
  } catch (const std::exception& error) {
    complain(error.what());
    return exit_code(Fault::other);
  }
}

void print(std::string_view text) {
  if (!os::write_all(STDOUT_FILENO, text)) os::fail_errno("cannot write to standard output");
}

void print_error(std::string_view line) { os::write_all(STDERR_FILENO, printable(line) + '\n'); }

void complain(std::string_view sentence) {
  print_error(fmt::format("{}: {}", program_invocation_short_name, sentence));
}

std::string torque_sentence(const Error& error) {
  const std::string_view text = torque_text(error.fault());
  const std::string_view detail = error.what();
  if (text.empty() || detail.empty()) return std::string(text.empty() ? detail : text);
  return fmt::format("{}{}{}", text, before_detail(error.fault()), detail);
}

}  // namespace sublet::torque
