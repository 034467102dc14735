// Values that several kinds of configuration take. Each throws what is wrong with one.
#pragma once

#include "common/model/duration.hpp"
#include "common/model/size.hpp"

namespace sublet::config {

constexpr std::size_t longest_name = 63;

std::string parse_name(const std::string& text);
bool parse_flag(const std::string& text);
Seconds parse_timeout(const std::string& text);
// Of a whole host, like the next.
unsigned parse_cpus(const std::string& text);
Bytes parse_memory(const std::string& text);
// In lower case, with colons.
std::string parse_mac(const std::string& text);

}  // namespace sublet::config
