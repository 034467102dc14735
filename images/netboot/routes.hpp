// What sublet-netboot serves. A machine's paths start with its MAC address:
//
//   GET  /boot                 an iPXE script that leads to the next
//   GET  /MAC/script           one that loads the kernel, the initramfs and the plan
//   GET  /MAC/plan             a second initramfs, with a DisklessPlan
//   GET  /MAC/files/DIGEST     the kernel, the initramfs, or the machine's image
//   POST /MAC/progress         a BootProgress
#pragma once

#include <httplib.h>

#include "common/os/file.hpp"
#include "images/netboot/netboot.pb.h"

namespace sublet::netboot {

inline std::string machines_path(std::string_view rest) {
  return "/([0-9a-f:]{17})/" + std::string(rest);
}
constexpr std::string_view files_path = "files/([0-9a-f]{64})";
constexpr const char* relay_header = "X-Sublet-Relay";

// On the server, in origin.cpp; and on a relay, in proxy.cpp. `service` must outlive them.
void add_origin(httplib::Server& server, const pb::BootService& service);
void add_proxy(httplib::Server& server, const pb::BootService& service);

void send_file(httplib::Response& response, const os::Path& file);

}  // namespace sublet::netboot
