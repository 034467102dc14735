#pragma once

#include "server-integration/metal/boot_servers.hpp"
#include "server-integration/site/turns.hpp"
#include "server-integration/sources/agenda.hpp"

namespace sublet::server {

// Diskless machines. The scheduler assigns each an image as it would to a bootable slot, and only
// while it has no jobs. This makes that so, by way of the machine's power.
class MetalDesk {
 public:
  explicit MetalDesk(const SourceServices& services);

  void start();
  // In the commit that stores a change of one of its hosts.
  void observe(const HostState& host);
  // Any host: it may be a relay.
  void on_connected(const std::string& host);

  // For `sublet metal`. Each throws the reason for a refusal.
  void reload();
  void retry(const std::string& name);
  pb::SourceList list() const;

 private:
  using Stage = pb::MetalMachine::Stage;

  struct Machine {
    MachineConfig config;
    pb::MetalMachine record;
    std::uint64_t step = 0;  // rises with each stage, so that late answers are known
    bool has_begun = false;  // its stage's work
    Time since{};
    IdleWatch watch;
  };

  void declare(const Machine& machine);
  void set_stage(Machine& machine, Stage stage);
  void review(const std::string& name);
  void begin_boot(Machine& machine);
  void switch_on(Machine& machine, const std::string& token);
  void follow_boot(Machine& machine);
  void note_boot(const Machine& machine, const std::string& error);
  void switch_off(Machine& machine, const std::string& why);
  void set_aside(Machine& machine, const std::string& why, bool awaits_relay = false);
  // What is returned runs `then` in an event, unless the machine has moved on by then.
  netboot::Keeper::Done in_this_stage(const Machine& machine,
                                      std::function<void(Machine&, const std::string& error)> then);
  void call_controller(const Machine& machine, const std::string& verb,
                       const netboot::Keeper::Done& done);

  const SourceServices& services_;
  Batch& batch_;
  pb::MetalConfig config_;
  std::map<std::string, Machine> machines_;
  std::uint64_t last_step_ = 0;
  BootServers boot_servers_;
  Agenda agenda_;
  Turns controllers_;
};

}  // namespace sublet::server
