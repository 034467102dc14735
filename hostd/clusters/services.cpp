#include "hostd/clusters/services.hpp"

#include <fcntl.h>

#include <thread>

#include "common/model/text.hpp"
#include "common/os/cgroup_limits.hpp"
#include "common/os/cgroup_processes.hpp"
#include "common/os/machine.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 60s;

bool eventually(const std::function<bool()>& condition) {
  for (const auto deadline = os::uptime() + patience; !condition();) {
    if (os::uptime() > deadline) return false;
    std::this_thread::sleep_for(2ms);
  }
  return true;
}

void empty_and_remove(const os::Cgroup& group) {
  const auto is_gone = [&group] {
    os::kill_all(group);
    return group.remove();
  };
  if (!eventually(is_gone)) fail("a network's programs do not end");
}

}  // namespace

std::function<std::string(const std::stop_token&)> attempting(
    std::function<void(const std::stop_token&)> action) {
  return [action = std::move(action)](const std::stop_token& stop) -> std::string {
    try {
      action(stop);
      return "";
    } catch (const std::exception& error) {
      return error.what();
    }
  };
}

std::string installed(std::string_view program, std::string_view package) {
  const auto path = os::find_program(program);
  if (!path) fail("{} is not installed on the host (Debian's package is {})", program, package);
  return *path;
}

void run_to_success(const os::Command& command) {
  const os::Finished finished = os::run(command);
  if (finished.status == 0) return;
  fail("{} exited with {}: {}", os::Path(command.arguments[0]).filename().string(), finished.status,
       printable(trim(finished.output)));
}

void load_rules(const std::string& nftables) {
  run_to_success({{installed("nft", "nftables"), nftables}});
}

Service::Service(const NetworkSite& site, const std::string& name)
    : name_(name),
      parent_(site.cgroup),
      group_(site.cgroup.child(name)),
      settings_(site.directory / (name + ".conf")),
      log_(site.directory / (name + ".log")) {}

bool Service::runs_with(const std::string& settings) const {
  return os::has_processes(group_) && os::try_read_file(settings_) == settings;
}

void Service::prepare(const std::string& settings) const {
  stop();
  os::replace_file(settings_, settings);
  parent_.create();
  // They serve guests, but are not frozen with them.
  os::limit_cpu_percent(parent_, 100);
  os::limit_memory(parent_, 512 * mebibyte);
  group_.create();
}

void Service::start_daemon(std::vector<std::string> arguments) const {
  const auto entrances = group_.entrances();
  run_to_success({.arguments = std::move(arguments), .cgroup_entrances = entrances});
}

void Service::start(std::vector<std::string> arguments, const std::function<bool()>& is_ready,
                    int socket) const {
  const os::Fd log = os::open_file(log_, O_WRONLY | O_CREAT | O_TRUNC | O_APPEND);
  const auto entrances = group_.entrances();
  os::spawn_detached({.arguments = std::move(arguments),
                      .environment = {{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}},
                      .descriptors = {socket, log.get(), log.get()},
                      .cgroup_entrances = entrances});
  await(is_ready);
}

void Service::await(const std::function<bool()>& condition) const {
  bool is_met = false;
  eventually([&] { return (is_met = condition()) || !os::has_processes(group_); });
  if (is_met) return;
  const std::string last_words = printable(trim(os::last_lines(log_, 2)));
  os::kill_all(group_);
  fail("{} does not start: {}", name_, last_words);
}

void Service::signal(int number) const { os::signal_all(group_, number); }

void Service::stop() const {
  empty_and_remove(group_);
  std::filesystem::remove(settings_);
}

bool Service::any_has_died(const NetworkSite& site) {
  std::error_code none;
  for (const auto& entry : std::filesystem::directory_iterator(site.directory, none)) {
    const os::Path& file = entry.path();
    if (file.extension() == ".conf" && !os::has_processes(site.cgroup.child(file.stem().native())))
      return true;
  }
  return false;
}

void Service::stop_all(const NetworkSite& site) {
  empty_and_remove(site.cgroup);
  for (const os::Path& file :
       std::vector<os::Path>(std::filesystem::directory_iterator(site.directory), {})) {
    if (file.extension() == ".conf") std::filesystem::remove(file);
  }
}

}  // namespace sublet::hostd
