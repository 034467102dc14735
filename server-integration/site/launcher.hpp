// Runs the programs that the server's attributes name: the hooks, and the licence probe.
#pragma once

#include <span>

#include "common/model/duration.hpp"
#include "common/os/cluster_dir.hpp"
#include "common/os/script.hpp"
#include "server-integration/site/site.pb.h"

namespace sublet::server {

// For a hook, which finds Sublet's commands and this cluster. `command` is an attribute's value.
pb::HookOrder hook_order(const os::ClusterDir& dir, std::string_view command, Seconds limit);
// The same for one of Sublet's own programs, which is named by the first argument.
pb::HookOrder helper_order(const os::ClusterDir& dir, std::span<const std::string> arguments,
                           Seconds limit);

// Like os::run_script, after os::check_trusted_script, but without forking this process. It
// returns soon after the limit even if the program's file system hangs.
os::ScriptResult launch(const pb::HookOrder& order, const std::stop_token& stop);

// The failure with the program's last words. Completes "the program ...".
std::string describe_failure(const os::ScriptResult& result);

}  // namespace sublet::server
