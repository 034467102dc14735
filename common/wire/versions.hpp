// Which programs understand one another.
//
// Fields are only ever added, and a peer passes over those that it does not know. That is harmless
// for most. One that changes what is asked for comes with a new protocol, and goes to no peer that
// does not speak it.
#pragma once

#include <algorithm>
#include <cstdint>

#include "common/wire/client.pb.h"

namespace sublet::wire {

// Every version speaks it, and daemons greet one another in it.
constexpr std::uint32_t base_protocol = 1;
// The second added virtual clusters, arrays, dependencies, terminals, staging, signals, history and
// reboots.
constexpr std::uint32_t protocol_with_relays = 3;
constexpr std::uint32_t latest_protocol = protocol_with_relays;

// For a HostDescription, or an agent's Snapshot.
template <class Greeting>
std::uint32_t protocol_of(const Greeting& peer) {
  return std::max(peer.latest_protocol(), base_protocol);
}

std::uint32_t protocol_needed(const pb::Request& request);
std::uint32_t protocol_needed(const pb::Start& order);
std::uint32_t protocol_needed(const pb::Program& program);

}  // namespace sublet::wire
