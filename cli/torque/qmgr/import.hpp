// Takes a TORQUE site's settings over.
#pragma once

#include <string>
#include <vector>

#include "common/os/cluster_dir.hpp"

namespace sublet::torque {

struct Import {
  std::size_t taken = 0;
  // Each with its place.
  std::vector<std::string> without_effect;
  std::vector<std::string> refused;
  std::vector<std::string> closed;  // statements for what the dump leaves out
};

// Each file is the output of qmgr's `print`, or a `nodes` file. Importing one again changes
// nothing.
Import import_site(const os::ClusterDir& dir, const std::vector<std::string>& files);

}  // namespace sublet::torque
