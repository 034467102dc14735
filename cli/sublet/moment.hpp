#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace sublet::cli {

// A local date and time, "now" or "+2h", in seconds since the epoch. Throws, naming the flag.
std::int64_t parse_moment(const std::string& flag, std::string_view given);

}  // namespace sublet::cli
