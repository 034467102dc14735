#pragma once

#include "cli/json/values.hpp"
#include "cli/sublet/output.hpp"

namespace sublet::cli {

inline void print_json(const Json& value) { print(to_text(value, 2) + "\n"); }

}  // namespace sublet::cli
