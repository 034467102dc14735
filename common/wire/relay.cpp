#include "common/wire/relay.hpp"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>

#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"

namespace sublet::wire {
namespace {

// Static programs have no TOML reader.
bool may_be_set(const os::ClusterDir& dir, std::string_view key) {
  const std::string membership = os::try_read_file(dir.membership()).value_or("");
  return std::ranges::any_of(split(membership, '\n'), [key](std::string_view line) {
    line = trim(line);
    return line.substr(0, line.find('=')).find(key) != std::string_view::npos &&
           !line.starts_with('#') && !line.ends_with("\"\"") && !line.ends_with("''");
  });
}

}  // namespace

Relay::Relay(const os::ClusterDir& dir, bool forwards_ticket, os::Fd& socket) {
  std::vector<std::string> arguments{os::sibling_program("sublet-remote"), dir.path()};
  if (forwards_ticket) arguments.emplace_back("--forward");
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    os::fail_errno("cannot make a socket");
  }
  os::Fd ours(ends[0]);
  const os::Fd theirs(ends[1]);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  ::posix_spawn_file_actions_adddup2(&actions, theirs.get(), STDIN_FILENO);
  const int cause = ::posix_spawn(&process_, arguments[0].c_str(), &actions, nullptr,
                                  os::c_strings(arguments).data(), environ);
  ::posix_spawn_file_actions_destroy(&actions);
  if (cause != 0) {
    fail("cannot run {}: {}; install it beside the commands", arguments[0], std::strerror(cause));
  }
  socket = std::move(ours);
}

// It ends when its socket does, but not while it waits for the network.
Relay::~Relay() {
  if (::waitpid(process_, nullptr, WNOHANG) != 0) return;
  ::kill(process_, SIGKILL);
  while (::waitpid(process_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

bool may_take_kerberos(const os::ClusterDir& dir) { return may_be_set(dir, "service"); }

bool has_standby(const os::ClusterDir& dir) { return may_be_set(dir, "standby"); }

}  // namespace sublet::wire
