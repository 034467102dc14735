#include "hostd/config/network_keys.hpp"

#include <arpa/inet.h>
#include <net/if.h>

#include <algorithm>
#include <array>

#include "common/model/text.hpp"
#include "hostd/config/values.hpp"

namespace sublet::hostd {
namespace {

constexpr unsigned bits_in_byte = 8;

// In network order: 4 bytes or 16, or none if the text is not an address.
std::string bytes_of(const std::string& text) {
  std::string bytes(sizeof(in6_addr), '\0');
  if (::inet_pton(AF_INET6, text.c_str(), bytes.data()) == 1) return bytes;
  bytes.resize(::inet_pton(AF_INET, text.c_str(), bytes.data()) == 1 ? sizeof(in_addr) : 0);
  return bytes;
}

std::string parse_ip(const std::string& text) {
  const std::string bytes = bytes_of(text);
  if (bytes.empty()) fail("'{}' is not a numeric IPv4 or IPv6 address", printable(text));
  std::array<char, INET6_ADDRSTRLEN> canonical{};
  ::inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(), canonical.data(),
              canonical.size());
  const std::string_view ip = canonical.data();
  if (ip.starts_with("127.") || ip == "::1" || ip == "0.0.0.0" || ip == "::")
    fail("no other machine can reach {}", ip);
  return std::string(ip);
}

bool same_network(const std::string& one, const std::string& other, unsigned prefix) {
  for (unsigned bit = 0; bit < prefix; ++bit) {
    const unsigned difference = one[bit / bits_in_byte] ^ other[bit / bits_in_byte];
    if ((difference & (0x80U >> bit % bits_in_byte)) != 0) return false;
  }
  return true;
}

void parse_address_and_prefix(const std::string& text, driver::GuestNetwork& network) {
  const auto parts = split(text, '/');
  network.ip = parse_ip(std::string(parts.front()));
  const std::size_t most = bytes_of(network.ip).size() * bits_in_byte;
  if (parts.size() != 2)
    fail("add the length of the network's prefix, as in {}/{}", network.ip, most == 32 ? 24 : 64);
  const auto prefix = parse_unsigned(parts[1]).value_or(0);
  if (prefix == 0 || prefix > most) fail("the prefix must be from 1 to {}", most);
  network.prefix = static_cast<unsigned>(prefix);
}

std::string parse_gateway(const std::string& text, const driver::GuestNetwork& network) {
  std::string gateway = parse_ip(text);
  const std::string own = bytes_of(network.ip);
  const std::string other = bytes_of(gateway);
  if (gateway == network.ip) fail("it is the slot's own address");
  if (own.size() != other.size() ||
      !(gateway.starts_with("fe80:") || same_network(own, other, network.prefix))) {
    fail("{} is not on the network of {}/{}", gateway, network.ip, network.prefix);
  }
  return gateway;
}

}  // namespace

std::string parse_interface(const std::string& text) {
  if (!is_plain_name(text) || text.size() >= IFNAMSIZ)
    fail("'{}' is not the name of a network interface; `ip link` lists them", printable(text));
  return text;
}

void read_network(config::TableReader& table, HostConfig& host) {
  table.text("interface", [&](auto& text) { host.interface = parse_interface(text); });
  table.text("address", [&](auto& text) {
    if (!host.interface.empty()) fail("give either interface or address");
    const bool is_name = is_plain_name(text) && text.find_first_not_of("0123456789.") != text.npos;
    host.address = is_name ? text : parse_ip(text);
  });
}

void read_network(config::TableReader& table, driver::GuestNetwork& network) {
  table.text("bridge", [&](auto& text) { network.bridge = parse_interface(text); });
  if (network.bridge.empty()) {
    for (const char* key : {"address", "gateway", "mac"})
      table.forbid(key, "only a virtual machine with a bridge has a network of its own");
    return;
  }
  table.text("address", [&](auto& text) { parse_address_and_prefix(text, network); });
  if (network.ip.empty())
    table.refuse(
        "a slot on a bridge needs an address, such as \"192.0.2.10/24\"; there is no DHCP");
  table.text("gateway", [&](auto& text) { network.gateway = parse_gateway(text, network); });
  table.text("mac", [&](auto& text) { network.mac = parse_mac(text); });
}

void write_network(const HostConfig& host, toml::table& table) {
  if (!host.interface.empty()) table.insert("interface", host.interface);
  if (!host.address.empty()) table.insert("address", host.address);
}

void write_network(const driver::GuestNetwork& network, toml::table& table) {
  if (network.bridge.empty()) return;
  table.insert("bridge", network.bridge);
  table.insert("address", fmt::format("{}/{}", network.ip, network.prefix));
  if (!network.gateway.empty()) table.insert("gateway", network.gateway);
  if (!network.mac.empty()) table.insert("mac", network.mac);
}

}  // namespace sublet::hostd
