// Stands by a task that libtorque's tm_spawn has asked for, so that the task outlives its caller.
//
// The order comes on standard input. On the socket, each byte that comes is a signal for the task.
// The one byte that goes back is its status, and there is none if its node could not be reached.
#include <unistd.h>

#include "common/wire/event_loop.hpp"
#include "tasks/link.hpp"
#include "tasks/programs.hpp"

namespace sublet::tasks {

int stand_by_task(os::Fd caller) {
  pb::TaskOrder order;
  if (!order.ParseFromString(os::read_all(STDIN_FILENO)) || order.slots_size() != 1)
    fail(Fault::usage, "libtorque starts this program; use pbsdsh");
  const Job job;
  wire::EventLoop loop;
  pb::FromTaskServer::Ended ended;
  Link link(loop, job, std::move(order), [&](const pb::FromTaskServer& report) {
    if (report.has_output()) {
      os::write_all(report.output().stream() == 1 ? STDOUT_FILENO : STDERR_FILENO,
                    report.output().text());
      link.output_taken(report.output().text().size());
    } else if (report.has_ended()) {
      ended = report.ended();
      loop.stop();
    }
  });
  std::optional<wire::Watch> signals;
  os::set_nonblocking(caller.get());
  signals.emplace(loop, caller.get(), wire::Watch::For::reading, [&] {
    char number = 0;
    const ssize_t count = ::read(caller.get(), &number, 1);
    if (count > 0) link.signal(number);
    if (count == 0 || (count < 0 && errno != EAGAIN)) signals.reset();
  });
  loop.run();
  if (!ended.failure().empty()) fail("{}", ended.failure());
  os::write_all(caller.get(), std::string(1, static_cast<char>(ended.status())));
  return 0;
}

}  // namespace sublet::tasks
