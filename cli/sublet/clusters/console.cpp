// `sublet cluster console`. Its bytes go through the server, so it works wherever qstat does.
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "cli/sublet/clusters/calls.hpp"
#include "cli/sublet/output.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/socket.hpp"
#include "common/os/terminal.hpp"

namespace sublet::cli {
namespace {

using namespace std::chrono_literals;
using Step = pb::ConsoleCall;

constexpr char escape_key = ']' & 0x1f;

class Console {
 public:
  Console(const os::ClusterDir& dir, std::string cluster, std::string node, Step::Step opening)
      : sender_(dir), receiver_(dir), cluster_(std::move(cluster)), node_(std::move(node)) {
    call(sender_, opening);
  }

  // Until the user leaves. A script's input may end before the answers to it have come, so with
  // `lingers` that is when the node then falls silent.
  void connect(int input, int output, bool takes_escape, bool lingers) {
    const os::Pipe over = os::make_pipe();
    std::string failure;
    std::atomic<bool> input_has_ended = false;
    std::jthread receiving([&] {
      try {
        for (std::string bytes;
             !(bytes = call(receiver_, Step::RECEIVE)).empty() || !input_has_ended;) {
          if (!os::write_all(output, bytes)) break;
        }
      } catch (const std::exception& error) {
        failure = error.what();
      }
      os::write_all(over.write.get(), "x");
    });
    const bool was_closed = !pass_input(input, over.read.get(), takes_escape);
    input_has_ended = true;
    if (lingers || was_closed) receiving.join();
    if (was_closed && !failure.empty()) fail("{}", failure);
    close();
  }

  void close() { call(sender_, Step::CLOSE); }

 private:
  std::string call(wire::Client& client, Step::Step step, std::string_view input = "") const {
    pb::ClusterCommand command;
    Step& console = *command.mutable_console();
    console.set_step(step);
    console.set_session(session_);
    console.set_node(node_);
    console.set_input(std::string(input));
    return ask(client, pb::ClusterCommand::CONSOLE, cluster_, command).text();
  }

  // False if the other direction has ended first.
  bool pass_input(int input, int over, bool takes_escape) {
    std::array<char, 16 * 1024UL> block;
    for (;;) {
      std::array<pollfd, 2> events{{{input, POLLIN, 0}, {over, POLLIN, 0}}};
      ::poll(events.data(), events.size(), -1);
      if (events[1].revents != 0) return false;
      const ssize_t count = ::read(input, block.data(), block.size());
      std::string_view bytes(block.data(), std::max<ssize_t>(count, 0));
      if (bytes.empty() || (takes_escape && bytes.find(escape_key) != std::string_view::npos))
        return true;
      // What a node that does not read is sent from a terminal is dropped, or Ctrl-] would be too.
      for (int tries = 0; !takes_escape || tries < 20; ++tries, std::this_thread::sleep_for(50ms)) {
        bytes.remove_prefix(std::min<std::size_t>(
            parse_unsigned(call(sender_, Step::SEND, bytes)).value_or(0), bytes.size()));
        if (bytes.empty()) break;
      }
    }
  }

  wire::Client sender_;
  wire::Client receiver_;
  std::string cluster_;
  std::string node_;
  std::uint64_t session_ = os::random_number();
};

void use_serial(const os::ClusterDir& dir, const std::string& cluster, const std::string& node) {
  Console console(dir, cluster, node, Step::OPEN_SERIAL);
  const bool is_terminal = ::isatty(STDIN_FILENO) != 0;
  if (is_terminal) warn("connected; Ctrl-] leaves");
  const os::RawTerminal raw(STDIN_FILENO, os::RawTerminal::Output::as_before);
  console.connect(STDIN_FILENO, STDOUT_FILENO, is_terminal, !is_terminal);
}

// A port on the loopback would be open to the machine's other users.
void use_vnc(const os::ClusterDir& dir, const std::string& cluster, const std::string& node,
             const os::Path& path) {
  if (const auto status = symlink_status(path); exists(status) && !is_socket(status))
    fail("{} is in the way; name a socket to be made", path.string());
  // Refusals come now, and not when the viewer does.
  Console(dir, cluster, node, Step::OPEN_VNC).close();
  const os::Fd listener = os::listen_on(path, 0600);
  warn(fmt::format("waiting for a viewer, such as: vncviewer {}",
                   shell_quote(absolute(path).string())));
  pollfd caller{.fd = listener.get(), .events = POLLIN};
  ::poll(&caller, 1, -1);
  const os::Fd viewer(::accept(listener.get(), nullptr, nullptr));
  std::filesystem::remove(path);
  if (!viewer) os::fail_errno("cannot take the viewer's connection");
  Console(dir, cluster, node, Step::OPEN_VNC).connect(viewer.get(), viewer.get(), false, false);
}

}  // namespace

void add_console_command(Command cluster) {
  const Command command =
      cluster.add("console", "Use the serial line or the screen of a node that boots a whole disk");
  const auto& name = command.operand("NAME", "The cluster, which must be yours");
  const auto& node =
      command.optional_operand("NODE", "Its name or its number (default: the first)");
  const auto& socket =
      command.option("--vnc", "SOCKET", "Show the screen to one VNC viewer, at this Unix socket");
  command.footer("From another machine: ssh -L 5900:SOCKET, and point the viewer at localhost.");
  command.action([&name, &node, &socket, &dir = command.dir_option()] {
    std::signal(SIGPIPE, SIG_IGN);
    socket ? use_vnc(found_dir(dir), name, node.value_or(""), *socket)
           : use_serial(found_dir(dir), name, node.value_or(""));
  });
}

}  // namespace sublet::cli
