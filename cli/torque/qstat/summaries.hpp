// The tables of queues and of the server: qstat -Q, -q and -B.
#pragma once

#include <span>

#include "common/wire/client.pb.h"

namespace sublet::torque {

using Objects = std::span<const pb::Objects::Object>;

std::string queue_table(Objects queues);
std::string queue_limits_table(Objects queues, std::string_view server);
std::string server_table(Objects servers);

}  // namespace sublet::torque
