#include "common/model/stage.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {

std::vector<Stage> parse_stages(std::string_view attribute, std::string_view text) {
  std::vector<Stage> stages;
  if (text.empty()) return stages;
  for (const std::string_view item : split(text, ',')) {
    const auto at = item.find('@');
    const auto colon = item.find(':', at);
    if (colon != std::string_view::npos) {
      const std::string_view host = item.substr(at + 1, colon - at - 1);
      if (at > 0 && colon + 1 < item.size() && printable(item) == item &&
          std::ranges::all_of(split(host, '@'), is_plain_name)) {
        stages.push_back({std::string(item.substr(0, at)), std::string(host),
                          std::string(item.substr(colon + 1))});
        continue;
      }
    }
    fail(Fault::bad_value, "{}: '{}' is not LOCAL@HOST:REMOTE", attribute, printable(item));
  }
  return stages;
}

}  // namespace sublet
