#include "hostd/clusters/switch.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include "common/model/text.hpp"
#include "common/network/links.hpp"
#include "common/network/namespaces.hpp"
#include "common/os/log.hpp"
#include "common/os/script.hpp"
#include "hostd/clusters/gateway.hpp"
#include "hostd/clusters/services.hpp"

namespace sublet::hostd {
namespace {

constexpr const char* uplink = "uplink";
constexpr std::chrono::seconds patience_with_hook{60};

// A reload makes a new Host while the old one's work may still go on.
os::Fd lock(const NetworkSite& site) {
  os::Fd directory = os::open_file(site.directory, O_RDONLY | O_DIRECTORY);
  if (::flock(directory.get(), LOCK_EX) != 0) os::fail_errno("cannot lock a network's directory");
  return directory;
}

// Nothing is there that this plan lacks: it is written after the removals, and before the rest.
os::Path applied_file(const NetworkSite& site) { return site.directory / "applied"; }

pb::NetworkPlan applied_plan(const NetworkSite& site) {
  pb::NetworkPlan plan;
  if (!plan.ParseFromString(os::try_read_file(applied_file(site)).value_or(""))) plan.Clear();
  return plan;
}

// A host that has no address is the only one.
bool has_uplink(const pb::NetworkPlan& plan) {
  return plan.is_vlan() || !plan.own_address().empty();
}

std::string without_guard(const NetworkSite& site) {
  return fmt::format("table inet {0}\ndelete table inet {0}\n", site.tag);
}

// VXLAN itself takes a frame from anyone who can send the host a datagram. The id is the three
// bytes at 12 in one.
std::string guard(const NetworkSite& site, const pb::NetworkPlan& plan) {
  const std::string ours = fmt::format("udp dport {} @th,96,24 {}", plan.vxlan_port(), plan.id());
  const std::vector<std::string> peers(plan.peers().begin(), plan.peers().end());
  const bool is_ipv6 = plan.own_address().find(':') != std::string::npos;
  const std::string admission =
      fmt::format("{} udp sport <= {} {} saddr {{ {} }} accept", ours,
                  network::vxlan_source_ports.last, is_ipv6 ? "ip6" : "ip", join(peers, ", "));
  return without_guard(site) + fmt::format(R"(table inet {} {{
  chain guard {{
    type filter hook input priority filter
    {}
    {} drop
  }}
}}
)",
                                           site.tag, peers.empty() ? "" : admission, ours);
}

void run_hook(const NetworkSite& site, const std::string& verb, const pb::NetworkPlan& plan,
              const std::stop_token& stop) {
  if (site.config.network_hook.empty()) return;
  os::check_trusted_script(site.config.network_hook);
  const os::ScriptResult result = os::run_script(
      {.arguments = {site.config.network_hook, verb, plan.is_vlan() ? "vlan" : "vxlan",
                     std::to_string(plan.id()), plan.name(), site.host, site.config.trunk},
       .environment = {"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"},
       .limit = patience_with_hook},
      stop);
  if (result.failure.empty()) return;
  const std::string last_words = result.output.last_line();
  fail("the network_hook {}{}{}", result.failure, last_words.empty() ? "" : ": ", last_words);
}

void connect_to_others(const NetworkSite& site, const pb::NetworkPlan& plan, const os::Fd& space,
                       const std::stop_token& stop) {
  network::Links links(space);
  if (!plan.is_vlan()) load_rules(guard(site, plan));
  if (!links.has(uplink)) {
    if (plan.is_vlan() && site.config.trunk.empty()) fail("the host has no trunk for a VLAN");
    run_hook(site, "attach", plan, stop);
    if (plan.is_vlan()) {
      network::Links().add_vlan(uplink, space, static_cast<std::uint16_t>(plan.id()),
                                site.config.trunk);
    } else {
      network::Links().add_vxlan(uplink, space, plan.id(),
                                 static_cast<std::uint16_t>(plan.vxlan_port()), plan.own_address());
    }
  }
  links.bring_up(uplink, plan.mtu(), NetworkSite::bridge);
  for (const std::string& peer : plan.peers()) links.set_peer(uplink, peer, true);
}

}  // namespace

driver::GuestNetwork NetworkSite::place_of(const std::string& address,
                                           const pb::NetworkPlan& plan) const {
  return {.bridge = bridge,
          .ip = address,
          .prefix = parse_subnet(plan.subnet()).prefix,
          .gateway = address == plan.router() ? "" : plan.router(),
          .mac = mac_for(parse_ipv4(address)),
          .switch_namespace = switch_namespace(),
          .mtu = plan.mtu(),
          .name_server = plan.gateway_address(),
          .domain = plan.domain()};
}

void build_network(const NetworkSite& site, const pb::NetworkPlan& plan,
                   const std::stop_token& stop) {
  const os::Fd held = lock(site);
  const pb::NetworkPlan before = applied_plan(site);
  const os::Fd space = network::pin_namespace(site.switch_namespace());
  network::Links links(space);
  for (const std::string& peer : before.peers()) {
    if (links.has(uplink) && std::ranges::count(plan.peers(), peer) == 0)
      links.set_peer(uplink, peer, false);
  }
  prune_gateway(site, before, plan);
  os::replace_file(applied_file(site), plan.SerializeAsString());

  links.add_bridge(NetworkSite::bridge);
  links.bring_up(NetworkSite::bridge, plan.mtu());
  if (has_uplink(plan)) connect_to_others(site, plan, space, stop);
  if (plan.has_gateway()) run_gateway(site, plan);
}

void dismantle_network(const NetworkSite& site, const std::stop_token& stop) {
  if (!exists(site.directory)) return;
  const os::Fd held = lock(site);
  const pb::NetworkPlan plan = applied_plan(site);
  prune_gateway(site, plan, {});
  // The namespace would take it along, but only after a while, and its id may be wanted at once.
  if (const os::Fd space = network::find_namespace(site.switch_namespace()))
    network::Links(space).remove(uplink);
  network::unpin_namespace(site.switch_namespace());
  try {
    if (has_uplink(plan) && !plan.is_vlan()) load_rules(without_guard(site));
    if (has_uplink(plan)) run_hook(site, "detach", plan, stop);
  } catch (const Error& error) {
    if (stop.stop_requested()) throw;
    log::warning("leaving the network {}: {}", plan.name(), error.what());
  }
  remove_all(site.directory);
}

}  // namespace sublet::hostd
