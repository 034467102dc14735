// How the server faces the network: see docs/cluster.md.
#pragma once

#include <map>

#include "common/config/membership.hpp"
#include "common/model/duration.hpp"

namespace sublet::config {

constexpr Seconds default_token_lifetime = std::chrono::days(1);

struct ServerConfig {
  std::string name;    // by which other machines reach it
  std::string listen;  // a numeric address; empty for all
  std::uint16_t port = default_port;
  Seconds certificate_lifetime = std::chrono::days(90);
  os::Path keytab;  // empty: no Kerberos
  bool munge = false;
  os::Path munge_socket;  // empty for MUNGE's default
  std::string database;   // PostgreSQL's URL; empty for SQLite
  std::string standby;    // the other server of a pair

  bool operator==(const ServerConfig&) const = default;
};

// The file in the directory, or the defaults if there is none, with the flags of `sublet server
// init` on top.
ServerConfig read_server_config(const os::ClusterDir& dir,
                                const std::map<std::string, std::string>& flags = {});
std::string to_toml(const ServerConfig& config);

os::Path parse_path(const std::string& text, const os::Path& base);
// Empty for all addresses.
std::string parse_listening_address(const std::string& text);

// What joining must know of a host's configuration, in the form that its daemon prints.
struct HostSummary {
  std::string name;
  bool is_login_node = false;
};

HostSummary summarise_host(std::string_view text, const os::Path& file);

}  // namespace sublet::config
