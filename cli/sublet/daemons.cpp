#include "cli/sublet/daemons.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "cli/sublet/commands.hpp"
#include "cli/sublet/output.hpp"
#include "cli/sublet/services.hpp"
#include "common/joining/files.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/process.hpp"

namespace sublet::cli {
namespace {

using namespace std::chrono_literals;

void start_daemon(const os::ClusterDir& dir, const std::string& program, const os::Path& log_path) {
  if (is_service(dir, program)) return start_service(program, log_path);
  const os::Fd log = os::open_file(log_path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
  os::Pipe ready = os::make_pipe();
  std::vector<std::string> arguments = in_delegated_scope();
  arguments.insert(arguments.end(),
                   {os::sibling_program(program), "--dir", dir.path(), "--ready-fd", "3"});
  os::spawn_detached(
      {.arguments = arguments, .descriptors = {-1, log.get(), log.get(), ready.write.get()}});
  ready.write = {};
  const std::string news = os::read_all(ready.read.get());
  if (news == "\n") return;
  fail("{} did not start: {}", program, news.empty() ? os::last_lines(log_path, 5) : news);
}

// A daemon that has been killed keeps its lock until the kernel has freed its memory.
bool is_running(const os::Path& pid_file) {
  constexpr std::size_t flags = 6;  // after the command's name; see proc(5)
  constexpr std::size_t pending_signals = 28;
  constexpr std::uint64_t exiting_or_signalled = 0x404;
  const auto daemon = os::pid_file_holder(pid_file);
  if (!daemon) return false;
  const std::string stat = os::try_read_file(fmt::format("/proc/{}/stat", *daemon)).value_or("");
  const auto fields = words(std::string_view(stat).substr(stat.rfind(')') + 1));
  const auto has = [&fields](std::size_t field, std::uint64_t bits) {
    return fields.size() > field && (parse_unsigned(fields[field]).value_or(0) & bits) != 0;
  };
  if (has(pending_signals, 1U << (SIGKILL - 1)) || has(flags, exiting_or_signalled))
    os::signal_and_wait(*daemon, 0, 30s);
  return os::pid_file_holder(pid_file).has_value();
}

}  // namespace

bool has_host(const os::ClusterDir& dir) {
  return !exists(dir.server_config()) || dir.host_has_joined() || exists(dir.host_config());
}

bool host_is_up(const os::ClusterDir& dir) {
  return os::try_read_file(dir.host_incarnation()).value_or("").starts_with(os::boot_id());
}

os::Fd lock_cluster(const os::ClusterDir& dir) {
  struct stat status{};
  if (::stat(dir.path().c_str(), &status) != 0 || status.st_uid != ::geteuid()) {
    fail("{} belongs to user {}; run this as that user, or choose another --dir",
         dir.path().string(), status.st_uid);
  }
  // Not the directory itself, which any user could open and keep locked.
  os::Fd lock = os::open_file(dir.path() / "lock", O_RDWR | O_CREAT | O_NOFOLLOW);
  if (::flock(lock.get(), LOCK_EX) != 0) os::fail_errno("cannot lock {}", dir.path().string());
  return lock;
}

os::Fd make_and_lock_cluster(const os::ClusterDir& dir) {
  const mode_t mode = ::geteuid() == 0 ? 0755 : 0700;
  os::make_directory(dir.path(), mode);
  const bool was_empty = is_empty(dir.path());  // as from mktemp -d
  os::Fd lock = lock_cluster(dir);
  if (was_empty) ::chmod(dir.path().c_str(), mode);
  return lock;
}

std::string checked_config(const os::ClusterDir& dir, const Flags& flags, std::string_view input) {
  os::Pipe pipe = os::make_pipe();
  os::write_all(pipe.write.get(), input);
  pipe.write = {};
  os::Command command{
      .arguments = {os::sibling_program("sublet-hostd"), "--print-config", "--dir", dir.path()},
      .descriptors = {pipe.read.get()}};
  for (const auto& [flag, value] : flags)
    command.arguments.push_back(fmt::format("--{}={}", flag, value));
  const os::Finished checked = os::run(std::move(command));
  if (checked.status != 0) fail("{}", trim(checked.output));
  return checked.output;
}

void check_config_may_apply(const os::ClusterDir& dir, const std::string& config) {
  if (!host_is_up(dir)) return;
  const os::Path record = exists(dir.running_config()) ? dir.running_config() : dir.host_config();
  if (os::try_read_file(record) == config) return;
  fail(
      "the cluster in {} runs with other settings (see {}); use `sublet host reload --config "
      "FILE`, or run `sublet down` before changing them",
      dir.path().string(), record.string());
}

// Under systemd and cgroup v2 a process may manage only a subtree that was delegated to it.
std::vector<std::string> in_delegated_scope() {
  const auto systemd_run = os::find_program("systemd-run");
  // Process 1 tells more than /run/systemd: a systemd outside our PID namespace cannot help.
  if (!systemd_run || os::try_read_file("/proc/1/comm") != "systemd\n" ||
      std::getenv("SUBLET_CGROUP") != nullptr)
    return {};
  std::vector<std::string> prefix{*systemd_run,
                                  "--scope",
                                  "--quiet",
                                  "--collect",
                                  "--no-ask-password",
                                  "--property=Delegate=yes",
                                  "--property=TasksMax=infinity",  // all jobs would share it
                                  ::geteuid() == 0 ? "--system" : "--user"};
  os::Command trial{prefix};
  trial.arguments.emplace_back("true");
  if (os::run(std::move(trial)).status != 0) return {};
  return prefix;
}

void start_server(const os::ClusterDir& dir) {
  if (is_running(dir.server_pid())) return;
  os::make_directory(dir.server_state(), 0700);  // its unit starts only where there is one
  start_daemon(dir, "sublet-server", dir.server_log());
}

bool report_waiting_server(const os::ClusterDir& dir) {
  const auto news = os::try_read_file(joining::waiting_file(dir));
  if (news) print(fmt::format("The server in {} {}.\n", dir.path().string(), trim(*news)));
  return news.has_value();
}

void start_hostd(const os::ClusterDir& dir) {
  if (is_running(dir.hostd_pid())) return;
  std::filesystem::remove(dir.host_link());  // the last daemon's word
  start_daemon(dir, "sublet-hostd", dir.hostd_log());
}

void stop_daemon(const os::Path& pid_file) {
  const auto daemon = os::pid_file_holder(pid_file);
  if (!daemon) return;
  if (*daemon <= 0)
    fail("the holder of {} runs in another PID namespace; stop it from there", pid_file.string());
  if (!os::signal_and_wait(*daemon, SIGTERM, 5s) && !os::signal_and_wait(*daemon, SIGKILL, 30s)) {
    fail("process {} of {} does not end", *daemon, pid_file.string());
  }
}

void stop_server(const os::ClusterDir& dir) {
  if (is_service(dir, "sublet-server")) stop_service("sublet-server");
  stop_daemon(dir.server_pid());
  std::filesystem::remove(dir.server_socket());
  std::filesystem::remove(dir.server_pid());
}

// One way for every state, a dead host daemon included: a new one adopts what is left, and ends it.
void stop_host(const os::ClusterDir& dir) {
  if (is_service(dir, "sublet-hostd")) stop_service("sublet-slots");  // and the daemon before it
  stop_daemon(dir.hostd_pid());
  if (exists(dir.host_incarnation())) {
    const os::Finished done =
        os::run({{os::sibling_program("sublet-hostd"), "--tear-down", "--dir", dir.path()}});
    os::write_all(os::open_file(dir.hostd_log(), O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW).get(),
                  done.output);
    if (done.status != 0)
      fail("the slots could not be stopped: {}", split(trim(done.output), '\n').back());
  }
  std::filesystem::remove(dir.hostd_pid());
}

void hint_at_directory(const os::ClusterDir& dir) {
  if (os::ClusterDir::find().path() == dir.path()) return;
  print(fmt::format("To use it: export SUBLET_DIR={}\n", shell_quote(dir.path().string())));
}

}  // namespace sublet::cli
