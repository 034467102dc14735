#include "cli/torque/start_time.hpp"

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {

std::time_t parse_start_time(std::string_view text, std::time_t now) {
  const auto pieces = split(text, '.');
  const std::string_view digits = pieces[0];
  const auto refuse = [text] {
    fail(Fault::usage, "'{}' is not a time of the form [[[[CC]YY]MM]DD]hhmm[.SS]", text);
  };
  if (digits.size() < 4 || digits.size() > 12 || digits.size() % 2 != 0 ||
      !parse_unsigned(digits) || pieces.size() > 2 ||
      (pieces.size() == 2 && (pieces[1].size() != 2 || !parse_unsigned(pieces[1]))))
    refuse();
  // Counted in pairs of digits from the end.
  const auto field = [digits](std::size_t pair, int fallback) {
    return digits.size() < 2 * pair
               ? fallback
               : static_cast<int>(*parse_unsigned(digits.substr(digits.size() - 2 * pair, 2)));
  };
  std::tm today{};
  ::localtime_r(&now, &today);
  const int year = 1900 + today.tm_year;
  const std::tm wanted{
      .tm_sec = pieces.size() == 2 ? static_cast<int>(*parse_unsigned(pieces[1])) : 0,
      .tm_min = field(1, 0),
      .tm_hour = field(2, 0),
      .tm_mday = field(3, today.tm_mday),
      .tm_mon = field(4, today.tm_mon + 1) - 1,
      .tm_year = 100 * field(6, year / 100) + field(5, year % 100) - 1900,
      .tm_isdst = -1};
  if (wanted.tm_sec > 59 || wanted.tm_min > 59 || wanted.tm_hour > 23 || wanted.tm_mon < 0 ||
      wanted.tm_mon > 11)
    refuse();

  // Not every month has a 31st.
  for (int later = 0; later < 3; ++later) {
    std::tm parts = wanted;
    if (digits.size() == 4) parts.tm_mday += later;
    if (digits.size() == 6) parts.tm_mon += later;
    const std::time_t time = std::mktime(&parts);
    const bool exists = digits.size() == 4 || parts.tm_mday == wanted.tm_mday;
    if (exists && time > 0 && (digits.size() > 6 || time >= now)) return time;
  }
  fail(Fault::usage, "'{}' names a day that does not exist", text);
}

}  // namespace sublet::torque
