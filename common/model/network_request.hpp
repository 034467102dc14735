// The value of the resource `net`: a network's name, or private[:nat][:SUBNET].
#pragma once

#include <optional>
#include <string>

#include "common/model/subnet.hpp"

namespace sublet {

struct NetworkRequest {
  std::string name;  // empty for one that is the cluster's alone
  bool nat = false;
  std::optional<Subnet> subnet;
};

// Throws Fault::bad_value.
NetworkRequest parse_network_request(std::string_view text);
std::string to_string(const NetworkRequest& request);

}  // namespace sublet
