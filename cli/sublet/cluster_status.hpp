// What the commands that show the cluster share.
#pragma once

#include "cli/json/hosts.hpp"
#include "cli/sublet/json.hpp"
#include "common/os/cluster_dir.hpp"

namespace sublet::cli {

using Rows = std::vector<std::vector<std::string>>;

pb::ClusterStatus fetch_status(const os::ClusterDir& dir);
CardHolders fetch_card_holders(const os::ClusterDir& dir, const pb::ClusterStatus& cluster);

// Sentences on who has drained or reclaimed it.
std::vector<std::string> remarks_on(const Host& host);

}  // namespace sublet::cli
