#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <thread>

#include "cli/explanation/text.hpp"
#include "cli/torque/command.hpp"
#include "cli/torque/qsub/directives.hpp"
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

  -A ACCOUNT, -m WHEN, -M ADDRESSES, -W x=TEXT
                      stored and shown by qstat -f; no mail is sent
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

// Rides out a restart of the server. The request's id makes a repeat safe.
pb::Reply deliver(const pb::Request& request) {
  using namespace std::chrono_literals;
  constexpr auto patience = 10s;
  const os::ClusterDir dir = os::ClusterDir::find();
  const bool has_server = ::access(dir.server_socket().c_str(), W_OK) == 0 || dir.has_joined();
  wire::Client client(dir);
  std::optional<std::chrono::milliseconds> deadline;
  for (;; std::this_thread::sleep_for(50ms)) {
    try {
      return client.call(request);
    } catch (const wire::Unreachable&) {
      if (!has_server || (deadline && os::uptime() >= *deadline)) throw;
      if (deadline) continue;
      complain(fmt::format("the server does not answer; trying for up to {} s", patience.count()));
      deadline = os::uptime() + patience;
    }
  }
}

// Only the server knows whether `-l name=3` is a licence or a slip, and only we know its place.
pb::Reply deliver_or_explain(const pb::Request& request, std::span<const Setting> settings) {
  try {
    return deliver(request);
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
  // Before the script is read, so that `qsub -I` does not wait for one.
  const std::vector<Setting> given = settings_of(line.options);
  const Submitter submitter = Submitter::of_this_process();

  Notes notes;
  const auto founds_cluster = [](const Setting& setting) {
    return setting.letter == 'l' && lower_case(setting.name) == "cluster" &&
           lower_case(setting.value) == "create";
  };
  Script script = line.operands.empty() && std::ranges::any_of(given, founds_cluster)
                      ? Script{"STDIN"}
                      : load_script(line.operands, notes);
  std::vector<Setting> settings = settings_of(
      read_directives(script.text, script.name, directive_prefix(line, submitter), notes));
  settings.insert(settings.end(), given.begin(), given.end());
  settings = in_force(std::move(settings));
  move_interpreter_line_first(script.text, script.name, notes);

  pb::Request request;
  pb::Submit& job = line.dry_run ? *request.mutable_dry_run() : *request.mutable_submit();
  job = describe_job(settings, script.name, submitter);
  job.set_request_id(os::random_number());
  job.set_script(std::move(script.text));
  job.mutable_options()->set_submit_args(join(line.words, " "));

  const pb::Reply reply = deliver_or_explain(request, settings);
  for (const std::string& note : notes) complain(note);
  for (const std::string& warning : reply.warnings()) complain(warning);
  if (line.dry_run) {
    if (!os::write_all(STDOUT_FILENO, cli::as_text(reply.explanation())))
      os::fail_errno("cannot write to standard output");
    return reply.explanation().can_run() ? 0 : exit_code(Fault::exceeds_limits);
  }
  if (std::ranges::count(settings, 'z', &Setting::letter) > 0) return 0;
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
