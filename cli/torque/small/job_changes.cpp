// The commands that act on each job named, and carry on after one that fails.
#include <algorithm>

#include "cli/torque/calls.hpp"
#include "cli/torque/names.hpp"
#include "cli/torque/qsub/submission.hpp"
#include "cli/torque/small/commands.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"

namespace sublet::torque {
namespace {

using Change = pb::ChangeJob;

Change change_of(Change::Verb verb, const CommandLine& line, const std::string& argument = "") {
  Change change;
  change.set_verb(verb);
  change.set_argument(argument);
  if (line.value('t') == "") fail(Fault::usage, "illegal -t value: it is empty");
  if (verb != Change::ALTER) change.set_tasks(line.value('t').value_or(""));
  return change;
}

std::string describe(const Error& error, const Change& change) {
  if (error.fault() == Fault::unknown_job && change.verb() == Change::DELETE)
    return "nonexistent job id: " + change.job();
  const bool names_job = error.fault() == Fault::unknown_job || error.fault() == Fault::other;
  return torque_sentence(error) + (names_job ? "" : " " + change.job());
}

// Returns the exit code of the first failure.
int change_jobs(std::span<const std::string> jobs, std::span<const Change> changes,
                std::chrono::seconds patience = {}) {
  if (jobs.empty()) fail(Fault::usage, "name at least one job; --help shows the usage");
  const bool takes_all = changes[0].verb() == Change::DELETE || changes[0].verb() == Change::FORGET;
  wire::Client client;
  pb::Request request;
  int status = 0;
  for (const std::string& job : jobs) {
    const bool is_all = takes_all && lower_case(job) == "all";
    try {
      if (!is_all) require_job_id(job);
      for (const Change& change : changes) {
        (*request.mutable_change_job() = change).set_job(is_all ? "all" : job);
        const pb::Reply reply = call_patiently(client, request, patience);
        for (const std::string& warning : reply.warnings()) complain(warning);
      }
    } catch (const wire::Unreachable&) {
      throw;
    } catch (const Error& error) {
      complain(describe(error, request.change_job()));
      if (status == 0) status = exit_code(error.fault());
    }
  }
  return status;
}

int change_jobs(const CommandLine& line, const Change& change) {
  return change_jobs(line.operands, {&change, 1});
}

Change holding(Change::Verb verb, const CommandLine& line, const std::string& holds) {
  if (holds.empty() || holds.find_first_not_of("uos") != std::string::npos)
    fail(Fault::usage, "illegal -h value: '{}' must be made of the letters u, o and s", holds);
  Change change = change_of(verb, line);
  change.set_holds(holds);
  return change;
}

int delete_jobs(const CommandLine& line) {
  if (line.has('c')) {
    if (line.options.size() > 1) fail(Fault::usage, "-c goes with no other option");
    return change_jobs(line.operands.empty() ? std::vector<std::string>{"all"} : line.operands,
                       std::array{change_of(Change::FORGET, line)});
  }
  Change change = change_of(Change::DELETE, line, line.value('m').value_or(""));
  change.set_force(line.has('p'));
  if (const auto delay = line.value('W')) {
    const auto seconds = parse_unsigned(*delay);
    if (!seconds || *seconds > UINT32_MAX)
      fail(Fault::usage, "illegal -W value: '{}' is not a number of seconds", *delay);
    change.set_kill_delay_s(static_cast<std::uint32_t>(*seconds));
  }
  return change_jobs(line.operands, {&change, 1}, parse_patience(line.value('b').value_or("0")));
}

int hold_jobs(const CommandLine& line) {
  return change_jobs(line, holding(Change::HOLD, line, line.value('h').value_or("u")));
}

int release_jobs(const CommandLine& line) {
  return change_jobs(line, holding(Change::RELEASE, line, line.value('h').value_or("u")));
}

int alter_jobs(const CommandLine& line) {
  if (line.options.empty()) fail(Fault::usage, "say what to change; --help lists the options");
  std::vector<Option> options = line.options;
  std::erase_if(options, [](const Option& option) { return option.letter == 'h'; });
  const std::vector<Setting> settings = in_force(settings_of(options));

  std::vector<Change> changes;
  if (!settings.empty()) {
    Change& change = changes.emplace_back(change_of(Change::ALTER, line));
    *change.mutable_options() = describe_job(settings, "", Submitter::of_this_process()).options();
    for (const std::string& attribute : attributes_set_by(settings))
      change.add_attributes(attribute);
  }
  if (const auto holds = line.value('h'))
    changes.push_back(
        holding(holds == "n" ? Change::RELEASE : Change::HOLD, {}, holds == "n" ? "u" : *holds));
  if (changes.empty()) fail(Fault::usage, "that changes nothing");
  return change_jobs(line.operands, changes);
}

int move_jobs(const CommandLine& line) {
  if (line.operands.size() < 2)
    fail(Fault::usage, "name a queue, and then jobs; --help shows the usage");
  return change_jobs(
      std::span(line.operands).subspan(1),
      std::array{change_of(Change::MOVE, line, without_server(line.operands[0], os::host_name()))});
}

int signal_jobs(const CommandLine& line) {
  return change_jobs(line, change_of(Change::SIGNAL, line, line.value('s').value_or("TERM")));
}

// TORQUE's qrun has one code for every failure.
int run_jobs(const CommandLine& line) {
  return change_jobs(line, change_of(Change::RUN, line, line.value('H').value_or(""))) == 0 ? 0 : 2;
}

int rerun_jobs(const CommandLine& line) {
  Change change = change_of(Change::RERUN, line);
  change.set_force(line.has('f'));
  return change_jobs(line, change);
}

int swap_jobs(const CommandLine& line) {
  if (line.operands.size() != 2) fail(Fault::usage, "name two jobs");
  require_job_id(line.operands[1]);
  return change_jobs(std::span(line.operands).first(1),
                     std::array{change_of(Change::SWAP, line, line.operands[1])});
}

}  // namespace

constexpr Command qdel{{"ab:cm:pt:W:"},
                       R"(usage: qdel [OPTION]... JOB... | all

Deletes jobs. A running job is sent SIGTERM, and SIGKILL after its kill delay;
qdel does not wait for that. "all" is every job that you may delete.

  -t INDICES   only these tasks of an array, such as 3,10-20
  -W SECONDS   the kill delay, at most 300
  -m TEXT      a reason, for the job's comment and its mail
  -p           for operators: end the job without waiting for its hosts
  -c           for operators: show finished jobs no longer (default: all of them)
  -b SECONDS   wait that long for a server that is away
  -a           do not wait, which is also the default
)",
                       delete_jobs};

constexpr Command qhold{{"h:t:"},
                        R"(usage: qhold [-h HOLDS] [-t INDICES] JOB...

Keeps jobs from starting until qrls releases them.

  -h HOLDS     any of u (user, the default), o (operator) and s (system); o and s need privilege
  -t INDICES   only these tasks of an array, such as 3,10-20
)",
                        hold_jobs};

constexpr Command qrls{{"h:t:"},
                       R"(usage: qrls [-h HOLDS] [-t INDICES] JOB...

Releases holds. A job can start once it has none left.

  -h HOLDS     any of u (user, the default), o (operator) and s (system); o and s need privilege.
               Releasing s also drops the job's dependencies
  -t INDICES   only these tasks of an array, such as 3,10-20
)",
                       release_jobs};

constexpr Command qalter{{"a:A:c:e:F:h:j:k:l:m:M:N:o:p:r:S:t:u:W:", "bnqvx"},
                         R"(usage: qalter OPTION... JOB...

Changes jobs. The options are qsub's. Of a job that runs, only -N, -A, -m, -M, -p,
-h and the walltime can change, and only an operator can raise the walltime.

  -l NAME=VALUE,...   resources; the others stay as they are
  -N NAME             the name
  -p NUMBER           the priority
  -a TIME             the earliest start
  -h HOLDS            add the holds u, o or s; n releases u
  -t %LIMIT           how many of an array's tasks may run at once
  -W depend=LIST      replace the dependencies; an empty list drops them
  -W NAME=VALUE       stagein, stageout, umask or x
  -o PATH             where output goes; likewise -e, -j and -k
  -r y|n              whether it may be run again
  -m WHEN             when to send mail; -M names to whom
  -A ACCOUNT          the account's name
  -S SHELL            the shell; -F has the script's arguments
)",
                         alter_jobs};

constexpr Command qmove{{},
                        R"(usage: qmove QUEUE JOB...

Moves waiting jobs to another queue. Its lists and limits apply, unless you are an
operator, and its defaults fill what a job has not yet got.
)",
                        move_jobs};

constexpr Command qsig{{"as:"},
                       R"(usage: qsig [-s SIGNAL] JOB...

Sends a signal to all processes on a running job's first node.

  -s SIGNAL   a name or a number (default: TERM). Operators can also give suspend
              and resume, for all of its nodes; the job keeps its CPUs meanwhile
  -a          do not wait, which is also the default
)",
                       signal_jobs};

constexpr Command qrun{{"aH:"},
                       R"(usage: qrun [-H NODE] JOB...

For operators: starts jobs now, whatever their turn, holds, dependencies, limits
and others' reservations. There must be room for them.

  -H NODE   the slot or host for the job's first node
  -a        do not wait, which is also the default
)",
                       run_jobs};

constexpr Command qrerun{{"f"},
                         R"(usage: qrerun [-f] JOB...

For operators: ends running jobs, and queues them again under the same ids.

  -f   also one that was submitted with -r n
)",
                         rerun_jobs};

constexpr Command qorder{{},
                         R"(usage: qorder JOB JOB

Exchanges the places in line, and the ages, of two waiting jobs of one queue.
)",
                         swap_jobs};

}  // namespace sublet::torque
