#pragma once

#include <cstdint>

#include "common/os/cluster_dir.hpp"

namespace sublet::config {

constexpr std::uint16_t default_port = 15501;

// What a machine that has joined a cluster knows of it.
struct Membership {
  std::string server;  // a name, or a numeric address of either family
  std::uint16_t port = default_port;
  std::string service;    // the server's Kerberos principal; empty if it takes no Kerberos
  os::Path munge_socket;  // on this machine; empty for MUNGE's default
  std::string standby;    // the other server of a pair, on the same port
};

// Nothing on a machine that has not joined.
std::optional<Membership> read_membership(const os::ClusterDir& dir);
std::string to_toml(const Membership& membership);

std::uint16_t parse_port(const std::string& text);
// A host name or a numeric address, which comes back without the brackets of IPv6.
std::string parse_server_name(const std::string& text);

}  // namespace sublet::config
