// What the commands read: job scripts, qmgr's statements, and files of members, jobs and machines.
#include <algorithm>
#include <array>

#include "cli/simulate/log.hpp"
#include "cli/simulate/machines.hpp"
#include "cli/sublet/clusters/people.hpp"
#include "cli/sublet/moment.hpp"
#include "cli/torque/mom_hierarchy.hpp"
#include "cli/torque/qmgr/grammar.hpp"
#include "cli/torque/qmgr/nodes_file.hpp"
#include "cli/torque/qmgr/statements.hpp"
#include "cli/torque/qsub/directives.hpp"
#include "cli/torque/qsub/submission.hpp"
#include "cli/torque/qsub/variables.hpp"
#include "cli/torque/start_time.hpp"
#include "common/model/text.hpp"
#include "common/tls/raw_keys.hpp"
#include "tests/fuzz/area.hpp"

namespace sublet::fuzz {
namespace {

using namespace torque;

Submitter submitter() { return {"head", own_folder(), {{"HOME", own_folder()}, {"A", "1"}}}; }

void text_file(std::string_view bytes) {
  Notes notes;
  const std::string text = to_unix_text(std::string(bytes), "job.pbs", notes);
  require(text.find('\0') == std::string::npos, "text has no null");
  require(text == bytes || !notes.empty(), "each repair is told");
}

void script(std::string_view bytes) {
  Notes notes;
  std::string text = to_unix_text(std::string(bytes), "job.pbs", notes);
  move_interpreter_line_first(text, "job.pbs", notes);
  const auto settings = in_force(settings_of(read_directives(text, "job.pbs", "#PBS", notes)));
  const pb::Submit job = describe_job(settings, "job.pbs", submitter());
  for (const std::string& path : {job.options().output_path(), job.options().error_path()}) {
    require(path.empty() || path.starts_with('/') || path.starts_with("$HOME"),
            "output goes to an absolute path");
  }
  require(printable(job.options().name()) == job.options().name(), "a job's name is printable");
}

void variables(std::string_view list) {
  for (const auto& [name, value] : listed_variables(list, submitter()))
    require(!name.empty() && name.find('=') == std::string::npos, "a variable has a name");
}

void start_time(std::string_view text) {
  constexpr std::time_t now = 1'700'000'000;
  const std::time_t time = parse_start_time(text, now);
  require(time >= now || text.substr(0, text.find('.')).size() > 6, "with no month it is to come");
}

void moment(std::string_view text) {
  const std::time_t now = std::time(nullptr);
  require(cli::parse_moment("--from", text) >= now || !text.starts_with('+'),
          "'+' counts from now");
}

// As `print` writes it, and `sublet import` reads it.
void require_printable(const std::string& value) {
  const std::string line = "set server comment = " + quoted_value(value);
  require_readable(line, [&] {
    const auto statements = StatementReader().feed(line);
    return statements.size() == 1 &&
           parse_instruction(statements[0].text, "head").changes.at(0).value() == value;
  });
}

void qmgr(std::string_view text) {
  StatementReader reader;
  Active active;
  for (const std::string_view line : split(text, '\n')) {
    for (const Statement& statement : reader.feed(line)) {
      const Instruction instruction = parse_instruction(statement.text, "head", active);
      if (instruction.verb == Verb::active) active[instruction.kind] = instruction.names;
      for (const pb::Manage::Change& change : instruction.changes)
        require_printable(change.value());
    }
  }
}

void nodes_line(std::string_view line) {
  const auto fields = words(line);
  if (fields.empty()) return;
  for (const std::string& statement : statements_for_nodes(fields)) {
    require(parse_instruction(statement, "head").kind == pb::Manage::NODE,
            "a nodes file changes only nodes");
  }
}

void hierarchy(std::string_view text) {
  Notes notes;
  const pb::RelayCommand command = parse_mom_hierarchy(text, "mom_hierarchy", notes);
  for (const pb::RelayCommand::Branch& branch : command.branches())
    require(std::ranges::count(branch.relays(), branch.hosts(0)) == 0, "no host is its own relay");
}

void members(std::string_view text) {
  for (const pb::Member& member : cli::parse_members(text, "members.csv")) {
    require(words(member.name()).size() == 1, "a member's name is one word");
    for (const std::string& key : member.ssh_keys())
      require(words(key).size() == 2, "a key has no options");
  }
}

void ssh_key(std::string_view line) {
  const std::string key = tls::checked_ssh_key(line);
  require(printable(key) == key, "a key is one line of text");
  require_readable(key, [&] { return tls::checked_ssh_key(key) == key; });
}

void workload(std::string_view text) {
  Seconds before{};
  for (const replay::LoggedJob& logged : replay::parse_log(text, "log.swf").jobs) {
    require(logged.job.submitted >= std::exchange(before, logged.job.submitted),
            "jobs come in the order of their times");
    require(logged.cpus() > 0 && logged.run_time() > Seconds::zero(), "a job does some work");
  }
}

void machines(std::string_view text) {
  // A million hosts are allowed, and would only make the search slow.
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = words(line);
    if (fields.size() > 2 && parse_unsigned(fields[2]) > 1000U) return;
  }
  const replay::Site site = replay::parse_machines(text, "site.machines");
  for (const simulation::Machine& host : site.hosts)
    require(is_plain_name(host.name) && host.cpus > 0, "a host has a name and a CPU");
}

constexpr auto parsers = std::to_array<Parser>({
    {"text", text_file},
    {"script", script},
    {"variables", variables},
    {"start", start_time},
    {"moment", moment},
    {"qmgr", qmgr},
    {"nodes", nodes_line},
    {"hierarchy", hierarchy},
    {"members", members},
    {"key", ssh_key},
    {"swf", workload},
    {"machines", machines},
});

}  // namespace

Area commands_area() { return {"commands", parsers}; }

}  // namespace sublet::fuzz
