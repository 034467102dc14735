// Network namespaces. Everything here blocks, throws, and needs root.
#pragma once

#include <functional>
#include <string_view>

#include "common/os/file.hpp"

namespace sublet::network {

// One that is mounted on the file lasts without any process. Makes it if it is not there.
os::Fd pin_namespace(const os::Path& file);
// Nothing unless one is mounted there.
os::Fd find_namespace(const os::Path& file);
void unpin_namespace(const os::Path& file);

// Runs the action on a thread that is in the namespace, as are the programs that it starts.
void within(const os::Fd& space, const std::function<void()>& action);

// Sets /proc/sys/net/NAME for the calling thread's namespace, if this kernel has it.
void tune(std::string_view name, std::string_view value);

}  // namespace sublet::network
