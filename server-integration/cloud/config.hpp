// cloud.toml: see docs/cloud.md.
#pragma once

#include "common/os/file.hpp"
#include "server-integration/cloud/cloud.pb.h"

namespace sublet::server {

using CloudPool = pb::CloudConfig::Pool;

// Without the prefix. Reads the pools' setup scripts too.
pb::CloudConfig parse_cloud(std::string_view text, const os::Path& file);

// The names of as many hosts as it may have.
std::vector<std::string> workers_of(const CloudPool& pool);
pb::HostDescription describe_worker(const std::string& name, const pb::CloudConfig::Template& from);

}  // namespace sublet::server
