#include "common/os/process.hpp"

#include <fcntl.h>
#include <linux/sched.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "common/model/text.hpp"
#include "common/os/descriptor_limit.hpp"

namespace sublet::os {
namespace {

bool is_directory(const Fd& descriptor) {
  struct stat status{};
  return ::fstat(descriptor.get(), &status) == 0 && S_ISDIR(status.st_mode);
}

// Being born in a v2 cgroup takes microseconds; moving into one takes some 10 ms.
pid_t clone_into(const Fd& cgroup) {
  clone_args arguments{.flags = CLONE_INTO_CGROUP,
                       .exit_signal = SIGCHLD,
                       .cgroup = static_cast<std::uint64_t>(cgroup.get())};
  return static_cast<pid_t>(::syscall(SYS_clone3, &arguments, sizeof arguments));
}

bool enter(const Fd& entrance) {
  if (!is_directory(entrance)) return write_all(entrance.get(), "0");
  const Fd processes(::openat(entrance.get(), "cgroup.procs", O_WRONLY | O_CLOEXEC));
  return write_all(processes.get(), "0");
}

int wait_for(pid_t child) {
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

// Everything that exec needs, prepared beforehand: the child of a process with threads must not
// allocate.
class Launch {
 public:
  explicit Launch(Command& command)
      : command_(command),
        arguments_(c_strings(command.arguments)),
        null_(open_file("/dev/null", O_RDWR)),
        failure_(make_pipe()) {
    if (command.environment) environment_ = c_strings(*command.environment);
    command.descriptors.resize(std::max<std::size_t>(command.descriptors.size(), 3), -1);
  }

  [[noreturn]] void execute() {
    const int count = static_cast<int>(command_.descriptors.size());
    const int failure = ::fcntl(failure_.write.get(), F_DUPFD_CLOEXEC, count);
    // Out of the way first, so that placing one descriptor cannot overwrite another.
    for (int& source : command_.descriptors) {
      source = ::fcntl(source < 0 ? null_.get() : source, F_DUPFD_CLOEXEC, count);
    }
    for (int target = 0; target < count; ++target) ::dup2(command_.descriptors[target], target);
    close_all_but(failure, count);
    restore_descriptor_limit();
    ::execve(arguments_[0], arguments_.data(),
             environment_.empty() ? environ : environment_.data());
    const char cause = static_cast<char>(errno);
    write_all(failure, {&cause, 1});
    ::_exit(127);
  }

  void throw_unless_executed() {
    failure_.write = {};
    const std::string cause = read_all(failure_.read.get());
    if (cause.empty()) return;
    errno = static_cast<unsigned char>(cause[0]);
    fail_errno("cannot run {}", command_.arguments[0]);
  }

 private:
  Command& command_;
  std::vector<char*> arguments_;
  std::vector<char*> environment_;
  Fd null_;
  Pipe failure_;
};

}  // namespace

pid_t fork_into(std::span<const Fd> entrances) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);

  pid_t child = -1;
  if (!entrances.empty() && is_directory(entrances[0])) child = clone_into(entrances[0]);
  if (child >= 0) {
    entrances = entrances.subspan(1);
  } else {
    child = ::fork();
  }
  if (child != 0) {
    const int cause = errno;
    ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
    errno = cause;
    if (child < 0) fail_errno("cannot start a process");
    return child;
  }

  if (!std::ranges::all_of(entrances, enter)) ::_exit(cgroup_refused);
  for (int number = 1; number < NSIG; ++number) std::signal(number, SIG_DFL);
  ::sigprocmask(SIG_UNBLOCK, &all, nullptr);
  return 0;
}

void close_all_but(int kept, int first) {
  if (kept > first) ::close_range(first, kept - 1, 0);
  ::close_range(std::max(first, kept + 1), ~0U, 0);
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

void spawn_detached(Command command) {
  Launch launch(command);
  const pid_t parent = fork_into(command.cgroup_entrances);
  if (parent == 0) {
    if (::setsid() < 0 || ::chdir("/") != 0) ::_exit(1);
    const pid_t child = ::_Fork();
    if (child == 0) launch.execute();
    ::_exit(child < 0 ? 1 : 0);
  }
  if (const int status = wait_for(parent); status != 0) {
    fail("cannot start {}{}", command.arguments[0],
         status == cgroup_refused ? " in its cgroup" : "");
  }
  launch.throw_unless_executed();
}

Finished run(Command command) {
  Pipe output = make_pipe();
  command.descriptors.resize(std::max<std::size_t>(command.descriptors.size(), 3), -1);
  command.descriptors[STDOUT_FILENO] = command.descriptors[STDERR_FILENO] = output.write.get();
  Launch launch(command);
  const pid_t child = fork_into(command.cgroup_entrances);
  if (child == 0) launch.execute();
  output.write = {};
  std::string text = read_all(output.read.get());
  const int status = wait_for(child);
  launch.throw_unless_executed();
  return {status, std::move(text)};
}

std::optional<Path> find_program(std::string_view name) {
  const char* path = std::getenv("PATH");
  const std::string directories =
      fmt::format("{}:/usr/bin:/usr/sbin:/bin:/sbin", path == nullptr ? "" : path);
  for (const std::string_view directory : split(directories, ':')) {
    Path candidate = Path(directory) / name;
    if (candidate.is_absolute() && ::access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  return std::nullopt;
}

bool signal_and_wait(pid_t process, int signal, std::chrono::milliseconds patience) {
  const Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, process, 0)));
  if (!handle || ::syscall(SYS_pidfd_send_signal, handle.get(), signal, nullptr, 0) != 0) {
    if (errno == ESRCH) return true;
    fail_errno("cannot signal process {}", process);
  }
  pollfd ended{.fd = handle.get(), .events = POLLIN};
  return ::poll(&ended, 1, static_cast<int>(patience.count())) > 0;
}

}  // namespace sublet::os
