// The keys of [host] for virtual clusters.
#pragma once

#include "common/config/table_reader.hpp"
#include "hostd/config/config.hpp"

namespace sublet::hostd {

void read_cluster_keys(config::TableReader& table, const os::Path& file, ClusterConfig& clusters);
void write_cluster_keys(const ClusterConfig& clusters, toml::table& table);
void check_cluster_keys(const ClusterConfig& clusters);

}  // namespace sublet::hostd
