#pragma once

#include <string>

#include "common/os/file.hpp"

namespace sublet::driver {

// A slot's own place on a network: the site's for a virtual machine, or a cluster's for one of its
// nodes. Addresses are numeric, and on the site's network of either family.
struct GuestNetwork {
  std::string bridge;  // empty for a slot that has no network of its own
  std::string ip;
  unsigned prefix = 0;
  std::string gateway;  // empty: only its own network is reached
  std::string mac;      // empty: made from the address

  // Of a cluster's network.
  os::Path switch_namespace;  // which has the bridge; otherwise that is the host's
  unsigned mtu = 0;
  std::string name_server;
  std::string domain;

  bool is_private() const { return !switch_namespace.empty(); }
};

// For a helper's command line. Parsing throws.
std::string to_argument(const GuestNetwork& network);
GuestNetwork parse_guest_network(std::string_view argument);

}  // namespace sublet::driver
