#include "common/model/host_range.hpp"

#include <algorithm>
#include <set>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {
namespace {

constexpr std::size_t most_names = 100'000;
constexpr std::size_t longest_pattern = 4096;
constexpr std::size_t longest_name = 253;  // as in the DNS

void expand(const std::string& stem, std::string_view rest, std::vector<std::string>& names) {
  const auto open = rest.find('[');
  const auto close = rest.find(']');
  if (stem.size() + std::min(open, rest.size()) > longest_name)
    fail(Fault::bad_value, "a host's name has at most {} characters", longest_name);
  if (open == std::string_view::npos || close == std::string_view::npos || close < open) {
    if (!is_plain_name(names.emplace_back(stem + std::string(rest))))
      fail(Fault::bad_value, "'{}' is not a host's name, or a range such as n[01-16]",
           printable(names.back()));
    if (names.size() > most_names) fail(Fault::bad_value, "that is over {} hosts", most_names);
    return;
  }
  for (const std::string_view span : split(rest.substr(open + 1, close - open - 1), ',')) {
    const auto ends = split(trim(span), '-');
    const auto first = parse_unsigned(ends.front());
    const auto last = parse_unsigned(ends.back());
    if (ends.size() > 2 || !first || !last || *last < *first || *last == UINT64_MAX)
      fail(Fault::bad_value, "'{}' is not a number, or a rising range such as 01-16",
           printable(span));
    for (std::uint64_t number = *first; number <= *last; ++number) {
      expand(fmt::format("{}{}{:0{}}", stem, rest.substr(0, open), number, ends.front().size()),
             rest.substr(close + 1), names);
    }
  }
}

}  // namespace

std::vector<std::string> expand_host_range(std::string_view text) {
  std::vector<std::string> names;
  bool in_brackets = false;
  for (std::size_t start = 0, end = 0; end <= text.size(); ++end) {
    if (end < text.size() && (text[end] == '[' || text[end] == ']')) in_brackets = text[end] == '[';
    if (end < text.size() && (text[end] != ',' || in_brackets)) continue;
    if (end - start > longest_pattern) fail(Fault::bad_value, "a range is too long");
    expand("", trim(text.substr(start, end - start)), names);
    start = end + 1;
  }
  std::set<std::string> seen;
  std::erase_if(names, [&seen](const std::string& name) { return !seen.insert(name).second; });
  return names;
}

}  // namespace sublet
