#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sublet::web {

struct Target {
  std::vector<std::string> path;  // none for "/"
  std::map<std::string, std::string> query;
};

// Throws Fault::bad_request.
Target parse_target(std::string_view text);

}  // namespace sublet::web
