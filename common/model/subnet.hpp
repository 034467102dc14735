// IPv4 addresses on private networks.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sublet {

// In the host's byte order.
using Ipv4 = std::uint32_t;

// Both ends are part of it.
struct Range {
  std::uint32_t first = 0;
  std::uint32_t last = 0;

  bool contains(std::uint32_t number) const { return first <= number && number <= last; }
};

struct Subnet {
  Ipv4 base = 0;
  unsigned prefix = 0;

  Ipv4 mask() const { return prefix == 0 ? 0 : UINT32_MAX << (32 - prefix); }
  bool contains(Ipv4 address) const { return (address & mask()) == base; }
  bool overlaps(const Subnet& other) const { return contains(other.base) || other.contains(base); }
  // Those that a machine can have.
  Range addresses() const { return {base + 1, (base | ~mask()) - 1}; }
  // Whether no public address is in it.
  bool is_private() const;
};

// These throw Fault::bad_value.
Ipv4 parse_ipv4(std::string_view text);
// "10.0.0.0/24"
Subnet parse_subnet(std::string_view text);
// "1000-1999", or one number, within the bounds.
Range parse_range(std::string_view text, Range bounds);
// "10.0.0.100-10.0.0.199"
Range parse_address_range(std::string_view text);

std::string format_ipv4(Ipv4 address);
std::string to_string(const Subnet& subnet);

// A node's hardware address follows from its IP address, so neighbours' caches outlast its boots.
std::string mac_for(Ipv4 address);

}  // namespace sublet
