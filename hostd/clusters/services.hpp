// The outside programs that a network needs. Calls block and throw.
#pragma once

#include <functional>
#include <stop_token>

#include "common/os/process.hpp"
#include "hostd/clusters/network_site.hpp"

namespace sublet::hostd {

// As work for an errand, whose result is what went wrong, or nothing.
std::function<std::string(const std::stop_token&)> attempting(
    std::function<void(const std::stop_token&)> action);

// Throws, with the name of Debian's package, if it is not installed.
std::string installed(std::string_view program, std::string_view package);
// To its end. Throws what it has said unless it succeeds.
void run_to_success(const os::Command& command);
// Into the calling thread's namespace.
void load_rules(const std::string& nftables);

// One of a gateway's programs. It outlives the daemon, and is found again by its cgroup.
class Service {
 public:
  Service(const NetworkSite& site, const std::string& name);

  // Whether it runs, and was started with these.
  bool runs_with(const std::string& settings) const;
  // Stops it, and writes them to settings_file() for the next start.
  void prepare(const std::string& settings) const;
  os::Path settings_file() const { return settings_; }

  // Both start it in the calling thread's network namespace. The first is for a program that
  // detaches itself when it is ready.
  void start_daemon(std::vector<std::string> arguments) const;
  void start(std::vector<std::string> arguments, const std::function<bool()>& is_ready,
             int socket = -1) const;
  void await(const std::function<bool()>& condition) const;
  void signal(int number) const;
  void stop() const;

  static bool any_has_died(const NetworkSite& site);
  static void stop_all(const NetworkSite& site);

 private:
  std::string name_;
  os::Cgroup parent_;
  os::Cgroup group_;
  os::Path settings_;
  os::Path log_;
};

}  // namespace sublet::hostd
