#pragma once

#include <string>

namespace sublet::boot {

struct Address {
  std::string card;
  std::string ip;  // of either family
  unsigned prefix = 0;
  std::string gateway;  // may be empty
  unsigned mtu = 0;     // 0 leaves it
};

// And brings the loopback up.
void take_host_name(const std::string& name);
void take_address(const Address& address);

}  // namespace sublet::boot
