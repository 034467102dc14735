#include "common/model/network_request.hpp"

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {

NetworkRequest parse_network_request(std::string_view text) {
  const std::string lowered = lower_case(text);
  const auto items = split(lowered, ':');
  if (!is_plain_name(items[0]))
    fail(Fault::bad_value, "write a network's name, or private[:nat][:SUBNET]");
  if (items[0] != "private") {
    if (items.size() == 1) return {std::string(items[0])};
    fail(Fault::bad_value, "the network {} has its own subnet and NAT; give only its name",
         items[0]);
  }
  NetworkRequest request;
  for (const std::string_view item : std::span(items).subspan(1)) {
    if (item == "nat") {
      request.nat = true;
    } else {
      request.subnet = parse_subnet(item);
    }
  }
  return request;
}

std::string to_string(const NetworkRequest& request) {
  if (!request.name.empty()) return request.name;
  return fmt::format("private{}{}", request.nat ? ":nat" : "",
                     request.subnet ? ":" + to_string(*request.subnet) : "");
}

}  // namespace sublet
