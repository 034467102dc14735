#pragma once

#include "images/netboot/keeper.hpp"
#include "server-integration/metal/config.hpp"
#include "server-integration/sources/services.hpp"

namespace sublet::server {

// The sublet-netboot of the server, and those of the relays.
class BootServers {
 public:
  BootServers(const SourceServices& services, const pb::MetalConfig& config);

  const std::string& relay_of(const MachineConfig& machine) const;
  // Sees to it that the machine would be served now. `done` gets the reason if not.
  void prepare(const MachineConfig& machine, const netboot::Keeper::Done& done);
  // Ends those that `former` had, and the configuration has not.
  void retire(const pb::MetalConfig& former);

  // Lets the machine boot, until withdraw_plan().
  void put_plan(const MachineConfig& machine, const pb::ImageVersion& image,
                const std::string& token) const;
  void withdraw_plan(const MachineConfig& machine) const;
  // Nothing until it has asked for its kernel.
  std::optional<pb::BootProgress> progress_of(const MachineConfig& machine) const;

 private:
  pb::BootService service_of(const std::string& relay) const;
  void tell_relay(const std::string& relay, const std::string& service,
                  const netboot::Keeper::Done& done) const;

  const SourceServices& services_;
  const pb::MetalConfig& config_;
  os::Path folder_;
  std::string relay_secret_;
  netboot::Keeper own_;
};

}  // namespace sublet::server
