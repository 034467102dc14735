#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "cli/explanation/text.hpp"
#include "cli/torque/calls.hpp"
#include "cli/torque/command.hpp"
#include "cli/torque/qsub/directives.hpp"
#include "cli/torque/qsub/interactive.hpp"
#include "cli/torque/qsub/paths.hpp"
#include "cli/torque/qsub/place.hpp"
#include "cli/torque/qsub/submission.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/wire/client.hpp"

namespace sublet::torque {
namespace {

constexpr std::string_view help = R"(usage: qsub [OPTION]... [SCRIPT]

Submits the script, or standard input, as a job and prints the job's id. Options
may also stand in "#PBS" lines before the script's first command.

  -N NAME             the job's name (default: the script's)
  -q QUEUE            the queue (default: the server's)
  -l NAME=VALUE,...   resources: -l nodes=1:ppn=4,mem=2gb,walltime=01:30:00
  -l cluster=NAME     run in that virtual cluster; cluster=create makes one, named by -N
  -n                  share the node with no other job
  -p NUMBER           priority, from -1024 to 1023
  -h                  submit held; qrls releases the job
  -r y|n              whether the job may be run again from its start (default: y)
  -W on_preempt=end   with -r n: may run where an owner's reclaim would end it
  -W on_preempt=never runs only on nodes that nobody can reclaim
  -W site=home|span   never moves to another site; may have nodes at several
  -W job_radix=N      how many nodes each node starts, in a job with many
  -K SECONDS          the time between SIGTERM and SIGKILL

  -o PATH, -e PATH    where output and errors go (default: NAME.oID, NAME.eID)
  -j oe|eo|n          put both streams in the output file (oe) or the error file
  -k o|e|oe|n         put these streams in the home directory
  -W umask=MASK       the umask of these files, such as 022

  -d DIRECTORY        where the job starts (default: the home directory)
  -w DIRECTORY        the value of PBS_O_WORKDIR (default: this directory)
  -v NAME[=VALUE],... variables for the job; -V passes all of yours
  -F "ARGUMENTS"      the script's arguments
  -S SHELL            the shell that starts the script (default: your login shell)

  -t INDICES[%LIMIT]  an array, such as 1-100%5 or 0-20:2,25; -J is the same
  -W depend=TYPE:JOB  wait for other jobs: after, afterok, afternotok, afterany and more
  -a TIME             start no earlier than [[[[CC]YY]MM]DD]hhmm[.SS]
  -I                  an interactive shell, of which the script gives only the directives
  -x                  with -I: run the operands as a command instead, terminal or not
  -W stagein=FILES    copy LOCAL@HOST:REMOTE,... in before the job; stageout after it
  -m WHEN             mail if it is aborted (a, the default), begins (b), ends (e) or
                      fails (f); or never (n)
  -M ADDRESS,...      to whom (default: you)
  -W group_list=NAME  run with another of your groups as the first
  -P USER[:GROUP]     for root and gateways: submit it as that user's
  -A ACCOUNT          a label for the accounting log, or a cloud's tenant
  -b SECONDS          how long to wait for a server that is away (default: 10)
  -C PREFIX           the prefix of directives (default: $PBS_DPREFIX, or #PBS)
  -z                  do not print the id
  --dry-run           submit nothing; say when the job would start, and why
)";

struct Script {
  std::string name;
  std::string text;
};

Script load_script(std::span<const std::string> operands, Notes& notes) {
  if (operands.size() > 1) {
    fail(Fault::usage, "give one script, and its arguments with -F: qsub -F \"{}\" {}",
         join(operands.subspan(1), " "), operands[0]);
  }
  Script script{"STDIN"};
  os::Fd file;
  if (!operands.empty() && operands[0] != "-") {
    script.name = operands[0];
    file = os::Fd(::open(script.name.c_str(), O_RDONLY | O_CLOEXEC));
    if (!file) fail("script file '{}' cannot be loaded - {}", script.name, std::strerror(errno));
  } else if (::isatty(STDIN_FILENO) != 0) {
    complain("reading the script from the terminal; end it with Ctrl-D");
  }
  script.text =
      to_unix_text(read_input(file ? file.get() : STDIN_FILENO, script.name), script.name, notes);
  if (trim(script.text).empty()) fail("the script {} is empty", script.name);
  return script;
}

std::string directive_prefix(const CommandLine& line, const Submitter& submitter) {
  if (const auto given = line.value('C')) return *given;
  return submitter.environment.contains("PBS_DPREFIX") ? submitter.variable("PBS_DPREFIX") : "#PBS";
}

const Setting* find(std::span<const Setting> settings, char letter) {
  const auto found = std::ranges::find(settings, letter, &Setting::letter);
  return found == settings.end() ? nullptr : &*found;
}

bool needs_no_script(const Setting& setting) {
  const std::string whole = lower_case(fmt::format("{}={}", setting.name, setting.value));
  return setting.letter == 'I' || whole == "interactive=true" || whole == "cluster=create";
}

// With -x the operands are a command, of which only a script that it names has directives.
Script script_for(const CommandLine& line, std::span<const Setting> given, Notes& notes) {
  if (line.operands.empty() && std::ranges::any_of(given, needs_no_script)) return {"STDIN"};
  if (!line.has('x')) return load_script(line.operands, notes);
  std::array<char, 2> start{};
  const os::Fd file(::open(join(line.operands, " ").c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  const bool is_script =
      file && ::read(file.get(), start.data(), start.size()) == 2 && start == std::array{'#', '!'};
  return is_script ? load_script(line.operands, notes) : Script{"STDIN"};
}

// Returns what the job is to run: nothing for a shell.
std::string make_interactive(pb::JobOptions& options, const CommandLine& line, bool has_command,
                             const Submitter& submitter) {
  const bool has_terminal = ::isatty(STDIN_FILENO) != 0 && ::isatty(STDOUT_FILENO) != 0;
  if (!has_terminal && !has_command && !line.dry_run)
    fail(
        "standard input and output must be a terminal for interactive job submission; -I -x "
        "COMMAND needs none");
  options.set_interaction(has_terminal ? pb::TERMINAL : pb::PIPES);
  if (!has_command) return "";
  if (line.operands.empty()) fail(Fault::usage, "-x needs a command");
  const std::string command = join(line.operands, " ");
  std::error_code none;
  return std::filesystem::is_regular_file(command, none)
             ? shell_quote(absolute_path(command, submitter))
             : command;
}

// Only the server knows whether `-l name=3` is a licence or a slip, and only we know its place.
pb::Reply deliver_or_explain(const pb::Request& request, std::span<const Setting> settings) {
  const Setting* patience = find(settings, 'b');
  const std::chrono::seconds longest_wait =
      parse_patience(patience == nullptr ? "10" : patience->value);
  try {
    // The request's id makes a repeat safe.
    wire::Client client;
    return call_patiently(client, request, longest_wait);
  } catch (const Error& error) {
    const std::string sentence = std::string(error.what()) + ';';
    const auto culprit = std::ranges::find_if(settings, [&](const Setting& setting) {
      return error.fault() == Fault::unknown_resource && setting.letter == 'l' &&
             sentence.starts_with(fmt::format("Resource_List.{};", lower_case(setting.name)));
    });
    refuse_at(culprit == settings.end() ? "" : culprit->place, error);
  }
}

int submit(const CommandLine& line) {
  const std::vector<Setting> given = settings_of(line.options);
  const Submitter submitter = Submitter::of_this_process();

  Notes notes;
  Script script = script_for(line, given, notes);
  const std::vector<Setting> settings =
      settings_for(script.text, script.name, directive_prefix(line, submitter), given, notes);

  pb::Request request;
  pb::Submit& job = line.dry_run ? *request.mutable_dry_run() : *request.mutable_submit();
  job = describe_job(settings, script.name, submitter);
  job.set_request_id(os::random_number());
  const bool is_interactive = job.options().interaction() != pb::BATCH;
  const bool has_command = find(settings, 'x') != nullptr;
  if (has_command && !is_interactive) fail(Fault::usage, "-x goes with -I");
  if (find(settings, 'i') != nullptr)
    notes.emplace_back("-i has no effect: an array's tasks cost nothing until they run");
  job.set_script(is_interactive
                     ? make_interactive(*job.mutable_options(), line, has_command, submitter)
                     : std::move(script.text));
  if (is_interactive && !line.dry_run) defer_signals();
  job.mutable_options()->set_submit_args(join(line.words, " "));

  const pb::Reply reply = deliver_or_explain(request, settings);
  for (const std::string& note : notes) complain(note);
  for (const std::string& warning : reply.warnings()) complain(warning);
  if (line.dry_run) {
    if (!os::write_all(STDOUT_FILENO, cli::as_text(reply.explanation())))
      os::fail_errno("cannot write to standard output");
    return reply.explanation().can_run() ? 0 : exit_code(Fault::exceeds_limits);
  }
  if (is_interactive) return stay_with(reply.job_id(), job.options().interaction() == pb::TERMINAL);
  if (find(settings, 'z') != nullptr) return 0;
  if (!os::write_all(STDOUT_FILENO, reply.job_id() + '\n')) {
    os::fail_errno("submitted {}, but cannot write to standard output", reply.job_id());
  }
  return 0;
}

}  // namespace
}  // namespace sublet::torque

int main(int argc, char** argv) {
  using namespace sublet::torque;
  return run({{qsub_syntax.letters, qsub_syntax.unsupported, true}, help, submit}, argc, argv);
}
