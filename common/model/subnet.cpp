#include "common/model/subnet.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {

bool Subnet::is_private() const {
  constexpr std::array<Subnet, 4> reserved{
      {{0x0a000000, 8}, {0xac100000, 12}, {0xc0a80000, 16}, {0x64400000, 10}}};
  return std::ranges::any_of(reserved, [this](const Subnet& block) {
    return prefix >= block.prefix && block.contains(base);
  });
}

Ipv4 parse_ipv4(std::string_view text) {
  const std::string trimmed(trim(text));
  in_addr address{};
  if (trimmed.find('\0') != std::string::npos ||
      ::inet_pton(AF_INET, trimmed.c_str(), &address) != 1)
    fail(Fault::bad_value, "'{}' is not an IPv4 address, such as 10.0.0.1", printable(text));
  return ntohl(address.s_addr);
}

Subnet parse_subnet(std::string_view text) {
  constexpr std::uint64_t shortest_prefix = 8;
  constexpr std::uint64_t longest_prefix = 29;
  const auto parts = split(trim(text), '/');
  const auto prefix = parts.size() == 2 ? parse_unsigned(parts[1]).value_or(0) : 0;
  if (prefix < shortest_prefix || prefix > longest_prefix) {
    fail(Fault::bad_value, "'{}' is not a subnet such as 10.0.0.0/24, with a prefix from {} to {}",
         printable(text), shortest_prefix, longest_prefix);
  }
  Subnet subnet{parse_ipv4(parts[0]), static_cast<unsigned>(prefix)};
  subnet.base &= subnet.mask();
  return subnet;
}

Range parse_range(std::string_view text, Range bounds) {
  const auto ends = split(text, '-');
  const auto first = parse_unsigned(trim(ends.front()));
  const auto last = parse_unsigned(trim(ends.back()));
  if (ends.size() > 2 || !first || !last || *first < bounds.first || *first > *last ||
      *last > bounds.last) {
    fail(Fault::bad_value, "'{}' is not a range FIRST-LAST between {} and {}", printable(text),
         bounds.first, bounds.last);
  }
  return {static_cast<std::uint32_t>(*first), static_cast<std::uint32_t>(*last)};
}

Range parse_address_range(std::string_view text) {
  const auto ends = split(text, '-');
  if (ends.size() != 2 || parse_ipv4(ends[0]) >= parse_ipv4(ends[1]))
    fail(Fault::bad_value, "'{}' is not a range such as 10.0.0.100-10.0.0.199", printable(text));
  return {parse_ipv4(ends[0]), parse_ipv4(ends[1])};
}

std::string format_ipv4(Ipv4 address) {
  return fmt::format("{}.{}.{}.{}", address >> 24, address >> 16 & 0xff, address >> 8 & 0xff,
                     address & 0xff);
}

std::string to_string(const Subnet& subnet) {
  return fmt::format("{}/{}", format_ipv4(subnet.base), subnet.prefix);
}

std::string mac_for(Ipv4 address) {
  return fmt::format("02:53:{:02x}:{:02x}:{:02x}:{:02x}", address >> 24, address >> 16 & 0xff,
                     address >> 8 & 0xff, address & 0xff);
}

}  // namespace sublet
