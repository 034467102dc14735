// sublet-forward passes the connections to a port of the host on to a login node's sshd. Its
// socket is the host's, and its network is the cluster's.
#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <semaphore>
#include <thread>

#include "common/model/size.hpp"
#include "common/os/tcp.hpp"

namespace sublet::hostd {
namespace {

constexpr uid_t nobody = 65534;
constexpr std::uint16_t ssh_port = 22;
constexpr int patience_ms = 10'000;
// Each takes two of the usual 1,024 descriptors.
std::counting_semaphore<> room(500);

void copy(int source, int target) {
  std::array<char, 32 * kibibyte> block;
  for (ssize_t count = 0; (count = ::read(source, block.data(), block.size())) > 0;) {
    if (!os::write_all(target, {block.data(), static_cast<std::size_t>(count)})) break;
  }
  ::shutdown(target, SHUT_WR);
}

void serve(const os::Fd& caller, const std::string& address) {
  const os::Fd node = os::start_connecting(address, ssh_port);
  pollfd connected{.fd = node.get(), .events = POLLOUT};
  if (!node || ::poll(&connected, 1, patience_ms) <= 0 || os::connection_error(node.get()) != 0)
    return;
  for (const int socket : {caller.get(), node.get()}) {
    ::fcntl(socket, F_SETFL, 0);  // it blocks
    os::tune_connection(socket);
  }
  const std::jthread inbound(copy, caller.get(), node.get());
  copy(node.get(), caller.get());
  // Or a caller who never hangs up would keep its place.
  ::shutdown(caller.get(), SHUT_RD);
}

[[noreturn]] void run(const std::string& address) {
  if (::setgroups(0, nullptr) != 0 || ::setgid(nobody) != 0 || ::setuid(nobody) != 0)
    os::fail_errno("cannot give up root");
  std::signal(SIGPIPE, SIG_IGN);
  ::fcntl(STDIN_FILENO, F_SETFL, 0);
  for (;;) {
    room.acquire();
    std::thread([&address, caller = os::Fd(::accept(STDIN_FILENO, nullptr, nullptr))] {
      if (caller) serve(caller, address);
      room.release();
    }).detach();
  }
}

}  // namespace
}  // namespace sublet::hostd

int main(int argc, char** argv) try {
  const bool asked = argc == 2 && std::string_view(argv[1]) == "--help";
  if (argc == 2 && !asked) sublet::hostd::run(argv[1]);
  sublet::os::write_all(asked ? STDOUT_FILENO : STDERR_FILENO,
                        "usage: sublet-forward ADDRESS\n"
                        "Passes what connects to its standard input on to sshd at ADDRESS;\n"
                        "sublet-hostd starts it.\n");
  return asked ? 0 : 2;
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO, std::string("sublet-forward: ") + error.what() + "\n");
  return 1;
}
