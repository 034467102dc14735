#include "common/config/membership.hpp"

#include <sstream>

#include "common/config/table_reader.hpp"
#include "common/model/text.hpp"
#include "common/os/tcp.hpp"

namespace sublet::config {

std::optional<Membership> read_membership(const os::ClusterDir& dir) {
  if (!exists(dir.membership())) return std::nullopt;
  const toml::table document = parse_toml(os::read_file(dir.membership()), dir.membership());
  TableReader table(document, dir.membership());
  Membership membership;
  table.text("server", [&](auto& text) { membership.server = parse_server_name(text); });
  table.text("port", [&](auto& text) { membership.port = parse_port(text); });
  table.text("service", [&](auto& text) { membership.service = text; });
  table.text("munge_socket", [&](auto& text) { membership.munge_socket = text; });
  table.text("standby", [&](auto& text) { membership.standby = parse_server_name(text); });
  table.forbid_the_rest();
  if (membership.server.empty()) table.refuse("it names no server");
  return membership;
}

std::string to_toml(const Membership& membership) {
  toml::table table{{"server", membership.server}, {"port", membership.port}};
  if (!membership.service.empty()) table.insert("service", membership.service);
  if (!membership.munge_socket.empty())
    table.insert("munge_socket", membership.munge_socket.string());
  if (!membership.standby.empty()) table.insert("standby", membership.standby);
  std::ostringstream text;
  text << table << '\n';
  return text.str();
}

std::uint16_t parse_port(const std::string& text) {
  const auto port = parse_unsigned(text).value_or(0);
  if (port == 0 || port > UINT16_MAX)
    fail("'{}' is not a port, which is a number from 1 to 65535", printable(text));
  return static_cast<std::uint16_t>(port);
}

std::string parse_server_name(const std::string& text) {
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  std::string name = bracketed ? text.substr(1, text.size() - 2) : text;
  const auto zone = name.find('%');
  const bool is_address = os::is_numeric_address(name) &&
                          (zone == std::string::npos || is_plain_name(name.substr(zone + 1)));
  if (!is_address && !is_plain_name(name))
    fail("'{}' is neither a host name nor an address", printable(text));
  return name;
}

}  // namespace sublet::config
