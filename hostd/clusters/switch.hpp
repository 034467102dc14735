// A host's part of a network's layer 2. Both calls block and throw, and finish what an interrupted
// one has begun.
#pragma once

#include <stop_token>

#include "hostd/clusters/network_site.hpp"

namespace sublet::hostd {

void build_network(const NetworkSite& site, const pb::NetworkPlan& plan,
                   const std::stop_token& stop);
// With its directory.
void dismantle_network(const NetworkSite& site, const std::stop_token& stop);

}  // namespace sublet::hostd
