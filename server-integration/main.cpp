// sublet-server keeps the queues and the jobs, and answers TORQUE's commands.
#include <fcntl.h>
#include <mimalloc.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "common/model/version.hpp"
#include "common/os/daemon.hpp"
#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/process.hpp"
#include "server-integration/server.hpp"
#include "server-integration/takeover.hpp"

namespace sublet::server {
namespace {

// What is in memory may be ahead of the store, or behind it. The same process begins again, so that
// whatever watches it sees no change. It keeps the lock, or `sublet down` could miss it meanwhile.
[[noreturn]] void begin_anew(const os::ClusterDir& dir, const os::Fd& lock) {
  std::vector<std::string> arguments{os::sibling_program("sublet-server"), "--dir", dir.path(),
                                     "--lock-fd", std::to_string(lock.get())};
  ::fcntl(lock.get(), F_SETFD, 0);
  ::execv(arguments[0].c_str(), os::c_strings(arguments).data());
  os::fail_errno("cannot run {}", arguments[0]);
}

void serve(const os::ClusterDir& dir, os::Fd lock, const std::function<void()>& ready) {
  os::make_directory(dir.server_state(), 0700);
  if (!lock) lock = os::lock_pid_file(dir.server_pid());
  ::fcntl(lock.get(), F_SETFD, FD_CLOEXEC);
  log::rotate(dir.server_log());
#ifndef SUBLET_SANITIZED
  // With small pages, a large cluster's server spends a third of its time on misses of the TLB.
  // Giving memory back would split the huge ones again.
  if (exists(dir.server_config())) {
    mi_option_enable(mi_option_large_os_pages);
    mi_option_disable(mi_option_allow_decommit);
  }
#endif
  const std::unique_ptr<Store> store = take_store(dir, ready);
  wire::EventLoop loop;
  std::optional<Server> server;
  try {
    server.emplace(loop, dir, *store);
    for (const int number : {SIGTERM, SIGINT}) loop.on_signal(number, [&loop] { loop.stop(); });
    loop.on_signal(SIGHUP, [&server] { server->reload_web(); });
    log::info("sublet-server {} serves {}", version(), dir.path().string());
    ready();
    loop.run();
  } catch (const StoreLost& error) {
    log::warning("the store is lost, and jobs carry on: {}", error.what());
    ready();
    begin_anew(dir, lock);
  }
  log::info("exiting; jobs carry on");
}

}  // namespace
}  // namespace sublet::server

int main(int argc, char** argv) try {
  using namespace sublet;
  std::string dir;
  int ready_descriptor = -1;
  int lock_descriptor = -1;
  CLI::App app(
      "Keeps a Sublet cluster's queues and jobs. `sublet up` starts it.\n"
      "SIGTERM ends the server alone: running jobs carry on. SIGHUP reloads web.toml.",
      "sublet-server");
  app.set_version_flag("--version", std::string(version()));
  app.add_option("--dir", dir, "The cluster's directory");
  app.add_option("--ready-fd", ready_descriptor, "Report on this descriptor how the start went");
  app.add_option("--lock-fd", lock_descriptor)->group("");  // from begin_anew()
  CLI11_PARSE(app, argc, argv);
  return os::run_daemon(ready_descriptor, [&](const std::function<void()>& ready) {
    server::serve(dir.empty() ? os::ClusterDir::own() : os::ClusterDir(dir),
                  os::Fd(lock_descriptor), ready);
  });
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO, std::string(error.what()) + "\n");
  return 1;
}
