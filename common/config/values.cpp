#include "common/config/values.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/node_spec.hpp"
#include "common/model/text.hpp"

namespace sublet::config {
namespace {

constexpr Bytes least_memory = 16 * mebibyte;
constexpr unsigned most_cpus = 65'536;

}  // namespace

std::string parse_name(const std::string& text) {
  if (!is_plain_name(text) || text.size() > longest_name || parse_unsigned(text)) {
    fail("'{}' is not a name: use up to {} letters, digits, '-', '_' and '.'", printable(text),
         longest_name);
  }
  return text;
}

bool parse_flag(const std::string& text) {
  const std::string word = lower_case(text);
  if (word != "true" && word != "false") fail("it must be true or false");
  return word == "true";
}

Seconds parse_timeout(const std::string& text) {
  const Seconds timeout = parse_duration(text);
  if (timeout == Seconds::zero()) fail("it must be at least one second");
  return timeout;
}

unsigned parse_cpus(const std::string& text) {
  const unsigned cpus = parse_count("it", text);
  if (cpus > most_cpus) fail("it must be at most {}", most_cpus);
  return cpus;
}

Bytes parse_memory(const std::string& text) {
  const Bytes memory = parse_size(text);
  if (memory < least_memory) fail("{} is too little; give a unit, as in 16gb", format_size(memory));
  return memory;
}

std::string parse_mac(const std::string& text) {
  std::string mac = lower_case(text);
  std::ranges::replace(mac, '-', ':');
  const auto parts = split(mac, ':');
  const auto is_byte = [](std::string_view part) {
    return part.size() == 2 && part.find_first_not_of("0123456789abcdef") == std::string::npos;
  };
  if (parts.size() != 6 || !std::ranges::all_of(parts, is_byte))
    fail("'{}' is not a MAC address, such as 52:54:00:12:34:56", printable(text));
  if (std::string_view("13579bdf").find(mac[1]) != std::string::npos)
    fail("{} is a multicast address: its first byte must be even", mac);
  return mac;
}

}  // namespace sublet::config
