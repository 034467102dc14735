#include "server-integration/metal/boot_servers.hpp"

#include "common/model/hex.hpp"
#include "common/model/subnet.hpp"
#include "common/model/text.hpp"
#include "common/tls/certificate.hpp"
#include "images/netboot/places.hpp"
#include "server-integration/site/launcher.hpp"
#include "server-integration/sources/worker_spec.hpp"

namespace sublet::server {

using Network = pb::MetalConfig::Network;

BootServers::BootServers(const SourceServices& services, const pb::MetalConfig& config)
    : services_(services),
      config_(config),
      folder_(services.dir.server_state() / "netboot"),
      relay_secret_(to_hex(tls::random_bytes(16))),
      own_(services.loop, folder_,
           [dir = services.dir](const std::string& input, const std::stop_token& stop) {
             pb::HookOrder order = helper_order(dir, std::array{std::string("sublet-netboot")},
                                                netboot::Keeper::longest_run);
             order.set_input(input);
             return launch(order, stop);
           }) {}

const std::string& BootServers::relay_of(const MachineConfig& machine) const {
  return config_.networks(static_cast<int>(machine.network())).relay();
}

pb::BootService BootServers::service_of(const std::string& relay) const {
  pb::BootService service;
  service.set_port(config_.port());
  service.set_relay_secret(relay_secret_);
  std::map<std::uint32_t, pb::BootService::Network> networks;
  for (const MachineConfig& machine : config_.machines()) {
    if (relay_of(machine) != relay) continue;
    pb::BootService::Network& network = networks[machine.network()];
    network.set_subnet(config_.networks(static_cast<int>(machine.network())).subnet());
    pb::BootService::Lease& lease = *network.add_leases();
    lease.set_mac(machine.mac());
    lease.set_ip(machine.ip());
  }
  for (auto& [index, network] : networks) *service.add_networks() = std::move(network);
  if (!relay.empty()) {
    service.set_server(services_.gate->name());
    return service;
  }
  *service.mutable_recipe() = config_.recipe();
  service.set_images(services_.dir.server_state() / "images");
  return service;
}

void BootServers::prepare(const MachineConfig& machine, const netboot::Keeper::Done& done) {
  own_.serve(service_of("").SerializeAsString(),
             [this, done, relay = relay_of(machine)](const std::string& error) {
               if (!error.empty() || relay.empty()) return done(error);
               tell_relay(relay, service_of(relay).SerializeAsString(), done);
             });
}

void BootServers::tell_relay(const std::string& relay, const std::string& service,
                             const netboot::Keeper::Done& done) const {
  pb::ToHost::Call call;
  call.set_boot_service(service);
  services_.links.call(relay, std::move(call),
                       [done](const pb::Reply& reply) { done(reply.error()); });
}

void BootServers::retire(const pb::MetalConfig& former) {
  const auto ignore = [](const std::string&) {};
  if (config_.machines().empty()) own_.serve("", ignore);
  for (const Network& network : former.networks()) {
    if (!network.relay().empty() &&
        std::ranges::count(config_.networks(), network.relay(), &Network::relay) == 0)
      tell_relay(network.relay(), "", ignore);
  }
}

void BootServers::put_plan(const MachineConfig& machine, const pb::ImageVersion& image,
                           const std::string& token) const {
  const Network& network = config_.networks(static_cast<int>(machine.network()));
  pb::DisklessPlan plan;
  plan.set_name(machine.name());
  plan.set_mac(machine.mac());
  plan.set_ip(machine.ip());
  plan.set_prefix(parse_subnet(network.subnet()).prefix);
  plan.set_gateway(network.gateway());
  *plan.mutable_image() = image;
  plan.set_token(token);
  plan.set_host_config(host_config_for(machine.name(), machine.spec()));
  plan.set_is_relayed(!network.relay().empty());
  os::replace_file(netboot::plan_file(folder_, machine.mac()), plan.SerializeAsString());
}

void BootServers::withdraw_plan(const MachineConfig& machine) const {
  std::error_code ignored;
  std::filesystem::remove(netboot::plan_file(folder_, machine.mac()), ignored);
  std::filesystem::remove(netboot::progress_file(folder_, machine.mac()), ignored);
}

std::optional<pb::BootProgress> BootServers::progress_of(const MachineConfig& machine) const {
  const auto bytes = os::try_read_file(netboot::progress_file(folder_, machine.mac()));
  pb::BootProgress progress;
  if (!bytes || !progress.ParseFromString(*bytes)) return std::nullopt;
  progress.set_text(printable(progress.text().substr(0, 500)));
  return progress;
}

}  // namespace sublet::server
