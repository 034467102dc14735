// Where the parts of a network boot find one another's files.
#pragma once

#include "common/os/file.hpp"

namespace sublet::netboot {

// In sublet-netboot's folder on the server. A machine is served for as long as it has a plan.
inline os::Path plan_file(const os::Path& folder, const std::string& mac) {
  return folder / (mac + ".plan");
}

inline os::Path progress_file(const os::Path& folder, const std::string& mac) {
  return folder / (mac + ".progress");
}

// On the machine, whatever its image: bin/ has Sublet's programs, or for those that need libraries
// a link to sublet-loader; libexec/ has those themselves, and lib/ the libraries.
constexpr std::string_view own_folder = "/.sublet";
constexpr const char* plan_in_initramfs = "plan";
// On the kernel's command line, which hands it to init as a variable.
constexpr const char* server_variable = "sublet_boot";

}  // namespace sublet::netboot
