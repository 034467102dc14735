#pragma once

#include <map>
#include <string_view>

namespace sublet::web {

// Text files, by their paths within web/.
using Assets = std::map<std::string_view, std::string_view>;
const Assets& assets();

}  // namespace sublet::web
