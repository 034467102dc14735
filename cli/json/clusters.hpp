#pragma once

#include "cli/json/values.hpp"
#include "common/wire/client.pb.h"

namespace sublet::cli {

std::string transport_of(const pb::Network& network);
Json as_json(const pb::Network& network);
Json summary_as_json(const pb::ClusterList::Cluster& cluster);
Json as_json(const pb::ClusterList::Cluster& cluster);

}  // namespace sublet::cli
