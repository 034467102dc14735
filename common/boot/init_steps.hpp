// What the first process of a virtual or a diskless machine does. Each throws if it cannot.
#pragma once

#include <functional>

#include "common/os/file.hpp"

namespace sublet::boot {

// Devices appear some time after their drivers have loaded. False after a minute.
bool eventually(const std::function<bool()>& condition);

// And deletes the file.
void load_module(const std::string& file);
void mount_new(const char* type, const os::Path& place, unsigned long flags,
               const char* options = "");
void switch_root(const char* root);
void mount_kernel_file_systems();

}  // namespace sublet::boot
