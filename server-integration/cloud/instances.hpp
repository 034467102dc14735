// The texts of the command interface: see docs/cloud.md.
#pragma once

#include <string>
#include <vector>

#include "server-integration/cloud/cloud.pb.h"

namespace sublet::server {

struct Instance {
  enum class State { alive, failed, deleting };

  std::string id;
  std::string name;
  State state = State::alive;
  std::string detail;
};

// Those whose names have the prefix. Throws for a line that cannot be read: it might be one of
// ours.
std::vector<Instance> parse_instances(std::string_view output, std::string_view prefix);

// The script that makes an instance join as that host.
std::string user_data_for(const std::string& host, const pb::CloudConfig::Template& from,
                          const std::string& token);

}  // namespace sublet::server
