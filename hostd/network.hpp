// Where other machines find this host's slots.
#pragma once

#include "common/os/cluster_dir.hpp"
#include "hostd/config/config.hpp"

namespace sublet::hostd {

struct SlotAddress {
  std::string name;     // for node files; the number itself if no name leads to it
  std::string ip;       // empty if other hosts cannot reach the slot
  std::string trouble;  // why not, if they should
};

// Spent only where the addresses are new, and the name service is slow.
constexpr Milliseconds patience_with_names{1000};

// One for each slot. The name service is asked in the background, and what it said last time is
// returned at once. Only a question that has no usable answer yet is waited for, up to `patience`.
std::vector<SlotAddress> slot_addresses(const HostConfig& config, const os::ClusterDir& dir,
                                        Milliseconds patience);

struct HostAddress {
  std::string ip;  // empty if other hosts cannot reach it
  std::string interface;
};

// The host's own, whatever its slots are.
HostAddress host_address(const HostConfig& config, const os::ClusterDir& dir,
                         Milliseconds patience);

}  // namespace sublet::hostd
