#include "server-integration/clusters/networks.hpp"

#include "common/model/text.hpp"

namespace sublet::server {
namespace {

constexpr std::uint32_t last_vlan = 4094;
constexpr std::uint32_t ethernet_mtu = 1500;

Range range_in(const Settings& settings, std::string_view attribute) {
  const std::string_view text = settings.server.text(attribute);
  if (text == "none")
    fail(Fault::unauthorized, "the server's {} is none; ask a manager", attribute);
  return parse_range(text, {1, UINT32_MAX});
}

// In turn, so that one which has just come free rests for as long as it can.
std::optional<std::uint32_t> next_free(Range pool, std::uint32_t last,
                                       const std::set<std::uint32_t>& taken) {
  for (std::uint64_t left = pool.last + 1ULL - std::min(pool.first, pool.last + 1); left > 0;
       --left) {
    last = pool.contains(last + 1) ? last + 1 : pool.first;
    if (!taken.contains(last)) return last;
  }
  return std::nullopt;
}

std::set<std::uint32_t> ids_in_use(const ClusterRegistry& registry, bool of_vlans) {
  std::set<std::uint32_t> ids;
  for (const auto& [serial, record] : registry.networks()) {
    if (record.network().is_vlan() == of_vlans) ids.insert(record.network().id());
  }
  return ids;
}

// The least that any host could carry, so that the network can grow to all of them.
std::uint32_t mtu_for(const Batch& batch, bool is_vlan) {
  constexpr std::uint32_t vxlan_over_ipv4 = 50;
  constexpr std::uint32_t vxlan_over_ipv6 = 70;
  constexpr std::uint32_t least = 576;
  std::optional<std::uint32_t> mtu;
  for (const auto& [name, host] : batch.hosts()) {
    const pb::Fabric& fabric = host.description.fabric();
    const std::uint32_t carried = is_vlan ? fabric.trunk_mtu() : fabric.mtu();
    std::uint32_t headers =
        fabric.address().find(':') == std::string::npos ? vxlan_over_ipv4 : vxlan_over_ipv6;
    if (is_vlan) headers = 0;
    if (carried >= least + headers) mtu = std::min(mtu.value_or(UINT32_MAX), carried - headers);
  }
  return mtu.value_or(is_vlan ? ethernet_mtu : ethernet_mtu - vxlan_over_ipv4);
}

void check_sites_vlan(const Batch& batch, pb::Network& wish, const Caller& caller) {
  if (!is_manager(batch.settings(), caller))
    fail(Fault::unauthorized, "only a manager may name one of the site's VLANs");
  if (wish.id() > last_vlan) fail(Fault::bad_value, "a VLAN's id is from 1 to {}", last_vlan);
  if (ids_in_use(batch.virtual_clusters(), true).contains(wish.id()))
    fail(Fault::bad_value, "another network has the VLAN {}", wish.id());
  if (wish.subnet().empty() || wish.addresses().empty()) {
    fail(Fault::bad_value,
         "a VLAN of the site's needs its --subnet, and the --addresses in it that nothing else "
         "uses");
  }
  const Subnet subnet = parse_subnet(wish.subnet());
  const Range range = parse_address_range(wish.addresses());
  if (!subnet.addresses().contains(range.first) || !subnet.addresses().contains(range.last))
    fail(Fault::bad_value, "the addresses {} are not all in {}", wish.addresses(), wish.subnet());
  wish.set_is_vlan(true);
  if (wish.router().empty()) return;
  const Ipv4 router = parse_ipv4(wish.router());
  if (!subnet.addresses().contains(router) || range.contains(router))
    fail(Fault::bad_value, "the router must be in {}, and outside the addresses", wish.subnet());
  if (wish.nat()) fail(Fault::bad_value, "give either a router or NAT");
  wish.set_router(format_ipv4(router));
}

void take_id(const Batch& batch, pb::Network& wish, pb::NetworkCounters& counters) {
  const Attributes& server = batch.settings().server;
  if (!wish.addresses().empty() || !wish.router().empty())
    fail(Fault::bad_value, "--addresses and --router are for one of the site's VLANs; add --vlan");
  if (wish.subnet().empty()) wish.set_subnet(std::string(server.text("network_subnet")));
  if (!parse_subnet(wish.subnet()).is_private()) {
    fail(Fault::bad_value,
         "{} has public addresses; take part of 10.0.0.0/8, 172.16.0.0/12 or 192.168.0.0/16",
         wish.subnet());
  }
  wish.set_is_vlan(server.text("network_transport") == "vlan");
  Range pool = range_in(batch.settings(), "network_ids");
  if (wish.is_vlan()) pool.last = std::min(pool.last, last_vlan);
  const auto id =
      next_free(pool, counters.last_id(), ids_in_use(batch.virtual_clusters(), wish.is_vlan()));
  if (!id) {
    fail(Fault::exceeds_limits,
         "no id of the server's network_ids is free; wait for a cluster's end, or ask a manager");
  }
  wish.set_id(*id);
  counters.set_last_id(*id);
}

Range addresses_of(const pb::Network& network) {
  return network.addresses().empty() ? parse_subnet(network.subnet()).addresses()
                                     : parse_address_range(network.addresses());
}

}  // namespace

pb::NetworkRecord new_network(const Batch& batch, pb::Network wish, const Caller& caller,
                              pb::NetworkCounters& counters) {
  const Attributes& server = batch.settings().server;
  if (wish.nat() && !server.flag("network_nat") && !is_manager(batch.settings(), caller))
    fail(Fault::unauthorized, "the server's network_nat is off; ask a manager for a network");
  wish.id() == 0 ? take_id(batch, wish, counters) : check_sites_vlan(batch, wish, caller);
  wish.set_subnet(to_string(parse_subnet(wish.subnet())));
  wish.set_owner(caller.name);
  wish.set_mtu(mtu_for(batch, wish.is_vlan()));

  pb::NetworkRecord record;
  counters.set_last_serial(counters.last_serial() + 1);
  record.set_serial(counters.last_serial());
  record.set_vxlan_port(range_in(batch.settings(), "vxlan_port").first);
  *record.mutable_network() = std::move(wish);
  return record;
}

bool may_join(const pb::Network& network, const Caller& caller) {
  return network.owner() == caller.name || std::ranges::count(network.users(), caller.name) > 0 ||
         std::ranges::find_first_of(network.groups(), caller.groups) != network.groups().end();
}

Ipv4 gateway_address(const pb::Network& network) { return addresses_of(network).first; }

FreeAddresses::FreeAddresses(const ClusterRegistry& registry, const pb::NetworkRecord& network)
    : network_(network.network().subnet()),
      left_(addresses_of(network.network())),
      taken_{left_.first} {
  for (const VirtualCluster* cluster : registry.clusters_on(network.serial())) {
    for (const ClusterNode& node : cluster->record.nodes())
      taken_.insert(parse_ipv4(node.address()));
    for (const pb::VpnKey& key : cluster->record.vpn_keys())
      taken_.insert(parse_ipv4(key.peer().address()));
  }
}

std::string FreeAddresses::take_lowest() { return take(left_.first, 1); }
std::string FreeAddresses::take_highest() { return take(left_.last, -1); }

std::string FreeAddresses::take(Ipv4& end, int step) {
  for (; left_.first <= left_.last; end += step) {
    if (taken_.insert(end).second) return format_ipv4(end);
  }
  fail(Fault::exceeds_limits, "the network {} has too few free addresses; use a larger subnet",
       network_);
}

std::uint32_t take_port(const Batch& batch, pb::NetworkCounters& counters) {
  std::set<std::uint32_t> taken;
  for (const auto& [serial, network] : batch.virtual_clusters().networks())
    taken.insert({network.wireguard().port(), network.openvpn().port()});
  for (const auto& [founder, cluster] : batch.virtual_clusters().clusters())
    taken.insert(cluster.record.ssh_port());
  const auto port =
      next_free(range_in(batch.settings(), "network_ports"), counters.last_port(), taken);
  if (!port)
    fail(Fault::exceeds_limits, "no port of the server's network_ports is free; ask a manager");
  counters.set_last_port(*port);
  return *port;
}

void check_allowance(const Settings& settings, const Caller& caller, std::ptrdiff_t count,
                     std::string_view thing) {
  const std::int64_t most = settings.server.number("max_user_clusters");
  if (count < most || is_manager(settings, caller)) return;
  fail(Fault::exceeds_limits,
       "the server has max_user_clusters = {}, and you have that many {}s; delete one first", most,
       thing);
}

void check_may_forge_frames(const pb::Network& network, const pb::ClusterRecord& cluster) {
  if (network.addresses().empty() || network.owner() == cluster.owner()) return;
  fail(Fault::unauthorized,
       "the network {} is one of the site's own, where only {} may have whole disks, sealed "
       "clusters or OpenVPN",
       network.name(), printable(network.owner()));
}

}  // namespace sublet::server
