#include "cli/torque/qsub/interactive.hpp"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <csignal>

#include "cli/torque/command.hpp"
#include "common/model/text.hpp"
#include "common/os/terminal.hpp"
#include "common/wire/client.hpp"
#include "common/wire/terminal_line.hpp"

namespace sublet::torque {
namespace {

sigset_t handled_signals() {
  sigset_t signals;
  ::sigemptyset(&signals);
  for (const int number : {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGWINCH})
    ::sigaddset(&signals, number);
  return signals;
}

class Session {
 public:
  Session(const std::string& job, bool has_terminal)
      : job_(job), has_terminal_(has_terminal), line_(os::ClusterDir::find(), job) {
    const sigset_t signals = handled_signals();
    signals_ = os::Fd(::signalfd(-1, &signals, SFD_CLOEXEC));
    tell_size();
  }

  // False if the user has left before the job's end.
  bool run() {
    while (news_.job_state() != "C") {
      const bool takes_input = is_ready_ && !input_has_ended_ && line_.room() > 0;
      std::array<pollfd, 3> events{{{line_.descriptor(), POLLIN},
                                    {signals_.get(), POLLIN},
                                    {takes_input ? STDIN_FILENO : -1, POLLIN}}};
      ::poll(events.data(), events.size(), -1);
      if ((events[1].revents != 0 && !on_signal()) || (events[2].revents != 0 && !on_input()) ||
          !on_news())
        return false;
    }
    return true;
  }

  bool has_started() const { return is_ready_; }
  const std::string& comment() const { return news_.comment(); }

 private:
  void tell_size() {
    const auto [rows, columns] = os::window_size(STDOUT_FILENO);
    line_.resize(rows, columns);
  }

  bool on_signal() {
    signalfd_siginfo signal{};
    if (::read(signals_.get(), &signal, sizeof signal) <= 0 || signal.ssi_signo != SIGWINCH)
      return false;
    tell_size();
    return true;
  }

  bool on_input() {
    std::string bytes(line_.room(), '\0');
    const ssize_t count = ::read(STDIN_FILENO, bytes.data(), bytes.size());
    if (count < 0 && errno == EAGAIN) return true;
    if (count <= 0) {
      input_has_ended_ = true;
      line_.end();
      return !has_terminal_;
    }
    bytes.resize(count);
    if (has_terminal_ && !strip_escapes(bytes)) return false;
    line_.send(bytes);
    return true;
  }

  // As in ssh: at the start of a line, "~." leaves and "~~" is one tilde.
  bool strip_escapes(std::string& bytes) {
    std::string plain;
    for (const char c : bytes) {
      const bool was_escaped = std::exchange(is_escaped_, false);
      if (was_escaped && c == '.') return false;
      if (was_escaped && c != '~') plain += '~';
      is_escaped_ = std::exchange(at_line_start_, c == '\r' || c == '\n') && c == '~';
      if (!is_escaped_) plain += c;
    }
    bytes = std::move(plain);
    return true;
  }

  bool on_news() {
    const std::string before = news_.job_state();
    news_ = line_.news();
    if (news_.other().version() != 0 && !std::exchange(is_ready_, true)) {
      print(fmt::format("qsub: job {} ready\n\n", job_));
      if (has_terminal_) raw_.emplace(STDIN_FILENO, os::RawTerminal::Output::untouched);
    }
    if (const std::string& bytes = news_.other().bytes(); !bytes.empty()) {
      if (!os::write_all(STDOUT_FILENO, bytes)) return false;
      line_.take(bytes.size());
    }
    const std::string& state = news_.job_state();
    if (state != before && (state == "S" || state == "H" || state == "W")) remark(news_.comment());
    if (before == "S" && state == "R") remark("the job runs again");
    return true;
  }

  void remark(std::string_view text) const {
    os::write_all(STDERR_FILENO, fmt::format("{}qsub: {}{}\n", raw_ ? "\r\n" : "", printable(text),
                                             raw_ ? "\r" : ""));
  }

  std::string job_;
  bool has_terminal_;
  wire::TerminalLine line_;
  os::Fd signals_;
  pb::TerminalNews news_;
  std::optional<os::RawTerminal> raw_;
  bool is_ready_ = false;
  bool input_has_ended_ = false;
  bool at_line_start_ = true;
  bool is_escaped_ = false;
};

int leave(const std::string& job) {
  pb::Request request;
  request.mutable_change_job()->set_job(job);
  wire::Client().call(request);
  complain(fmt::format("job {} is deleted", job));
  return 1;
}

}  // namespace

void defer_signals() {
  const sigset_t signals = handled_signals();
  ::sigprocmask(SIG_BLOCK, &signals, nullptr);
}

int stay_with(const std::string& job, bool has_terminal) {
  print(fmt::format("qsub: waiting for job {} to start\n", job));
  std::optional<Session> session(std::in_place, job, has_terminal);
  const bool has_ended = session->run();
  const bool has_started = session->has_started();
  const std::string comment = session->comment();
  session.reset();  // gives the terminal back
  if (!has_ended) return leave(job);
  if (!comment.empty()) complain(comment);
  print(fmt::format("\nqsub: job {} {}\n", job, has_started ? "completed" : "apparently deleted"));
  return has_started ? 0 : 1;
}

}  // namespace sublet::torque
