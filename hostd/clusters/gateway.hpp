// What one of a network's hosts runs for all of it. Both calls block, throw, and can be repeated.
#pragma once

#include "hostd/clusters/network_site.hpp"

namespace sublet::hostd {

// Takes away what was there for `before`, and is not to be for `after`.
void prune_gateway(const NetworkSite& site, const pb::NetworkPlan& before,
                   const pb::NetworkPlan& after);
void run_gateway(const NetworkSite& site, const pb::NetworkPlan& plan);

}  // namespace sublet::hostd
