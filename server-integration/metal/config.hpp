// metal.toml: see docs/bare-metal.md.
#pragma once

#include "common/os/file.hpp"
#include "server-integration/metal/metal.pb.h"

namespace sublet::server {

using MachineConfig = pb::MetalConfig::Machine;

pb::MetalConfig parse_metal(std::string_view text, const os::Path& file);

pb::HostDescription describe_machine(const pb::MetalConfig& config, const MachineConfig& machine);

}  // namespace sublet::server
