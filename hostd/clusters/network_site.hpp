#pragma once

#include "common/driver/guest_network.hpp"
#include "common/os/cgroup.hpp"
#include "common/wire/cluster.pb.h"
#include "hostd/config/config.hpp"

namespace sublet::hostd {

// Where one network is on this host. It has two namespaces, and no interface in the host's own:
//
//   switch    a bridge, with the uplink to the other hosts and a port for each node
//   gateway   on one of its hosts: names, DHCP, NAT and the ends of the VPNs
struct NetworkSite {
  os::Path directory;
  os::Cgroup cgroup;  // for the gateway's programs
  ClusterConfig config;
  std::string host;
  std::string tag;  // unlike that of any other network on the machine; fits an interface's name

  static constexpr const char* bridge = "bridge";

  os::Path switch_namespace() const { return directory / "switch"; }
  os::Path gateway_namespace() const { return directory / "gateway"; }

  driver::GuestNetwork place_of(const std::string& address, const pb::NetworkPlan& plan) const;
};

}  // namespace sublet::hostd
