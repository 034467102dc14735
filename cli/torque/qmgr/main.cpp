#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "cli/torque/command.hpp"
#include "cli/torque/names.hpp"
#include "cli/torque/qmgr/grammar.hpp"
#include "cli/torque/qmgr/listing.hpp"
#include "cli/torque/qmgr/statements.hpp"
#include "cli/torque/text_file.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/wire/client.hpp"

namespace sublet::torque {
namespace {

constexpr std::string_view help = R"(usage: qmgr [-aenz] [-c COMMANDS]

Shows and changes the server, its queues and its nodes. Without -c, reads
commands from standard input.

  -a   stop at the first error        -n   only check the syntax
  -e   echo each command              -z   print no error messages

Commands, whose keywords can be shortened ("p s"):
  list server | queue [NAME] | node [NAME]
  print server | queue [NAME] | node [NAME]   the settings, as commands for qmgr
  create queue NAME | node NAME   [ATTRIBUTE = VALUE, ...]
  delete queue NAME | node NAME
  active queue NAME | node NAME   for the commands that name none
  set server | queue NAME | node NAME   ATTRIBUTE = VALUE, ...   (also += and -=)
  unset server | queue NAME | node NAME   ATTRIBUTE, ...
  help, quit
NAME may be a list with commas, or @default for all.
)";

// "resources_max" also stands for "resources_max.walltime".
void keep_named(pb::Objects& objects, const std::vector<pb::Manage::Change>& named) {
  const auto unwanted = [&](const pb::Attribute& attribute) {
    return std::ranges::none_of(named, [&](const auto& change) {
      return lower_case(attribute.name() + '.').starts_with(lower_case(change.attribute() + '.'));
    });
  };
  for (auto& object : *objects.mutable_objects()) {
    auto& all = *object.mutable_attributes();
    all.erase(std::remove_if(all.begin(), all.end(), unwanted), all.end());
  }
}

class Interpreter {
 public:
  explicit Interpreter(const CommandLine& line) : options_(line) {}

  bool stopped() const { return stopped_; }
  int status() const { return status_; }

  void feed(std::string_view line) {
    for (const Statement& statement : reader_.feed(line)) {
      if (stopped_) return;
      if (options_.has('e')) print(printable(statement.text) + '\n');
      place_ = options_.has('c') ? "" : fmt::format(" [line {}]", statement.line);
      try {
        execute(parse_instruction(statement.text, host_, active_));
      } catch (const Error& error) {
        if (error.fault() != Fault::usage) throw;
        report(fmt::format("qmgr: {}", error.what()));
      }
    }
  }

 private:
  void execute(const Instruction& instruction) {
    if (instruction.verb == Verb::quit) stopped_ = true;
    if (instruction.verb == Verb::help) print(help);
    if (instruction.verb == Verb::active) return activate(instruction);
    for (const std::string& name : instruction.names) {
      if (stopped_ || options_.has('n')) return;
      try {
        act_on(name, instruction);
      } catch (const Error& error) {
        if (error.fault() == Fault::other) throw;  // no server, or no standard output
        report(fmt::format("qmgr obj={} svr=default: {}", name, torque_sentence(error)));
      }
    }
  }

  void activate(const Instruction& instruction) {
    if (instruction.kind == pb::Manage::SERVER) return;
    if (!instruction.names.empty()) {
      active_[instruction.kind] = instruction.names;
    } else if (active_.contains(instruction.kind)) {
      print(fmt::format("Active: {}\n", printable(join(active_.at(instruction.kind), ","))));
    }
  }

  void act_on(const std::string& name, const Instruction& instruction) {
    const auto& [verb, kind, names, changes] = instruction;
    if (name.empty() && kind != pb::Manage::SERVER && (verb == Verb::set || verb == Verb::unset)) {
      const pb::Objects all = call(pb::Manage::LIST, kind, "");
      for (const auto& object : all.objects()) act_on(object.name(), instruction);
      return;
    }
    if (verb == Verb::create) call(pb::Manage::CREATE, kind, name, changes);
    if (verb == Verb::remove) call(pb::Manage::DELETE, kind, name);
    if (verb == Verb::set) call(pb::Manage::SET, kind, name, changes);
    if (verb == Verb::unset) call(pb::Manage::UNSET, kind, name, changes);
    if (verb != Verb::list && verb != Verb::print) return;

    pb::Request request = request_for(pb::Manage::LIST, kind, name);
    request.mutable_manage()->set_settings_only(verb == Verb::print && kind == pb::Manage::NODE);
    pb::Objects objects = client_.call(request).objects();
    // The server's settings name queues, and those name licences.
    if (verb == Verb::print && kind == pb::Manage::SERVER && changes.empty()) {
      print(take_licence_statements(objects));
      print(as_statements(pb::Manage::QUEUE, call(pb::Manage::LIST, pb::Manage::QUEUE, "")));
    }
    if (!changes.empty()) keep_named(objects, changes);
    print(verb == Verb::list ? listing(kind, objects) : as_statements(kind, objects));
  }

  pb::Objects call(pb::Manage::Verb verb, pb::Manage::Kind kind, const std::string& name,
                   const std::vector<pb::Manage::Change>& changes = {}) {
    const pb::Reply reply = client_.call(request_for(verb, kind, name, changes));
    for (const std::string& warning : reply.warnings()) complain(warning + place_);
    return reply.objects();
  }

  void report(const std::string& message) {
    if (!options_.has('z')) print_error(message + place_);
    status_ = 2;  // TORQUE's, whatever the fault
    stopped_ = options_.has('a');
  }

  const CommandLine& options_;
  const std::string host_ = os::host_name();
  wire::Client client_;
  StatementReader reader_;
  Active active_;
  std::string place_;
  bool stopped_ = false;
  int status_ = 0;
};

void feed_text(Interpreter& interpreter, std::string bytes) {
  Notes repairs;  // not worth a message: they change no statement's meaning
  const std::string text = to_unix_text(std::move(bytes), "the input", repairs);
  for (const std::string_view line : split(text, '\n')) interpreter.feed(line);
}

void feed_from_terminal(Interpreter& interpreter) {
  for (std::string line; !interpreter.stopped(); interpreter.feed(line)) {
    print("Qmgr: ");
    if (!std::getline(std::cin, line)) return print("\n");
  }
}

int manage(const CommandLine& line) {
  for (const std::string& server : line.operands) {
    if (server == "default" || is_this_host(server, os::host_name())) continue;
    fail(Fault::usage, "'{}' is not this server; give a command as qmgr -c 'list server'", server);
  }
  Interpreter interpreter(line);
  if (line.has('c')) {
    for (const Option& option : line.options) {
      if (option.letter == 'c') feed_text(interpreter, option.value);
    }
  } else if (::isatty(STDIN_FILENO) != 0) {
    feed_from_terminal(interpreter);
  } else {
    feed_text(interpreter, read_input(STDIN_FILENO, "the input"));
  }
  interpreter.feed("");  // ends a last line that asked to be continued
  return interpreter.status();
}

}  // namespace
}  // namespace sublet::torque

int main(int argc, char** argv) {
  using namespace sublet::torque;
  return run({{.letters = "ac:enz"}, help, manage}, argc, argv);
}
