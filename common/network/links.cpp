#include "common/network/links.hpp"

// The C library's header goes first, or the kernel's would define the same names.
#include <net/if.h>
//
#include <arpa/inet.h>
#include <linux/if_link.h>
#include <linux/veth.h>
#include <net/ethernet.h>
#include <netinet/ether.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <sys/ioctl.h>

#include <functional>

#include "common/network/namespaces.hpp"

namespace sublet::network {
namespace {

// That a bridge remembers. A node can send from any number of them.
constexpr std::uint32_t most_addresses = 16384;

constexpr int create = NLM_F_CREATE | NLM_F_EXCL;

ifreq request_about(const std::string& name) {
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  return request;
}

ether_addr parse_mac(const std::string& text) {
  ether_addr mac{};
  if (::ether_aton_r(text.c_str(), &mac) == nullptr) fail("'{}' is no MAC address", text);
  return mac;
}

// In network order: 4 bytes or 16.
std::string packed(const std::string& address) {
  const bool is_ipv6 = address.find(':') != std::string::npos;
  std::string bytes(is_ipv6 ? sizeof(in6_addr) : sizeof(in_addr), '\0');
  if (::inet_pton(is_ipv6 ? AF_INET6 : AF_INET, address.c_str(), bytes.data()) != 1)
    fail("'{}' is not a numeric address", address);
  return bytes;
}

}  // namespace

class Links::Message {
 public:
  template <class Header>
  Message(int type, int flags, const Header& header) : raw_(nlmsg_alloc_simple(type, flags)) {
    append(header);
  }

  // For a new link of that kind, with what `data` adds as the kind's own attributes.
  Message(const std::string& name, const std::string& kind,
          const std::function<void(Message&)>& data)
      : Message(RTM_NEWLINK, create, ifinfomsg{}) {
    put_text(IFLA_IFNAME, name);
    nest(IFLA_LINKINFO, [&] {
      put_text(IFLA_INFO_KIND, kind);
      if (data) nest(IFLA_INFO_DATA, [&] { data(*this); });
    });
  }

  template <class Header>
  void append(Header header) {
    check(raw_ ? nlmsg_append(raw_.get(), &header, sizeof header, NLMSG_ALIGNTO) : -NLE_NOMEM);
  }
  template <class Value>
  void put(int type, Value value) {
    check(nla_put(raw_.get(), type, sizeof value, &value));
  }
  void put_bytes(int type, std::string_view bytes) {
    check(nla_put(raw_.get(), type, static_cast<int>(bytes.size()), bytes.data()));
  }
  void put_text(int type, const std::string& text) { put_bytes(type, text + '\0'); }
  void nest(int type, const std::function<void()>& contents) {
    nlattr* start = nla_nest_start(raw_.get(), type);
    check(start == nullptr ? -NLE_NOMEM : 0);
    contents();
    nla_nest_end(raw_.get(), start);
  }
  nl_msg* get() const { return raw_.get(); }

 private:
  struct Free {
    void operator()(nl_msg* message) const { nlmsg_free(message); }
  };

  static void check(int result) {
    if (result < 0) fail("cannot make a netlink message: {}", nl_geterror(result));
  }

  std::unique_ptr<nl_msg, Free> raw_;
};

void Links::Close::operator()(nl_sock* socket) const { nl_socket_free(socket); }

Links::Links() : socket_(nl_socket_alloc()) {
  if (const int error = socket_ ? nl_connect(socket_.get(), NETLINK_ROUTE) : -NLE_NOMEM)
    fail("cannot open netlink: {}", nl_geterror(error));
}

// A socket stays in the namespace in which it was made.
Links::Links(const os::Fd& space) {
  within(space, [this] { socket_ = std::move(Links().socket_); });
}

int Links::try_send(const Message& message) {
  const int sent = nl_send_auto(socket_.get(), message.get());
  return -(sent < 0 ? sent : nl_wait_for_ack(socket_.get()));
}

void Links::send(const Message& message, const std::string& action) {
  const int error = try_send(message);
  const bool adds = (nlmsg_hdr(message.get())->nlmsg_flags & NLM_F_CREATE) != 0;
  if (error == 0 || error == (adds ? NLE_EXIST : NLE_OBJ_NOTFOUND)) return;
  fail("cannot {}: {}", action, nl_geterror(error));
}

bool Links::has(const std::string& name) const {
  ifreq request = request_about(name);
  return ::ioctl(nl_socket_get_fd(socket_.get()), SIOCGIFINDEX, &request) == 0;
}

int Links::index_of(const std::string& name) const {
  ifreq request = request_about(name);
  if (::ioctl(nl_socket_get_fd(socket_.get()), SIOCGIFINDEX, &request) != 0)
    os::fail_errno("cannot find the interface {}", name);
  return request.ifr_ifindex;
}

unsigned Links::mtu_of(const std::string& name) const {
  ifreq request = request_about(name);
  if (::ioctl(nl_socket_get_fd(socket_.get()), SIOCGIFMTU, &request) != 0)
    os::fail_errno("cannot find the interface {}", name);
  return request.ifr_mtu;
}

// With no querier on the network, snooping would only lose multicast.
void Links::add_bridge(const std::string& name) {
  send({name, "bridge",
        [](Message& data) {
          constexpr int most_learned = 49;  // IFLA_BR_FDB_MAX_LEARNED, which Linux has from 6.7 on
          data.put<std::uint8_t>(IFLA_BR_MCAST_SNOOPING, 0);
          data.put(most_learned, most_addresses);
        }},
       "make a bridge");
}

void Links::add_vxlan(const std::string& name, const os::Fd& space, std::uint32_t id,
                      std::uint16_t port, const std::string& own_address) {
  const std::string local = packed(own_address);
  Message message(name, "vxlan", [&](Message& data) {
    data.put(IFLA_VXLAN_ID, id);
    data.put(IFLA_VXLAN_LIMIT, most_addresses);
    data.put(IFLA_VXLAN_PORT, htons(port));
    data.put(IFLA_VXLAN_PORT_RANGE, ifla_vxlan_port_range{htons(vxlan_source_ports.first),
                                                          htons(vxlan_source_ports.last)});
    data.put_bytes(local.size() == sizeof(in_addr) ? IFLA_VXLAN_LOCAL : IFLA_VXLAN_LOCAL6, local);
  });
  message.put(IFLA_NET_NS_FD, space.get());
  const int error = try_send(message);
  if (error == NLE_EXIST) fail("something else on the host uses the VXLAN id {}", id);
  if (error == NLE_OPNOTSUPP) fail("the host's kernel has no VXLAN");
  if (error != 0) fail("cannot make the VXLAN {}: {}", id, nl_geterror(error));
}

void Links::add_vlan(const std::string& name, const os::Fd& space, std::uint16_t id,
                     const std::string& trunk) {
  Message message(name, "vlan", [id](Message& data) { data.put(IFLA_VLAN_ID, id); });
  message.put(IFLA_LINK, index_of(trunk));
  message.put(IFLA_NET_NS_FD, space.get());
  const int error = try_send(message);
  if (error == NLE_EXIST) fail("the host has an interface of its own for VLAN {} on {}", id, trunk);
  if (error == NLE_OPNOTSUPP) fail("the host's kernel has no 802.1Q");
  if (error != 0) fail("cannot make the VLAN {} on {}: {}", id, trunk, nl_geterror(error));
}

bool Links::try_add_wireguard(const std::string& name, const os::Fd& space) {
  Message message(name, "wireguard", nullptr);
  message.put(IFLA_NET_NS_FD, space.get());
  const int error = try_send(message);
  if (error != 0 && error != NLE_OPNOTSUPP)
    fail("cannot make a WireGuard interface: {}", nl_geterror(error));
  return error == 0;
}

void Links::add_port(const std::string& bridge, const os::Fd& space, const std::string& mac,
                     unsigned mtu) {
  Message message("port%d", "veth", [&](Message& data) {
    data.nest(VETH_INFO_PEER, [&] {
      data.append(ifinfomsg{});
      data.put_text(IFLA_IFNAME, node_interface);
      data.put(IFLA_ADDRESS, parse_mac(mac));
      data.put(IFLA_MTU, mtu);
      data.put(IFLA_NET_NS_FD, space.get());
    });
  });
  message.put(IFLA_MTU, mtu);
  message.put(IFLA_MASTER, index_of(bridge));
  auto& header = *static_cast<ifinfomsg*>(nlmsg_data(nlmsg_hdr(message.get())));
  header.ifi_flags = header.ifi_change = IFF_UP;
  send(message, "add a port to the bridge");
}

void Links::move(const std::string& name, const os::Fd& space) {
  Message message(RTM_SETLINK, 0, ifinfomsg{.ifi_index = index_of(name)});
  message.put(IFLA_NET_NS_FD, space.get());
  send(message, "move the interface " + name);
}

void Links::bring_up(const std::string& name, unsigned mtu, const std::string& bridge) {
  Message message(
      RTM_SETLINK, 0,
      ifinfomsg{.ifi_index = index_of(name), .ifi_flags = IFF_UP, .ifi_change = IFF_UP});
  if (mtu > 0) message.put(IFLA_MTU, mtu);
  if (!bridge.empty()) message.put(IFLA_MASTER, index_of(bridge));
  send(message, fmt::format("bring up the interface {}", name));
}

void Links::remove(const std::string& name) {
  Message message(RTM_DELLINK, 0, ifinfomsg{});
  message.put_text(IFLA_IFNAME, name);
  if (const int error = try_send(message); error != 0 && error != NLE_NODEV)
    fail("cannot remove the interface {}: {}", name, nl_geterror(error));
}

// With arp_notify, the kernel does so whenever the hardware address is set.
void Links::announce(const std::string& name, const std::string& mac) {
  Message message(RTM_SETLINK, 0, ifinfomsg{.ifi_index = index_of(name)});
  message.put(IFLA_ADDRESS, parse_mac(mac));
  send(message, "announce the interface " + name);
}

void Links::add_address(const std::string& name, Ipv4 address, unsigned prefix) {
  Message message(RTM_NEWADDR, create,
                  ifaddrmsg{.ifa_family = AF_INET,
                            .ifa_prefixlen = static_cast<std::uint8_t>(prefix),
                            .ifa_index = static_cast<std::uint32_t>(index_of(name))});
  message.put(IFA_LOCAL, htonl(address));
  const Subnet subnet{address, prefix};
  message.put(IFA_BROADCAST, htonl(address | ~subnet.mask()));
  send(message, "take the address " + format_ipv4(address));
}

void Links::set_route(const std::string& name, Subnet subnet, Ipv4 via, bool present) {
  const std::uint8_t scope = via == 0 ? RT_SCOPE_LINK : RT_SCOPE_UNIVERSE;
  Message message(present ? RTM_NEWROUTE : RTM_DELROUTE, present ? create : 0,
                  rtmsg{.rtm_family = AF_INET,
                        .rtm_dst_len = static_cast<std::uint8_t>(subnet.prefix),
                        .rtm_table = RT_TABLE_MAIN,
                        .rtm_protocol = RTPROT_STATIC,
                        .rtm_scope = scope,
                        .rtm_type = RTN_UNICAST});
  message.put(RTA_DST, htonl(subnet.base));
  message.put(RTA_OIF, index_of(name));
  if (via != 0) message.put(RTA_GATEWAY, htonl(via));
  send(message, "set the route to " + to_string(subnet));
}

void Links::set_proxy(const std::string& name, Ipv4 address, bool present) {
  Message message(present ? RTM_NEWNEIGH : RTM_DELNEIGH, present ? NLM_F_CREATE : 0,
                  ndmsg{.ndm_family = AF_INET,
                        .ndm_ifindex = index_of(name),
                        .ndm_state = NUD_PERMANENT,
                        .ndm_flags = NTF_PROXY});
  message.put(NDA_DST, htonl(address));
  send(message, "answer ARP for " + format_ipv4(address));
}

void Links::set_peer(const std::string& name, const std::string& host_address, bool present) {
  Message message(present ? RTM_NEWNEIGH : RTM_DELNEIGH, present ? NLM_F_CREATE | NLM_F_APPEND : 0,
                  ndmsg{.ndm_family = AF_BRIDGE,
                        .ndm_ifindex = index_of(name),
                        .ndm_state = NUD_PERMANENT,
                        .ndm_flags = NTF_SELF});
  message.put(NDA_LLADDR, ether_addr{});
  message.put_bytes(NDA_DST, packed(host_address));
  send(message, "set the VXLAN peer " + host_address);
}

void plug_in(const os::Fd& space, const driver::GuestNetwork& network) {
  Links own(space);
  if (!own.has(node_interface)) {
    const os::Fd switch_space = find_namespace(network.switch_namespace);
    if (!switch_space) fail("the host has left the cluster's network");
    Links(switch_space).add_port(network.bridge, space, network.mac, network.mtu);
  }
  own.bring_up("lo");
  own.bring_up(node_interface);
  own.add_address(node_interface, parse_ipv4(network.ip), network.prefix);
  if (!network.gateway.empty())
    own.set_route(node_interface, {}, parse_ipv4(network.gateway), true);
}

}  // namespace sublet::network
