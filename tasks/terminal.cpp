// An interactive job's first process: it gives the shell a terminal, and carries that to qsub.
#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "common/os/process.hpp"
#include "common/wire/terminal_line.hpp"
#include "tasks/programs.hpp"

namespace sublet::tasks {
namespace {

struct Ends {
  os::Fd ours;
  os::Fd shells;
};

Ends make_terminal() {
  os::Fd master(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!master || ::unlockpt(master.get()) != 0) os::fail_errno("cannot make a terminal");
  os::Fd slave(::ioctl(master.get(), TIOCGPTPEER, O_RDWR | O_NOCTTY | O_CLOEXEC));
  if (!slave) os::fail_errno("cannot open the terminal");
  return {std::move(master), std::move(slave)};
}

Ends make_sockets() {
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    os::fail_errno("cannot make a socket");
  return {os::Fd(ends[0]), os::Fd(ends[1])};
}

// The words are the program's path, and then its arguments from the 0th on.
pid_t start_shell(Words words, const os::Fd& streams) {
  const std::vector<char*> arguments = os::c_strings(words);
  const pid_t child = os::fork_into({});
  if (child != 0) return child;
  ::setsid();
  ::ioctl(streams.get(), TIOCSCTTY, 0);
  for (int stream = 0; stream <= STDERR_FILENO; ++stream) ::dup2(streams.get(), stream);
  ::execv(arguments[0], &arguments[1]);
  os::write_all(STDERR_FILENO, "=>> PBS: cannot run the shell\n");
  ::_exit(127);
}

class Keeper {
 public:
  explicit Keeper(os::Fd shell) : shell_(std::move(shell)) { os::set_nonblocking(shell_.get()); }

  // Until qsub has said how large its window is.
  void await_qsub() {
    line_.send("");  // tells it that the job is ready
    while (!is_cut_off() && news_.other().version() == 0) step(-1);
  }

  // Waits for something to happen, or for `other` to be readable, and passes on what it can.
  void step(int other) {
    const bool has_input = !news_.other().bytes().empty();
    const auto wanted =
        static_cast<short>((line_.room() > 0 ? POLLIN : 0) | (has_input ? POLLOUT : 0));
    std::array<pollfd, 3> events{{{line_.descriptor(), POLLIN},
                                  {wanted == 0 || is_closed_ ? -1 : shell_.get(), wanted},
                                  {other, POLLIN}}};
    ::poll(events.data(), events.size(), -1);
    news_ = line_.news();
    pass_input();
    pass_output();
  }

  // What the shell has left behind may write for ever, so this takes only what is there.
  void finish() {
    for (int rounds = 0; rounds < most_last_rounds && !is_cut_off(); ++rounds) {
      await_taken();
      if (!pass_output()) break;
    }
    await_taken();
  }

 private:
  static constexpr int most_last_rounds = 256;

  bool is_cut_off() const { return news_.job_state() == "C"; }

  void await_taken() {
    for (pollfd news{line_.descriptor(), POLLIN}; !line_.is_all_taken() && !is_cut_off();
         news_ = line_.news())
      ::poll(&news, 1, -1);
  }

  void pass_input() {
    const pb::Terminal& user = news_.other();
    const winsize size{static_cast<std::uint16_t>(user.rows()),
                       static_cast<std::uint16_t>(user.columns())};
    if (std::exchange(size_, {user.rows(), user.columns()}) != size_)
      ::ioctl(shell_.get(), TIOCSWINSZ, &size);
    if (user.bytes().empty())
      return user.has_ended() ? void(::shutdown(shell_.get(), SHUT_WR)) : void();
    ssize_t count = ::write(shell_.get(), user.bytes().data(), user.bytes().size());
    if (count < 0 && errno != EAGAIN) count = std::ssize(user.bytes());
    if (count <= 0) return;
    line_.take(count);
    news_.mutable_other()->mutable_bytes()->erase(0, count);
    if (user.bytes().empty()) pass_input();
  }

  // Whether there was any.
  bool pass_output() {
    std::string bytes(line_.room(), '\0');
    std::size_t filled = 0;
    while (filled < bytes.size() && !is_closed_) {
      const ssize_t count = ::read(shell_.get(), &bytes[filled], bytes.size() - filled);
      is_closed_ = count == 0 || (count < 0 && errno != EAGAIN);
      if (count <= 0) break;
      filled += count;
    }
    if (filled > 0) line_.send(std::string_view(bytes).substr(0, filled));
    return filled > 0;
  }

  os::Fd shell_;
  bool is_closed_ = false;
  wire::TerminalLine line_{os::ClusterDir::own(), ""};
  pb::TerminalNews news_;
  std::pair<unsigned, unsigned> size_;
};

}  // namespace

int keep_terminal(bool is_real, const Words& shell) {
  sigset_t child_ended;
  ::sigemptyset(&child_ended);
  ::sigaddset(&child_ended, SIGCHLD);
  ::sigprocmask(SIG_BLOCK, &child_ended, nullptr);
  const os::Fd signals(::signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK));

  Ends ends = is_real ? make_terminal() : make_sockets();
  Keeper keeper(std::move(ends.ours));
  keeper.await_qsub();
  const pid_t child = start_shell(shell, ends.shells);
  ends.shells = {};
  int status = 0;
  while (::waitpid(child, &status, WNOHANG) != child) {
    keeper.step(signals.get());
    os::read_all(signals.get());
  }
  keeper.finish();
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace sublet::tasks
