// sublet-hostd splits a machine into slots, and decides which of them holds the hardware.
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <csignal>

#include "common/model/version.hpp"
#include "common/os/daemon.hpp"
#include "common/os/log.hpp"
#include "common/os/pid_file.hpp"
#include "hostd/steward/steward.hpp"

namespace sublet::hostd {
namespace {

struct Options {
  std::string dir;
  std::string config;
  std::map<std::string, std::string> flags;
  bool print_config = false;
  bool tear_down = false;
  int ready_descriptor = -1;
};

// A host that is up is adopted as it runs. Only then are edits applied, if they disturb no job.
void serve(const ConfigSource& source, const std::function<void()>& ready) {
  const std::optional<HostConfig> running = source.running();
  const HostConfig config = running ? *running : source.wanted();
  source.set_running(config);
  wire::EventLoop loop;
  std::optional<Steward> steward;
  loop.on_signal(SIGHUP, [&steward] { steward->reload(); });
  for (const int number : {SIGTERM, SIGINT}) loop.on_signal(number, [&loop] { loop.stop(); });
  steward.emplace(loop, source, config);
  if (running && !source.wants(config)) steward->reload();
  log::info("sublet-hostd {} serves host {}", version(), config.name);
  ready();
  loop.run();
  log::info("exiting; slots and jobs carry on");
}

void tear_down(const ConfigSource& source) {
  const std::optional<HostConfig> recorded = source.recorded();
  wire::EventLoop loop;
  Host host(loop, source.dir, recorded ? *recorded : source.wanted(), [] {});
  host.tear_down([&loop](const std::string& error) {
    if (!error.empty()) fail("{}", error);
    loop.stop();
  });
  loop.run();
  std::filesystem::remove(source.record());
  std::filesystem::remove(source.dir.hostd_socket());
}

bool print_config(const ConfigSource& source) {
  std::optional<HostConfig> config = source.named_file.empty() ? source.running() : std::nullopt;
  if (config) apply_flags(*config, source.flags);
  if (!config) config = source.wanted();
  check_against_machine(*config);
  return os::write_all(STDOUT_FILENO, to_toml(*config));
}

int run(const Options& options) {
  const ConfigSource source{
      options.dir.empty() ? os::ClusterDir::own() : os::ClusterDir(options.dir), options.config,
      options.flags};
  if (options.print_config) return print_config(source) ? 0 : 1;
  return os::run_daemon(options.ready_descriptor, [&](const std::function<void()>& ready) {
    os::make_directory(source.dir.host_state(), 0711);
    const os::Fd lock = os::lock_pid_file(source.dir.hostd_pid());
    log::rotate(source.dir.hostd_log());
    if (!options.tear_down) return serve(source, ready);
    tear_down(source);
    ready();
  });
}

}  // namespace
}  // namespace sublet::hostd

int main(int argc, char** argv) try {
  sublet::hostd::Options options;
  CLI::App app(
      "Runs this machine's slots for a Sublet server. `sublet up` starts it.\n"
      "SIGTERM ends the daemon alone: slots and jobs carry on, and the next one adopts them.\n"
      "SIGHUP reloads the configuration, unless that would disturb a job.",
      "sublet-hostd");
  app.set_version_flag("--version", std::string(sublet::version()));
  app.add_option("--dir", options.dir, "The cluster's directory");
  app.add_option("--config", options.config, "The host's TOML file; by default DIR/host.toml");
  for (const std::string flag : {"cpus", "memory", "driver", "preempt"}) {
    app.add_option("--" + flag, options.flags[flag], "As for `sublet up`");
  }
  app.add_flag("--print-config", options.print_config,
               "Check the configuration, and print it in full");
  app.add_flag("--tear-down", options.tear_down, "End every job and slot, and exit");
  app.add_option("--ready-fd", options.ready_descriptor,
                 "Report on this descriptor how the start went");
  CLI11_PARSE(app, argc, argv);
  std::erase_if(options.flags, [&](const auto& flag) { return app.count("--" + flag.first) == 0; });
  return sublet::hostd::run(options);
} catch (const std::exception& error) {
  sublet::os::write_all(STDERR_FILENO, std::string(error.what()) + "\n");
  return 1;
}
