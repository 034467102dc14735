#include "hostd/clusters/gateway_settings.hpp"

#include "common/model/error.hpp"
#include "common/network/links.hpp"

namespace sublet::hostd {

// It answers only the nodes that it knows, so it can stand beside a site's own DHCP server.
std::string dnsmasq_settings(const pb::NetworkPlan& plan, const Nobody& nobody,
                             const NodeLists& lists) {
  const Subnet subnet = parse_subnet(plan.subnet());
  std::string text =
      fmt::format(R"(user={0}
group={1}
pid-file=
quiet-dhcp
leasefile-ro
domain={2}
local=/{2}/
domain-needed
dhcp-range={3},static,{4},infinite
dhcp-authoritative
dhcp-ignore=tag:!known
dhcp-ignore-names
dhcp-lease-max=65536
dhcp-option=option:router,{5}
dhcp-option=option:domain-search,{2}
dhcp-option-force=option:mtu,{6}
host-record=gateway.{2},gateway,{7}
dhcp-hostsfile={8}
addn-hosts={9}
)",
                  nobody.user, nobody.group, plan.domain(), format_ipv4(subnet.base),
                  format_ipv4(subnet.mask()), plan.router(), plan.mtu(), plan.gateway_address(),
                  lists.leases.string(), lists.names.string());
  // With a way out, the host's /etc/hosts and name servers answer for the rest.
  if (plan.gateway().nat()) {
    text += fmt::format("no-resolv\nserver={}\n", format_ipv4(nat_name_server));
  } else if (plan.router() == plan.gateway_address()) {
    text += "no-resolv\nno-hosts\nlocal=/#/\n";
  } else if (const os::Path servers = "/run/systemd/resolve/resolv.conf"; exists(servers)) {
    // The address in /etc/resolv.conf is on the host's loopback.
    text += fmt::format("resolv-file={}\n", servers.string());
  }
  return text;
}

std::string dnsmasq_leases(const pb::NetworkPlan& plan) {
  std::string text;
  for (const pb::NetworkPlan::Lease& lease : plan.gateway().leases()) {
    text += fmt::format("{},{},{}\n", mac_for(parse_ipv4(lease.address())), lease.address(),
                        lease.names(0));
  }
  return text;
}

std::string dnsmasq_names(const pb::NetworkPlan& plan) {
  std::string text;
  for (const pb::NetworkPlan::Lease& lease : plan.gateway().leases()) {
    for (const std::string& name : lease.names())
      text += fmt::format("{0} {1}.{2} {1}\n", lease.address(), name, plan.domain());
  }
  return text;
}

// WireGuard leads to the cluster and no further. A cloud's metadata address holds the host's
// secrets.
std::string nat_rules() {
  return fmt::format(R"(flush ruleset
table ip gateway {{
  chain forward {{
    type filter hook forward priority filter
    oifname "{0}" iifname != "{1}" reject
    oifname "{0}" ip daddr 169.254.0.0/16 reject
  }}
  chain translate {{
    type nat hook postrouting priority srcnat
    oifname "{0}" masquerade
  }}
}}
)",
                     nat_interface, network::node_interface);
}

std::string wireguard_settings(const pb::NetworkPlan::Vpn& vpn) {
  std::string text =
      fmt::format("[Interface]\nPrivateKey = {}\nListenPort = {}\n", vpn.private_key(), vpn.port());
  for (const pb::NetworkPlan::Vpn::Peer& peer : vpn.peers()) {
    text += fmt::format("[Peer]\nPublicKey = {}\nAllowedIPs = {}/32\n", peer.key(), peer.address());
    for (const std::string& route : peer.routes()) text += fmt::format("AllowedIPs = {}\n", route);
  }
  return text;
}

// Each end knows the other by its certificate's fingerprint, so there is no authority to keep.
std::string openvpn_settings(const pb::NetworkPlan& plan, const std::string& interface,
                             const Nobody& nobody) {
  const pb::NetworkPlan::Vpn& vpn = plan.gateway().openvpn();
  std::string fingerprints;
  for (const pb::NetworkPlan::Vpn::Peer& peer : vpn.peers()) fingerprints += peer.key() + "\n";
  return fmt::format(R"(mode server
tls-server
proto {}
port {}
multihome
dev {}
dev-type tap
tun-mtu {}
client-to-client
keepalive 2 10
dh none
user {}
group {}
persist-key
persist-tun
verb 0
<key>
{}</key>
<cert>
{}</cert>
<peer-fingerprint>
{}</peer-fingerprint>
)",
                     plan.own_address().find(':') == std::string::npos ? "udp4" : "udp6",
                     vpn.port(), interface, plan.mtu(), nobody.user, nobody.group,
                     vpn.private_key(), vpn.certificate(), fingerprints);
}

}  // namespace sublet::hostd
