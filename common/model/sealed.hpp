// What the server, the hosts and the agent agree on about sealed clusters.
#pragma once

#include <string>

#include "common/model/subnet.hpp"

namespace sublet {

// The hosts' ids that stand for those in sealed clusters, in blocks of 65,536. They lie between
// systemd's for containers and those of tenants.
constexpr Range sealed_ids{0x70000000, 0x77ffffff};
constexpr std::uint32_t ids_of_a_cluster = 65'536;

// Within a cluster. Clear of the numbers that images and `useradd` give out first.
constexpr Range member_ids{20'000, 29'999};

constexpr const char* volume_in_node = "/shared";

inline std::string home_of_member(const std::string& name, bool has_volume) {
  return name == "root" ? "/root" : std::string(has_volume ? volume_in_node : "") + "/home/" + name;
}

}  // namespace sublet
