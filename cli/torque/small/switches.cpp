// The commands that switch queues, and the server, on and off.
#include "cli/torque/calls.hpp"
#include "cli/torque/names.hpp"
#include "cli/torque/small/commands.hpp"
#include "common/os/machine.hpp"

namespace sublet::torque {
namespace {

// "@server" stands for all queues.
int switch_queues(const CommandLine& line, const Assignment& assignment) {
  if (line.operands.empty()) fail(Fault::usage, "name at least one queue; --help shows the usage");
  wire::Client client;
  int status = 0;
  for (const std::string& operand : line.operands) {
    try {
      const pb::Objects queues =
          list_objects(client, pb::Manage::QUEUE, without_server(operand, os::host_name()));
      for (const auto& queue : queues.objects())
        set_attributes(client, pb::Manage::QUEUE, queue.name(), {&assignment, 1});
    } catch (const wire::Unreachable&) {
      throw;
    } catch (const Error& error) {
      complain(torque_sentence(error));
      if (status == 0) status = exit_code(error.fault());
    }
  }
  return status;
}

int stop_server(const CommandLine& line) {
  if (line.value('t').value_or("quick") != "quick")
    fail(Fault::usage,
         "illegal -t value: Sublet stops quick, and leaves jobs running; `sublet down` on a host "
         "requeues them");
  for (const std::string& server : line.operands) without_server("@" + server, os::host_name());
  pb::Request request;
  request.mutable_shut_down();
  try {
    wire::Client().call(request);
  } catch (const Error& error) {
    fail(error.fault(), "{}", torque_sentence(error));
  }
  return 0;
}

}  // namespace

constexpr Command qstart{
    {},
    R"(usage: qstart QUEUE... | @SERVER

For operators: lets the queues' jobs start.
)",
    [](const CommandLine& line) { return switch_queues(line, {"started", "True"}); }};

constexpr Command qstop{
    {},
    R"(usage: qstop QUEUE... | @SERVER

For operators: starts no more of the queues' jobs. Those that run carry on.
)",
    [](const CommandLine& line) { return switch_queues(line, {"started", "False"}); }};

constexpr Command qenable{
    {},
    R"(usage: qenable QUEUE... | @SERVER

For operators: lets the queues take jobs.
)",
    [](const CommandLine& line) { return switch_queues(line, {"enabled", "True"}); }};

constexpr Command qdisable{
    {},
    R"(usage: qdisable QUEUE... | @SERVER

For operators: makes the queues refuse new jobs. Those that they have stay.
)",
    [](const CommandLine& line) { return switch_queues(line, {"enabled", "False"}); }};

constexpr Command qterm{{"t:"},
                        R"(usage: qterm [-t quick] [SERVER]

For operators: stops the server. Jobs carry on, and `sublet up` starts it again.

  -t quick   the only way, and the default
)",
                        stop_server};

}  // namespace sublet::torque
