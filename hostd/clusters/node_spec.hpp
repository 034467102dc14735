// From the order for a cluster's node to what its driver is told. No I/O.
#pragma once

#include "common/driver/slot_driver.hpp"
#include "common/wire/host.pb.h"
#include "hostd/clusters/network_site.hpp"

namespace sublet::hostd {

// All but where its image is. `volumes` is the host's store of them.
void make_node(driver::SlotSpec& spec, const pb::Start& order, const NetworkSite& network,
               const os::Path& volumes);

}  // namespace sublet::hostd
