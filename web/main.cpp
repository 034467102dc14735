// sublet-web serves the page, the REST API, the metrics and the CIM view. It has no rights of its
// own: the server judges each call by the token or ticket that came with it.
#include <grp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "web/http/server.hpp"
#include "web/router.hpp"

namespace sublet::web {
namespace {

constexpr int line_descriptor = 3;
constexpr int listener_descriptor = 4;
constexpr int niceness = 5;
constexpr uid_t nobody = 65534;

// Nor may other processes of that user read its memory, which has the key and tokens.
void drop_privileges() {
  if (::geteuid() == 0 &&
      (::setgroups(0, nullptr) != 0 || ::setgid(nobody) != 0 || ::setuid(nobody) != 0))
    os::fail_errno("cannot become the user nobody");
  if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 || ::prctl(PR_SET_DUMPABLE, 0) != 0)
    os::fail_errno("cannot give up privileges");
  ::setpriority(PRIO_PROCESS, 0, niceness);
}

int serve() {
  std::signal(SIGPIPE, SIG_IGN);
  Line line{os::Fd(line_descriptor)};
  const pb::WebSetup setup = line.await_setup();
  pb::WebStarted started;
  std::optional<HttpServer> server;
  try {
    drop_privileges();
    server.emplace(os::Fd(listener_descriptor), setup.certificate(), setup.key());
    started.set_process(::getpid());
  } catch (const std::exception& error) {
    started.set_error(error.what());
  }
  line.send(started);
  if (!server) return 1;

  std::thread([&] {
    line.listen([&server] { server->wake_streams(); });
    ::_exit(0);
  }).detach();
  Router router(line, setup.takes_kerberos());
  server->run(std::bind_front(&Router::handle, &router));
}

int list_routes() {
  Json routes = Json::array();
  for (const Route& route : all_routes()) {
    routes.push_back({{"method", route.method},
                      {"path", route.path},
                      {"query", route.query},
                      {"fields", route.fields},
                      {"open", route.is_open}});
  }
  return os::write_all(STDOUT_FILENO, cli::to_text(routes, 2) + '\n') ? 0 : 1;
}

}  // namespace
}  // namespace sublet::web

int main(int argc, char** argv) try {
  const std::string_view word = argc == 2 ? argv[1] : "";
  if (word == "--serve") return sublet::web::serve();
  if (word == "--routes") return sublet::web::list_routes();
  sublet::os::write_all(STDERR_FILENO,
                        "sublet-server starts this: see `sublet up --web`. --routes lists them.\n");
  return 2;
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO, std::string(error.what()) + "\n");
  return 1;
}
