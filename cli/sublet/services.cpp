#include "cli/sublet/services.hpp"

#include <unistd.h>

#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"

namespace sublet::cli {
namespace {

os::Finished systemctl(std::vector<std::string> arguments) {
  const auto program = os::find_program("systemctl");
  if (!program) return {1, "there is no systemctl"};
  arguments.insert(arguments.begin(), *program);
  return os::run({std::move(arguments)});
}

}  // namespace

bool is_service(const os::ClusterDir& dir, const std::string& program) {
  if (::geteuid() != 0 || os::try_read_file("/proc/1/comm") != "systemd\n") return false;
  const std::string command = systemctl({"show", "--property=ExecStart", program}).output;
  return command.find(fmt::format("={} --dir {} ", os::sibling_program(program).string(),
                                  dir.path().string())) != std::string::npos;
}

void start_service(const std::string& program, const os::Path& log) {
  systemctl({"reset-failed", program});
  // Its process is gone, which systemd may not have seen yet.
  const os::Finished started = systemctl({"restart", program});
  if (started.status == 0) return;
  systemctl({"stop", program});
  fail("{} did not start: {}\n{}", program, os::last_lines(log, 1), trim(started.output));
}

void stop_service(const std::string& name) {
  if (const os::Finished stopped = systemctl({"stop", name}); stopped.status != 0)
    fail("{} did not stop: {}", name, trim(stopped.output));
}

}  // namespace sublet::cli
