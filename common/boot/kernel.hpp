#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/os/file.hpp"

namespace sublet::boot {

// A kernel that is installed on the host, for guests and diskless machines to boot.
struct GuestKernel {
  // The newest that can mount the host's folders. Throws if none can.
  static GuestKernel find(const os::Path& root = "/");

  // The newest of all, or the one of this version.
  static GuestKernel find_any(const std::string& version);

  bool has_module(std::string_view name) const;
  // The kernel without its own decompressor, which is half of an emulated boot.
  std::string unpack() const;
  // The files of the named modules and of those they need, each after what it needs.
  std::vector<os::Path> module_files(std::span<const std::string> names) const;

  os::Path image;
  os::Path modules;  // the directory
};

}  // namespace sublet::boot
