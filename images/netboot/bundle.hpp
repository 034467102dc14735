#pragma once

#include "common/os/file.hpp"
#include "images/netboot/netboot.pb.h"

namespace sublet::netboot {

// What every machine loads before its image: this machine's kernel, and an initramfs with its
// drivers and with Sublet's programs. So images need neither, and never lag in version.
struct Bundle {
  // Both are in the folder, and named by their digests.
  std::string kernel;
  std::string initramfs;
  std::vector<std::string> modules;  // in the order in which they load
};

Bundle make_bundle(const pb::BootRecipe& recipe, const os::Path& folder);

}  // namespace sublet::netboot
