#pragma once

#include "common/os/script.hpp"
#include "common/wire/errand.hpp"

namespace sublet::netboot {

// Keeps sublet-netboot running for a daemon, with which it dies.
class Keeper {
 public:
  // Blocks while the program runs with that input.
  using Run = std::function<os::ScriptResult(const std::string& input, const std::stop_token&)>;
  // With an empty error if it serves.
  using Done = std::function<void(const std::string& error)>;

  // Its limit: it is started again for the next boot.
  static constexpr std::chrono::days longest_run{7};

  Keeper(wire::EventLoop& loop, os::Path folder, Run run);

  // `service` is a BootService without its folder; an empty one ends the program. `done` is called
  // once, perhaps at once.
  void serve(const std::string& service, Done done);

 private:
  void start();
  void await_readiness();
  void answer(const std::string& error);

  os::Path folder_;
  Run run_;
  std::string wanted_;
  std::string running_;
  std::vector<Done> waiting_;
  wire::Errand program_;
  wire::Timer poll_;
};

// Made by the program once it serves.
inline os::Path ready_file(const os::Path& folder) { return folder / "ready"; }

}  // namespace sublet::netboot
