#include "cli/sublet/moment.hpp"

#include <ctime>

#include "common/model/duration.hpp"
#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::cli {

std::int64_t parse_moment(const std::string& flag, std::string_view given) {
  const std::string text(trim(given));
  if (lower_case(text) == "now") return std::time(nullptr);
  if (text.starts_with('+')) return std::time(nullptr) + parse_duration(text.substr(1)).count();
  for (const char* format : {"%F %T", "%FT%T", "%F %R", "%FT%R", "%F"}) {
    std::tm parts{.tm_isdst = -1};
    const char* rest = ::strptime(text.c_str(), format, &parts);
    if (rest == nullptr || *rest != '\0') continue;
    const int day = parts.tm_mday;
    const std::time_t time = std::mktime(&parts);
    if (parts.tm_mday == day) return time;  // 31 April is not 1 May
  }
  fail("{}: '{}' is not a time; write '2027-03-01 08:00', now, or +2h", flag, printable(text));
}

}  // namespace sublet::cli
