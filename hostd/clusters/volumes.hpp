// Clusters' volumes, which are folders in a store. Hosts that mount the same store share them.
#pragma once

#include <string>

#include "common/os/file.hpp"

namespace sublet::hostd {

// Made on first use. Blocks, and throws.
std::string identify_store(const os::Path& store);

// What the nodes see. The folder above it is root's alone, so that nobody on the host can run a
// setuid file of the cluster's. Throws if the name is none.
os::Path files_of_volume(const os::Path& store, const std::string& volume);

// Blocks, and throws.
void delete_volume(const os::Path& store, const std::string& volume);

}  // namespace sublet::hostd
