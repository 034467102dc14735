#include "hostd/clusters/gateway.hpp"

#include <unistd.h>

#include <csignal>
#include <set>

#include "common/model/text.hpp"
#include "common/network/links.hpp"
#include "common/network/namespaces.hpp"
#include "common/os/account.hpp"
#include "common/os/machine.hpp"
#include "common/os/tcp.hpp"
#include "hostd/clusters/gateway_settings.hpp"
#include "hostd/clusters/services.hpp"

namespace sublet::hostd {
namespace {

using network::Links;

Nobody find_nobody() {
  const auto account = os::find_account("nobody");
  if (!account) fail("the host has no account nobody, as which a network's programs run");
  return {account->name, os::group_name(account->gid), account->gid};
}

// Each begins in the host's namespace, where its socket stays, so the names must be unique there.
std::string wireguard_link(const NetworkSite& site) { return site.tag + "w"; }
std::string openvpn_link(const NetworkSite& site) { return site.tag + "o"; }

// Where wireguard-go takes orders, whatever its namespace.
os::Path wireguard_socket(const NetworkSite& site) {
  return fmt::format("/var/run/wireguard/{}.sock", wireguard_link(site));
}

Service forwarder(const NetworkSite& site, const pb::NetworkPlan::Forward& forward) {
  return {site, fmt::format("ssh-{}", forward.port())};
}

bool is_udp_port_taken(unsigned port) {
  const std::string table = os::read_file("/proc/thread-self/net/udp");
  return std::ranges::any_of(split(table, '\n'), [port](std::string_view line) {
    const auto fields = words(line);
    return fields.size() > 1 && fields[1].ends_with(fmt::format(":{:04X}", port));
  });
}

// Peers have addresses of the network itself, so that no node needs a route to them.
void route_to_peers(const NetworkSite& site, Links& links, const pb::NetworkPlan::Vpn::Peer& peer,
                    bool present) {
  const Ipv4 address = parse_ipv4(peer.address());
  links.set_proxy(network::node_interface, address, present);
  if (!links.has(wireguard_link(site))) return;
  links.set_route(wireguard_link(site), {address, 32}, 0, present);
  for (const std::string& route : peer.routes())
    links.set_route(wireguard_link(site), parse_subnet(route), 0, present);
}

void stop_wireguard(const NetworkSite& site, Links& links) {
  Service(site, "wireguard-go").stop();
  links.remove(wireguard_link(site));
  std::filesystem::remove(wireguard_socket(site));
}

// Not in the network's own directory, which dnsmasq cannot enter once it is nobody.
os::Path lists_directory(const NetworkSite& site) {
  return os::Path("/run/sublet-names") / site.tag;
}

NodeLists write_lists(const NetworkSite& site, const pb::NetworkPlan& plan, const Nobody& reader) {
  const os::Path directory = lists_directory(site);
  os::make_directory(directory, 0750);
  if (::chown(directory.c_str(), 0, reader.gid) != 0)
    os::fail_errno("cannot open {} to dnsmasq", directory.string());
  NodeLists lists{directory / "leases", directory / "names"};
  os::replace_file(lists.leases, dnsmasq_leases(plan), 0644);
  os::replace_file(lists.names, dnsmasq_names(plan), 0644);
  return lists;
}

void run_names(const NetworkSite& site, const pb::NetworkPlan& plan, const os::Fd& space) {
  const Service dnsmasq(site, "dnsmasq");
  const Nobody nobody = find_nobody();
  const std::string settings = dnsmasq_settings(plan, nobody, write_lists(site, plan, nobody));
  // Running jobs' look-ups would fail during a restart.
  if (dnsmasq.runs_with(settings)) return dnsmasq.signal(SIGHUP);
  const std::string program = installed("dnsmasq", "dnsmasq-base");
  dnsmasq.prepare(settings);
  network::within(space, [&] {
    dnsmasq.start_daemon({program, "--conf-file=" + dnsmasq.settings_file().string()});
  });
}

// Through ordinary sockets of the host's. So the host neither forwards nor needs firewall rules,
// and a node's root cannot send from a port that only root may use.
void run_nat(const NetworkSite& site, const pb::NetworkPlan& plan, const os::Fd& space) {
  const Service slirp(site, "slirp4netns");
  Links links(space);
  if (!slirp.runs_with("")) {
    const std::string program = installed("slirp4netns", "slirp4netns");
    network::within(space, [] { load_rules(nat_rules()); });
    slirp.prepare("");
    slirp.start({program, "--disable-host-loopback", "--enable-sandbox", "--enable-seccomp",
                 fmt::format("--mtu={}", plan.mtu()), "--cidr=" + to_string(nat_subnet),
                 "--netns-type=path", site.gateway_namespace(), nat_interface},
                [&links] { return links.has(nat_interface); });
  }
  links.bring_up(nat_interface, plan.mtu());
  links.add_address(nat_interface, nat_address, nat_subnet.prefix);
  links.set_route(nat_interface, {}, nat_router, true);
}

void run_forwarder(const NetworkSite& site, const pb::NetworkPlan& plan,
                   const pb::NetworkPlan::Forward& forward, const os::Fd& space) {
  const Service service = forwarder(site, forward);
  if (service.runs_with(forward.address())) return;
  service.prepare(forward.address());
  const os::Fd socket = os::listen_on_port(plan.own_address().empty() ? "127.0.0.1" : "",
                                           static_cast<std::uint16_t>(forward.port()));
  network::within(space, [&] {
    service.start(
        {os::sibling_program("sublet-forward"), forward.address()}, [] { return true; },
        socket.get());
  });
}

void run_wireguard(const NetworkSite& site, const pb::NetworkPlan& plan, const os::Fd& space) {
  constexpr unsigned usual_mtu = 1420;
  const pb::NetworkPlan::Vpn& vpn = plan.gateway().wireguard();
  const std::string wg = installed("wg", "wireguard-tools");
  const std::string link = wireguard_link(site);
  const Service stand_in(site, "wireguard-go");
  Links links(space);
  Links hosts_links;
  if (!links.has(link)) {
    stop_wireguard(site, links);
    if (is_udp_port_taken(vpn.port())) fail("the host's UDP port {} is in use", vpn.port());
    if (!hosts_links.try_add_wireguard(link, space)) {
      const std::string program = installed("wireguard-go", "wireguard-go");
      stand_in.prepare("");
      stand_in.start({program, "--foreground", link},
                     [&] { return exists(wireguard_socket(site)); });
      hosts_links.move(link, space);
    }
  }
  const os::Path settings = site.directory / "wireguard";
  os::replace_file(settings, wireguard_settings(vpn));
  network::within(space, [&] { run_to_success({{wg, "syncconf", link, settings}}); });
  links.bring_up(link, std::min(plan.mtu(), usual_mtu));
  for (const auto& peer : vpn.peers()) route_to_peers(site, links, peer, true);
  // wireguard-go takes up to a second to notice that its interface is up.
  stand_in.await([&vpn] { return is_udp_port_taken(vpn.port()); });
}

void run_openvpn(const NetworkSite& site, const pb::NetworkPlan& plan) {
  const Service openvpn(site, "openvpn");
  const std::string link = openvpn_link(site);
  const std::string settings = openvpn_settings(plan, link, find_nobody());
  const os::Fd space = network::find_namespace(site.switch_namespace());
  Links links(space);
  if (!openvpn.runs_with(settings) || !links.has(link)) {
    const std::string program = installed("openvpn", "openvpn");
    Links hosts_links;
    openvpn.prepare(settings);
    openvpn.start({program, "--config", openvpn.settings_file()},
                  [&] { return hosts_links.has(link); });
    hosts_links.move(link, space);
  }
  links.bring_up(link, plan.mtu(), NetworkSite::bridge);
}

}  // namespace

void prune_gateway(const NetworkSite& site, const pb::NetworkPlan& before,
                   const pb::NetworkPlan& after) {
  if (const os::Fd space = network::find_namespace(site.gateway_namespace())) {
    Links links(space);
    for (const auto& peer : before.gateway().wireguard().peers()) {
      const auto is_it = [&peer](auto& other) { return other.key() == peer.key(); };
      if (links.has(network::node_interface) &&
          std::ranges::none_of(after.gateway().wireguard().peers(), is_it))
        route_to_peers(site, links, peer, false);
    }
    if (!after.gateway().has_wireguard()) stop_wireguard(site, links);
    if (!after.has_gateway()) links.remove(network::node_interface);
  }
  if (!after.has_gateway()) {
    Service::stop_all(site);
    remove_all(lists_directory(site));
    std::filesystem::remove(wireguard_socket(site));
    return network::unpin_namespace(site.gateway_namespace());
  }
  if (!after.gateway().has_openvpn()) Service(site, "openvpn").stop();
  for (const auto& forward : before.gateway().forwards()) {
    if (std::ranges::count(after.gateway().forwards(), forward.port(),
                           &pb::NetworkPlan::Forward::port) == 0)
      forwarder(site, forward).stop();
  }
}

void run_gateway(const NetworkSite& site, const pb::NetworkPlan& plan) {
  const pb::NetworkPlan::Gateway& gateway = plan.gateway();
  const os::Fd space = network::pin_namespace(site.gateway_namespace());
  const driver::GuestNetwork place = site.place_of(plan.gateway_address(), plan);
  network::plug_in(space, place);
  network::within(space, [] {
    network::tune("ipv4/ip_forward", "1");
    network::tune("ipv4/conf/all/arp_notify", "1");
    network::tune(fmt::format("ipv4/neigh/{}/proxy_delay", network::node_interface), "0");
  });
  if (gateway.nat()) run_nat(site, plan, space);
  run_names(site, plan, space);
  Links(space).announce(network::node_interface, place.mac);  // it may have been on another host
  for (const auto& forward : gateway.forwards()) run_forwarder(site, plan, forward, space);
  if (gateway.has_wireguard()) run_wireguard(site, plan, space);
  if (gateway.has_openvpn()) run_openvpn(site, plan);
}

}  // namespace sublet::hostd
