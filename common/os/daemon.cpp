#include "common/os/daemon.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "common/os/descriptor.hpp"
#include "common/os/log.hpp"
#include "common/os/systemd.hpp"

namespace sublet::os {

int run_daemon(int ready_descriptor, const DaemonBody& body) {
  Fd starter(ready_descriptor);
  if (starter) ::fcntl(starter.get(), F_SETFD, FD_CLOEXEC);
  std::signal(SIGPIPE, SIG_IGN);
  ::umask(022);
  Readiness readiness;
  try {
    body([&starter, &readiness] {
      readiness.announce();
      if (starter) write_all(starter.get(), "\n");
      starter = {};
    });
    return 0;
  } catch (const std::exception& error) {
    log::warning("stopping: {}", error.what());
    // Left open, so that the starter waits until this process is gone.
    if (starter) write_all(starter.release(), error.what());
    return 1;
  }
}

}  // namespace sublet::os
