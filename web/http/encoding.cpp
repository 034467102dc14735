#include "web/http/encoding.hpp"

#include <charconv>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::web {
namespace {

std::string unescape(std::string_view text, bool plus_is_space) {
  std::string plain;
  for (; !text.empty(); text.remove_prefix(1)) {
    if (text[0] != '%') {
      plain += plus_is_space && text[0] == '+' ? ' ' : text[0];
      continue;
    }
    unsigned char byte = 0;
    if (text.size() < 3 || std::from_chars(&text[1], &text[1] + 2, byte, 16).ptr != &text[1] + 2)
      fail(Fault::bad_request, "the address has a stray '%'; write it as %25");
    plain += static_cast<char>(byte);
    text.remove_prefix(2);
  }
  return plain;
}

}  // namespace

Target parse_target(std::string_view text) {
  const auto mark = text.find('?');
  Target target;
  for (const std::string_view segment : split(text.substr(0, mark), '/')) {
    if (!segment.empty()) target.path.push_back(unescape(segment, false));
  }
  if (mark == std::string_view::npos) return target;
  for (const std::string_view pair : split(text.substr(mark + 1), '&')) {
    if (pair.empty()) continue;
    const auto equals = pair.find('=');
    const std::string name = unescape(pair.substr(0, equals), true);
    const std::string_view value = equals == std::string_view::npos ? "" : pair.substr(equals + 1);
    if (!target.query.emplace(name, unescape(value, true)).second)
      fail(Fault::bad_request, "the parameter {} is given twice", printable(name));
  }
  return target;
}

}  // namespace sublet::web
