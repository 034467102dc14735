// Interfaces, addresses and routes, through netlink. Every call blocks, throws when the kernel
// refuses, and can be repeated.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "common/driver/guest_network.hpp"
#include "common/model/subnet.hpp"

struct nl_sock;

namespace sublet::network {

// What a node, and a network's gateway, call their end.
constexpr const char* node_interface = "eth0";

// VXLAN is sent from ports that only root can bind, so that no user's program can pass for it.
constexpr Range vxlan_source_ports{512, 1023};

class Links {
 public:
  // Of the calling thread's namespace, or of this one.
  Links();
  explicit Links(const os::Fd& space);

  bool has(const std::string& name) const;
  unsigned mtu_of(const std::string& name) const;

  void add_bridge(const std::string& name);
  // These appear in `space`, but send and receive through our own namespace.
  void add_vxlan(const std::string& name, const os::Fd& space, std::uint32_t id, std::uint16_t port,
                 const std::string& own_address);
  void add_vlan(const std::string& name, const os::Fd& space, std::uint16_t id,
                const std::string& trunk);
  // False if the kernel has no WireGuard.
  bool try_add_wireguard(const std::string& name, const os::Fd& space);
  // A cable from the bridge to node_interface in `space`. It goes when that does.
  void add_port(const std::string& bridge, const os::Fd& space, const std::string& mac,
                unsigned mtu);

  void move(const std::string& name, const os::Fd& space);
  // An MTU of 0 stays as it is.
  void bring_up(const std::string& name, unsigned mtu = 0, const std::string& bridge = "");
  void remove(const std::string& name);

  // Broadcasts the link's addresses, so that switches learn where it is now. Needs arp_notify.
  void announce(const std::string& name, const std::string& mac);
  void add_address(const std::string& name, Ipv4 address, unsigned prefix);
  // `via` is 0 for a subnet that is on the link.
  void set_route(const std::string& name, Subnet subnet, Ipv4 via, bool present);
  // Whether ARP for the address is answered on the link.
  void set_proxy(const std::string& name, Ipv4 address, bool present);
  // Whether the VXLAN link's broadcasts go to the host.
  void set_peer(const std::string& name, const std::string& host_address, bool present);

 private:
  class Message;
  struct Close {
    void operator()(nl_sock* socket) const;
  };

  int index_of(const std::string& name) const;
  // Returns libnl's error, or 0.
  int try_send(const Message& message);
  // What is there already, or gone already, is no failure.
  void send(const Message& message, const std::string& action);

  std::unique_ptr<nl_sock, Close> socket_;
};

// Gives the namespace its interface on a cluster's network, with its address and its route.
void plug_in(const os::Fd& space, const driver::GuestNetwork& network);

}  // namespace sublet::network
