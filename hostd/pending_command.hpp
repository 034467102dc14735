#pragma once

#include <functional>
#include <optional>
#include <string>

namespace sublet::hostd {

// A command from the server that has been begun. Asked again after each change on the host, it
// gives its answer once there is one; an error is thrown.
using PendingCommand = std::function<std::optional<std::string>()>;

}  // namespace sublet::hostd
