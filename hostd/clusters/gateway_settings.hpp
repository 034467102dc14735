// What a gateway's programs are told. No I/O.
#pragma once

#include <string>

#include "common/model/subnet.hpp"
#include "common/os/file.hpp"
#include "common/wire/cluster.pb.h"

namespace sublet::hostd {

// Between the gateway and slirp4netns. It is reserved for benchmarks, so no real network has it.
constexpr Subnet nat_subnet{0xc6120000, 24};
constexpr Ipv4 nat_router = nat_subnet.base + 2;
constexpr Ipv4 nat_name_server = nat_subnet.base + 3;
constexpr Ipv4 nat_address = nat_subnet.base + 100;
constexpr const char* nat_interface = "outside";

// Whom a program becomes once it has its sockets.
struct Nobody {
  std::string user;
  std::string group;
  gid_t gid = 0;
};

// The nodes are listed in two files of their own, which dnsmasq can read again as it runs.
struct NodeLists {
  os::Path leases;
  os::Path names;
};

std::string dnsmasq_settings(const pb::NetworkPlan& plan, const Nobody& nobody,
                             const NodeLists& lists);
std::string dnsmasq_leases(const pb::NetworkPlan& plan);
std::string dnsmasq_names(const pb::NetworkPlan& plan);
std::string nat_rules();
std::string wireguard_settings(const pb::NetworkPlan::Vpn& vpn);
std::string openvpn_settings(const pb::NetworkPlan& plan, const std::string& interface,
                             const Nobody& nobody);

}  // namespace sublet::hostd
