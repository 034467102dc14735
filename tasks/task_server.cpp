// sublet-tasks, which the agent and the other two programs start.
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/model/text.hpp"
#include "common/os/process.hpp"
#include "tasks/programs.hpp"
#include "tasks/server.hpp"

namespace sublet::tasks {
namespace {

constexpr std::string_view help = R"(usage: sublet-tasks serve|first|private|spawn SOCKET
       sublet-tasks terminal|pipes SHELL ARGUMENT...

The task server behind pbsdsh, sublet-rsh and TM, and the terminal of an interactive job.
Sublet starts it inside a job; you need not.
)";

// A signal that is meant for all of a job's programs must not take its nodes away.
void ignore_users_signals() {
  for (const int number : {SIGALRM, SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGUSR1, SIGUSR2, SIGXFSZ}) {
    std::signal(number, SIG_IGN);
  }
}

// On the other nodes the agent sees the server die. Here it sees only the script, so a process
// stays behind to end the script's group in that case.
void serve_in_background(os::Fd listening) {
  const pid_t script = ::getpgrp();
  if (os::fork_into({}) != 0) return;
  ::setsid();
  ignore_users_signals();
  for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(STDIN_FILENO, stream);
  const pid_t server = ::fork();
  if (server == 0) {
    Server().serve(std::move(listening));
    ::_exit(0);
  }
  listening = {};
  int status = 0;
  if (server < 0 || ::waitpid(server, &status, 0) < 0 || (status != 0 && status != SIGTERM)) {
    ::kill(-script, SIGKILL);
  }
  ::_exit(0);
}

// The tree begins at the second node and ends at this one, which proves that there is a way back.
void gather_nodes() {
  const Job job;
  pb::TaskOrder order;
  *order.mutable_join() = job.roster();
  for (unsigned node = 1; node <= job.node_count(); ++node) {
    order.add_slots(job.first_slot(node % job.node_count()));
  }

  wire::EventLoop loop;
  std::string failure;
  const auto give_up = [&](unsigned slot, const std::string& why) {
    const unsigned node = job.node_of(slot);
    if (failure.empty())
      failure = fmt::format("node {} did not join the job: {}", job.node(node).name(), why);
    loop.stop();
  };
  std::size_t missing = job.node_count();
  const Link link(loop, job, std::move(order), [&](const pb::FromTaskServer& report) {
    if (!report.ended().failure().empty()) give_up(report.ended().slot(), report.ended().failure());
    if (--missing == 0) loop.stop();
  });
  // Each link has its own deadline for a node to answer. This is for one that then falls silent.
  Deadline deadline(loop);
  deadline.start(3 * job.patience_seconds(), [&] {
    const auto other = link.unfinished().upper_bound(0);
    give_up(other == link.unfinished().end() ? 0 : *other, "it stopped answering");
  });
  loop.run();
  if (!failure.empty()) fail("{}", failure);
}

}  // namespace

int task_server(const Words& words) {
  if (!words.empty() && answers(words[0], help)) return 0;
  if (words.size() > 2 && (words[0] == "terminal" || words[0] == "pipes")) {
    ignore_users_signals();
    return keep_terminal(words[0] == "terminal", {words.begin() + 1, words.end()});
  }
  const auto number = words.size() == 2 ? parse_unsigned(words[1]) : std::nullopt;
  if (!number) fail(Fault::usage, "Sublet starts this program itself; use pbsdsh or sublet-rsh");
  os::Fd socket(static_cast<int>(*number));
  if (words[0] == "first") {
    serve_in_background(std::move(socket));
    try {
      gather_nodes();
    } catch (const Error& error) {
      // The agent makes this the job's start failure, word for word.
      write_stream(STDERR_FILENO, error.what());
      return 1;
    }
    return 0;
  }
  ignore_users_signals();
  if (words[0] == "spawn") return stand_by_task(std::move(socket));
  if (words[0] == "serve") {
    Server().serve(std::move(socket));
  } else if (words[0] == "private") {
    Server().serve_one(std::move(socket));
  } else {
    fail(Fault::usage, "there is no mode '{}'", words[0]);
  }
  return 0;
}

}  // namespace sublet::tasks
