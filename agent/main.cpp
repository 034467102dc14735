// sublet-agent runs the jobs of one slot. In a container or a virtual machine it is the init.
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>

#include "agent/agent.hpp"
#include "agent/tenant.hpp"
#include "common/driver/boot_scripts.hpp"
#include "common/driver/process_driver.hpp"
#include "common/driver/tenancy.hpp"
#include "common/model/text.hpp"
#include "common/wire/listener.hpp"

namespace sublet::agent {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view usage =
    "usage: sublet-agent [--boot] [--namespace=DESCRIPTOR [--tenant=IDS [--unguarded=FOLDER]...]]\n"
    "                    [--terminals=GROUP] SPOOL [PORT]\n"
    "Runs jobs inside a slot; sublet-hostd starts it. Scripts are kept in the directory SPOOL.\n"
    "Orders come over the listening socket at descriptor 3, or in a virtual machine over the\n"
    "serial device PORT. --boot first runs the site's boot scripts; --namespace confines the slot\n"
    "to that user namespace, and --tenant to one user in it.\n";

struct Options {
  bool boots = false;

  Confinement confinement;
  std::vector<os::Path> places;
};

std::optional<Options> parse_options(std::span<char*> words) {
  Options options;
  for (const std::string_view word : words) {
    const std::string_view value = word.substr(word.find('=') + 1);
    if (word == "--boot") {
      options.boots = true;
    } else if (word.starts_with("--tenant=")) {
      options.confinement.tenant = driver::parse_tenant(value);
    } else if (word.starts_with("--namespace=")) {
      options.confinement.user_namespace = static_cast<int>(parse_signed(value).value_or(-1));
    } else if (word.starts_with("--terminals=")) {
      options.confinement.terminals = static_cast<gid_t>(parse_unsigned(value).value_or(0));
    } else if (word.starts_with("--unguarded=")) {
      options.confinement.unguarded.emplace_back(value);
    } else if (word.starts_with('-')) {
      return std::nullopt;
    } else {
      options.places.emplace_back(word);
    }
  }
  if (options.places.empty() || options.places.size() > 2) return std::nullopt;
  return options;
}

os::Fd open_port(const os::Path& path) {
  os::Fd port = os::open_file(path, O_RDWR | O_NOCTTY | O_NONBLOCK);
  if (termios mode{}; ::tcgetattr(port.get(), &mode) == 0) {
    ::cfmakeraw(&mode);
    ::tcsetattr(port.get(), TCSANOW, &mode);
  }
  return port;
}

void serve_socket(wire::EventLoop& loop, const os::Path& spool) {
  Agent agent(loop, spool, {});
  loop.on_signal(SIGCHLD, [&] { agent.reap(); });
  const wire::Listener listener(
      loop, os::Fd(driver::ProcessDriver::socket_descriptor),
      [&](os::Fd link) { agent.serve(std::move(link), wire::Framing::stream, [] {}); });
  loop.run();
}

void serve_port(wire::EventLoop& loop, const os::Path& spool, const os::Path& path) {
  const os::Cgroup machine = os::Cgroup::of_process(::getpid()).for_jobs();
  if (!machine.delegate_controllers()) os::fail_errno("cannot enable the cgroup controllers");
  Agent agent(loop, spool, machine);
  loop.on_signal(SIGCHLD, [&] { agent.reap(); });

  // While the host's side is closed a virtio port reads as ended, and it gives no event for its
  // return.
  const os::Fd port = open_port(path);
  wire::Timer pause(loop);
  const wire::Callback listen = [&] {
    agent.serve(os::duplicate(port.get()), wire::Framing::serial,
                [&] { pause.start(100ms, listen); });
  };
  listen();
  loop.run();
}

void run(const Options& options) {
  const bool has_tenant = options.confinement.tenant.has_value();
  if (has_tenant || options.confinement.user_namespace >= 0) confine(options.confinement);
  ::umask(022);
  if (options.boots && has_tenant) run_boot_scripts_for_tenant(options.confinement);
  if (options.boots && !has_tenant) driver::run_boot_scripts();
  std::signal(SIGPIPE, SIG_IGN);
  raise_descriptor_limit();
  ::prctl(PR_SET_CHILD_SUBREAPER, 1);
  wire::EventLoop loop;
  if (options.places.size() == 2) {
    serve_port(loop, options.places[0], options.places[1]);
  } else {
    serve_socket(loop, options.places[0]);
  }
}

}  // namespace
}  // namespace sublet::agent

int main(int argc, char** argv) try {
  using namespace sublet;
  const auto options = agent::parse_options({argv + 1, argv + argc});
  if (!options) {
    const bool asked = argc == 2 && std::string_view(argv[1]) == "--help";
    os::write_all(asked ? STDOUT_FILENO : STDERR_FILENO, agent::usage);
    return asked ? 0 : 2;
  }
  agent::run(*options);
  return 0;
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO, fmt::format("sublet-agent: {}\n", error.what()));
  return 1;
}
