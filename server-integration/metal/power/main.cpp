// sublet-power on | off, with a Controller on its standard input. `off` returns once the machine
// is.
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/model/text.hpp"
#include "common/os/secret_file.hpp"
#include "server-integration/metal/power/controller.hpp"

namespace sublet::power {
namespace {

using namespace std::chrono_literals;

void await_off(Controller& controller) {
  const auto deadline = std::chrono::steady_clock::now() + 60s;
  while (!controller.is_off()) {
    if (std::chrono::steady_clock::now() > deadline) fail("it is still on after a minute");
    std::this_thread::sleep_for(500ms);
  }
}

void run(std::string_view verb) {
  pb::Controller settings;
  if ((verb != "on" && verb != "off") || !settings.ParseFromString(os::read_all(STDIN_FILENO)))
    fail("this program is run by sublet-server, for a machine in metal.toml");
  const std::string text = with_unix_lines(os::read_secret_file(settings.password_file()));
  const std::string password = text.substr(0, text.find('\n'));
  const auto controller =
      (settings.ipmi().empty() ? connect_redfish : connect_ipmi)(settings, password);
  if (verb == "on") return controller->switch_on();
  if (controller->is_off()) return;
  controller->switch_off();
  await_off(*controller);
}

}  // namespace
}  // namespace sublet::power

int main(int argc, char** argv) try {
  std::signal(SIGPIPE, SIG_IGN);
  sublet::power::run(argc == 2 ? argv[1] : "");
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
