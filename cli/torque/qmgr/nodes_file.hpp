// TORQUE's `nodes` file, in terms of qmgr.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sublet::torque {

// From the words of a line, which has at least one: name[:ts] [np=N] [gpus=N] [property...]
std::vector<std::string> statements_for_nodes(std::span<const std::string_view> fields);

}  // namespace sublet::torque
