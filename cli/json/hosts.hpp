#pragma once

#include <map>

#include "cli/json/values.hpp"
#include "common/wire/client.pb.h"

namespace sublet::cli {

using Host = pb::ClusterStatus::Host;
// Job ids, by host and card.
using CardHolders = std::map<std::pair<std::string, int>, std::string>;

// One that the server switches, and that is off, starting or set aside.
inline bool is_without_power(const Host& host) {
  return !host.power().empty() && host.power() != "on";
}

// The slots whose jobs have the hardware.
std::vector<std::string> holders_of(const Host& host);
// What keeps jobs off the host, such as "down" and "drained".
std::vector<std::string> conditions_of(const Host& host);
std::string trouble_with(const Host& host, int card);
std::string holder_of(const Host& host, int card, const CardHolders& holders);

Json slot_as_json(const Host& host, int index);
Json host_as_json(const Host& host, const CardHolders& holders);

}  // namespace sublet::cli
