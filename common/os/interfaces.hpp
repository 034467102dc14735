#pragma once

#include <string>
#include <vector>

namespace sublet::os {

struct InterfaceAddress {
  std::string interface;
  std::string address;  // numeric
};

// Each interface that is up with each of its addresses. The kernel lists IPv4 first. Not for static
// programs.
std::vector<InterfaceAddress> interface_addresses();

inline bool is_loopback(const std::string& address) {
  return address.starts_with("127.") || address == "::1";
}

}  // namespace sublet::os
