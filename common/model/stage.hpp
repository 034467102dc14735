// The value of `-W stagein` and `-W stageout`: LOCAL@HOST:REMOTE[,...]
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sublet {

struct Stage {
  std::string local;  // where the job runs, in both directions
  std::string host;   // perhaps with "user@"
  std::string remote;
};

// Throws Fault::bad_value with a sentence that starts with the attribute.
std::vector<Stage> parse_stages(std::string_view attribute, std::string_view text);

}  // namespace sublet
