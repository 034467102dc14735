// The run that stands for a node of a virtual cluster. It has no script.
#pragma once

#include "common/os/file.hpp"
#include "common/wire/agent.pb.h"

namespace sublet::agent {

// In the run's process: starts sshd if the cluster has a login node. Throws unless it listens.
void start_services(const pb::ToAgent::Launch& launch, const os::Path& directory);

// What is left for that process to do. It ends only by SIGKILL.
[[noreturn]] void keep_node();

}  // namespace sublet::agent
