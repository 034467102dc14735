#include "common/driver/guest_network.hpp"

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::driver {

// The path comes last, since it may hold commas.
std::string to_argument(const GuestNetwork& network) {
  return fmt::format("{},{},{},{},{},{},{},{},{}", network.bridge, network.ip, network.prefix,
                     network.gateway, network.mac, network.mtu, network.name_server, network.domain,
                     network.switch_namespace.string());
}

GuestNetwork parse_guest_network(std::string_view argument) {
  const auto fields = split(argument, ',');
  if (fields.size() < 9) fail("'{}' does not describe a network", printable(argument));
  const auto number = [](std::string_view field) {
    return static_cast<unsigned>(parse_unsigned(field).value_or(0));
  };
  return {.bridge = std::string(fields[0]),
          .ip = std::string(fields[1]),
          .prefix = number(fields[2]),
          .gateway = std::string(fields[3]),
          .mac = std::string(fields[4]),
          .switch_namespace = argument.substr(fields[8].data() - argument.data()),
          .mtu = number(fields[5]),
          .name_server = std::string(fields[6]),
          .domain = std::string(fields[7])};
}

}  // namespace sublet::driver
