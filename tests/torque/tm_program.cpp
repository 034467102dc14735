// Uses the task interface as an MPI launcher would, and says what happens.
#include <tm.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <iostream>
#include <stdexcept>
#include <string>

namespace {

void check(const std::string& call, int result) {
  if (result != TM_SUCCESS) throw std::runtime_error(call + " says " + std::to_string(result));
}

void await(tm_event_t wanted) {
  for (tm_event_t event = TM_NULL_EVENT; event != wanted;) {
    int error = 0;
    check("tm_poll", tm_poll(TM_NULL_EVENT, &event, 1, &error));
    check("the event", error);
  }
}

tm_task_id spawn(tm_node_id node, std::string command) {
  std::string shell = "sh";
  std::string option = "-c";
  std::string variable = "WORD=hello";
  std::array arguments{shell.data(), option.data(), command.data()};
  std::array<char*, 2> environment{variable.data()};
  tm_task_id task = TM_NULL_TASK;
  tm_event_t event = TM_NULL_EVENT;
  check("tm_spawn",
        tm_spawn(arguments.size(), arguments.data(), environment.data(), node, &task, &event));
  await(event);
  return task;
}

void report_end(tm_task_id task) {
  int status = 0;
  tm_event_t event = TM_NULL_EVENT;
  check("tm_obit", tm_obit(task, &status, &event));
  await(event);
  std::cout << "status " << status << '\n' << std::flush;
}

}  // namespace

int main() try {
  tm_roots roots{};
  check("tm_init", tm_init(nullptr, &roots));
  std::cout << roots.tm_nnodes << " nodes\n" << std::flush;
  for (int node = 0; node < roots.tm_nnodes; ++node)
    report_end(spawn(
        node, "echo slot $PBS_VNODENUM of $(hostname) says $WORD; exit $((10 + PBS_VNODENUM))"));

  const tm_task_id task =
      spawn(roots.tm_nnodes - 1,
            "trap 'exit 42' USR1; touch trapping; while :; do sleep 0.02; done 2>/dev/null");
  while (::access("trapping", F_OK) != 0) ::usleep(1000);
  tm_event_t event = TM_NULL_EVENT;
  check("tm_kill", tm_kill(task, SIGUSR1, &event));
  report_end(task);

  spawn(roots.tm_nnodes - 1, "until [ -e finalized ]; do sleep 0.02; done; touch outlived");
  check("tm_finalize", tm_finalize());
} catch (const std::exception& error) {
  std::cout << error.what() << '\n';
  return 1;
}
