#pragma once

#include "hostd/host.hpp"

namespace sublet::hostd {

// Throws if the command cannot be carried out. The server has checked the caller's rights.
PendingCommand begin_command(Host& host, const pb::SlotCommand& command);

}  // namespace sublet::hostd
