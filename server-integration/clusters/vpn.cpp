#include "server-integration/clusters/vpn.hpp"

#include "common/model/text.hpp"
#include "common/os/tcp.hpp"
#include "common/tls/certificate.hpp"
#include "common/tls/raw_keys.hpp"
#include "server-integration/clusters/erase_if.hpp"
#include "server-integration/clusters/members.hpp"
#include "server-integration/clusters/networks.hpp"
#include "server-integration/clusters/plans.hpp"

namespace sublet::server {
namespace {

constexpr std::size_t key_size = 32;
constexpr std::ptrdiff_t most_of_a_member = 16;
constexpr int most_routes = 16;
constexpr std::uint32_t wireguard_mtu = 1420;
constexpr std::chrono::years certificates_life{20};

// The caller, or for the owner any member.
std::string member_meant(pb::ClusterRecord& cluster, const std::string& named,
                         const Caller& caller) {
  std::string own = admit_caller(cluster, caller);
  if (named.empty() || named == own) return own;
  if (!is_clusters_owner(cluster, caller))
    fail(Fault::unauthorized, "only the cluster's owner may act for another member");
  if (find_member(cluster, named) == nullptr)
    fail(Fault::bad_value, "the cluster {} has no member '{}'", cluster.name(), printable(named));
  return named;
}

std::ptrdiff_t erase_key(pb::ClusterRecord& cluster, const std::string& member,
                         const std::string& device) {
  return erase_if(*cluster.mutable_vpn_keys(),
                  [&](auto& key) { return key.member() == member && key.device() == device; });
}

// A route draws the traffic of every node on the network.
void add_routes(pb::VpnKey& key, const pb::VpnKey& wish, const Batch& batch,
                const pb::ClusterRecord& cluster, const Caller& caller) {
  if (wish.peer().routes().empty()) return;
  const pb::Network& network = batch.virtual_clusters().networks().at(cluster.network()).network();
  if (network.owner() != caller.name)
    fail(Fault::unauthorized, "only the network's owner may join another network to it");
  if (key.is_openvpn() || !network.router().empty() || wish.peer().routes_size() > most_routes)
    fail(Fault::bad_value,
         "--route takes up to {} subnets, and needs WireGuard and a network without a router of "
         "the site's",
         most_routes);
  std::vector<Subnet> taken{parse_subnet(network.subnet())};
  for (const VirtualCluster* other : batch.virtual_clusters().clusters_on(cluster.network())) {
    for (const pb::VpnKey& granted :
         (other->record.job() == cluster.job() ? cluster : other->record).vpn_keys())
      std::ranges::transform(granted.peer().routes(), std::back_inserter(taken), parse_subnet);
  }
  for (const std::string& text : wish.peer().routes()) {
    const Subnet route = parse_subnet(text);
    if (!route.is_private() ||
        std::ranges::any_of(taken, std::bind_front(&Subnet::overlaps, route)))
      fail(Fault::bad_value, "{} has public addresses, or some that the network has already",
           to_string(route));
    taken.push_back(route);
    key.mutable_peer()->add_routes(to_string(route));
  }
}

std::string wireguard_configuration(pb::VpnKey& key, pb::NetworkRecord& record,
                                    const std::string& address) {
  pb::NetworkPlan::Vpn& server = *record.mutable_wireguard();
  if (server.private_key().empty())
    server.set_private_key(tls::wireguard_keys(tls::random_bytes(key_size)).secret);
  const tls::KeyPair keys = tls::wireguard_keys(tls::random_bytes(key_size));
  key.mutable_peer()->set_key(keys.shared);
  const pb::Network& network = record.network();
  // With a DNS line wg-quick would need resolvconf, and send all lookups to the cluster.
  return fmt::format(R"([Interface]
PrivateKey = {}
Address = {}/32
MTU = {}
# DNS = {}, {}

[Peer]
PublicKey = {}
Endpoint = {}
AllowedIPs = {}
PersistentKeepalive = 25
)",
                     keys.secret, key.peer().address(), std::min(network.mtu(), wireguard_mtu),
                     format_ipv4(gateway_address(network)), domain_of(network),
                     tls::wireguard_public_key(server.private_key()),
                     os::format_endpoint(address, static_cast<std::uint16_t>(server.port())),
                     network.subnet());
}

std::string fingerprint_of(const std::string& certificate) {
  std::vector<std::string> bytes;
  for (const unsigned char byte : tls::inspect(certificate).fingerprint)
    bytes.push_back(fmt::format("{:02X}", byte));
  return join(bytes, ":");
}

std::string openvpn_configuration(pb::VpnKey& key, pb::NetworkRecord& record,
                                  const std::string& address) {
  pb::NetworkPlan::Vpn& server = *record.mutable_openvpn();
  const pb::Network& network = record.network();
  if (server.private_key().empty()) {
    const tls::Identity identity =
        tls::make_identity(network.name(), tls::Purpose::server, certificates_life);
    server.set_private_key(identity.key);
    server.set_certificate(identity.certificate);
  }
  // OpenVPN lets in one client of each name at a time.
  const tls::Identity own =
      tls::make_identity(key.peer().address(), tls::Purpose::host, certificates_life);
  key.mutable_peer()->set_key(fingerprint_of(own.certificate));
  return fmt::format(R"(client
dev tap
remote {} {} udp
nobind
tun-mtu {}
ifconfig {} {}
peer-fingerprint {}
<key>
{}</key>
<cert>
{}</cert>
)",
                     address, server.port(), network.mtu(), key.peer().address(),
                     format_ipv4(parse_subnet(network.subnet()).mask()),
                     fingerprint_of(server.certificate()), own.key, own.certificate);
}

}  // namespace

Grant grant_vpn(Batch& batch, const VirtualCluster& cluster, const pb::VpnKey& wish,
                const Caller& caller) {
  ClusterRegistry& registry = batch.virtual_clusters();
  ClusterChange change{.cluster = cluster.record,
                       .network = registry.networks().at(cluster.record.network()),
                       .counters = registry.counters()};
  if (wish.is_openvpn()) check_may_forge_frames(change.network->network(), cluster.record);
  Grant grant;
  pb::VpnKey& key = grant.key;
  key.set_member(member_meant(change.cluster, wish.member(), caller));
  key.set_device(checked_name("device", wish.device()));
  key.set_is_openvpn(wish.is_openvpn());
  const std::string address = outside_address(batch, cluster.record.network());
  if (address.empty())
    fail(Fault::bad_state, "the cluster {} is not up yet", cluster.record.name());
  if (address == "127.0.0.1") {
    fail(Fault::bad_state,
         "its host opens no port to the network; a manager can give it the key `address`");
  }

  const auto is_same = [&key](auto& other) {
    return other.member() == key.member() && other.device() == key.device();
  };
  const auto earlier = std::ranges::find_if(cluster.record.vpn_keys(), is_same);
  key.mutable_peer()->set_address(earlier != cluster.record.vpn_keys().end()
                                      ? earlier->peer().address()
                                      : FreeAddresses(registry, *change.network).take_highest());
  erase_key(change.cluster, key.member(), key.device());
  if (std::ranges::count(change.cluster.vpn_keys(), key.member(), &pb::VpnKey::member) >=
      most_of_a_member)
    fail(Fault::exceeds_limits, "{} has {} keys, which is the most; revoke one", key.member(),
         most_of_a_member);
  add_routes(key, wish, batch, change.cluster, caller);

  pb::NetworkPlan::Vpn& server =
      key.is_openvpn() ? *change.network->mutable_openvpn() : *change.network->mutable_wireguard();
  // While nobody uses it, it moves on to another port, in case that was why it did not start.
  const auto uses_it = [&key](const VirtualCluster* other) {
    return std::ranges::count(other->record.vpn_keys(), key.is_openvpn(), &pb::VpnKey::is_openvpn) >
           0;
  };
  if (std::ranges::none_of(registry.clusters_on(cluster.record.network()), uses_it))
    server.set_port(take_port(batch, change.counters));
  grant.configuration = fmt::format("# The cluster {}, for the {} of {}.\n", cluster.record.name(),
                                    key.device(), key.member()) +
                        (key.is_openvpn() ? openvpn_configuration : wireguard_configuration)(
                            key, *change.network, address);
  *change.cluster.add_vpn_keys() = key;
  registry.put(std::move(change));
  return grant;
}

void revoke_vpn(Batch& batch, const VirtualCluster& cluster, const pb::VpnKey& wish,
                const Caller& caller) {
  pb::ClusterRecord record = cluster.record;
  const std::string member = member_meant(record, wish.member(), caller);
  if (erase_key(record, member, lower_case(wish.device())) == 0) {
    fail(Fault::bad_value, "{} has no key for a device '{}'; see `sublet cluster show {}`", member,
         printable(wish.device()), record.name());
  }
  batch.virtual_clusters().put(std::move(record));
}

}  // namespace sublet::server
