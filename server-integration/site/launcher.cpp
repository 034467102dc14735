#include "server-integration/site/launcher.hpp"

#include <poll.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/model/size.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"

namespace sublet::server {
namespace {

// sublet-hook applies the limit itself, unless it is stuck in a file system.
constexpr Milliseconds margin{10'000};
constexpr std::string_view helper_name = "sublet-hook";

os::Path helper() { return os::sibling_program(helper_name); }

os::Fd memory_file(std::string_view contents) {
  os::Fd file(::memfd_create("hook", MFD_CLOEXEC));
  if (!file || !os::write_all(file.get(), contents)) os::fail_errno("cannot hold its input");
  ::lseek(file.get(), 0, SEEK_SET);
  return file;
}

pid_t spawn_helper(const os::Fd& input, const os::Fd& output) {
  std::string path = helper();
  const std::array<char*, 2> arguments{path.data()};
  const std::array<char*, 1> environment{};
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, input.get(), STDIN_FILENO);
  ::posix_spawn_file_actions_adddup2(&files, output.get(), STDOUT_FILENO);
  ::posix_spawn_file_actions_addclosefrom_np(&files, STDERR_FILENO + 1);
  pid_t child = 0;
  const int cause =
      ::posix_spawn(&child, path.c_str(), &files, nullptr, arguments.data(), environment.data());
  ::posix_spawn_file_actions_destroy(&files);
  errno = cause;
  if (cause != 0) os::fail_errno("cannot start {}", path);
  return child;
}

// Whether it ended well and in time. Its death kills the program.
bool await(pid_t child, Milliseconds patience, const std::stop_token& stop) {
  {
    const os::Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, child, 0)));
    const std::stop_callback on_stop(stop, [child] { ::kill(child, SIGKILL); });
    const timespec limit{whole_seconds(patience).count()};
    pollfd ended{handle.get(), POLLIN};
    if (!handle || ::ppoll(&ended, 1, &limit, nullptr) <= 0) ::kill(child, SIGKILL);
  }
  int status = 0;
  while (::waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

os::Excerpt to_model(const pb::HookResult::Excerpt& excerpt) {
  return {excerpt.head(), excerpt.tail(), excerpt.size()};
}

}  // namespace

pb::HookOrder hook_order(const os::ClusterDir& dir, std::string_view command, Seconds limit) {
  pb::HookOrder order;
  for (const std::string_view word : words(command)) order.add_arguments(std::string(word));
  order.add_environment(
      fmt::format("PATH=/usr/local/bin:/usr/bin:/bin:{}", helper().parent_path().string()));
  order.add_environment("SUBLET_DIR=" + dir.path().string());
  order.set_limit_ms(Milliseconds(limit).count());
  order.set_most_output(64 * kibibyte);
  return order;
}

pb::HookOrder helper_order(const os::ClusterDir& dir, std::span<const std::string> arguments,
                           Seconds limit) {
  pb::HookOrder order = hook_order(dir, "", limit);
  order.mutable_arguments()->Assign(arguments.begin(), arguments.end());
  order.set_arguments(0, os::sibling_program(arguments[0]));
  order.set_is_ours(true);
  return order;
}

os::ScriptResult launch(const pb::HookOrder& order, const std::stop_token& stop) try {
  const os::Fd output = memory_file("");
  const pid_t child = spawn_helper(memory_file(order.SerializeAsString()), output);
  pb::HookResult result;
  if (!await(child, Milliseconds(order.limit_ms()) + margin, stop) ||
      ::lseek(output.get(), 0, SEEK_SET) != 0 ||
      !result.ParseFromString(os::read_all(output.get())))
    fail("{} was killed, or its file system does not answer", helper_name);
  return {result.failure(),
          result.has_exit_code() ? std::optional(result.exit_code()) : std::nullopt,
          to_model(result.output()), to_model(result.errors())};
} catch (const std::exception& error) {
  return {fmt::format("could not be run: {}", error.what())};
}

std::string describe_failure(const os::ScriptResult& result) {
  const std::string last = result.errors.last_line();
  return last.empty() ? result.failure : fmt::format("{}: {}", result.failure, last);
}

}  // namespace sublet::server
