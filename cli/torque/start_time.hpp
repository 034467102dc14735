#pragma once

#include <ctime>
#include <string_view>

namespace sublet::torque {

// [[[[CC]YY]MM]DD]hhmm[.SS] in local time. With no day, or no month, it is the next such time after
// `now`. Throws Fault::usage.
std::time_t parse_start_time(std::string_view text, std::time_t now);

}  // namespace sublet::torque
