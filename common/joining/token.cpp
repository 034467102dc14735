#include "common/joining/token.hpp"

#include "common/config/membership.hpp"
#include "common/model/hex.hpp"
#include "common/model/text.hpp"

namespace sublet::joining {
namespace {

constexpr std::string_view prefix = "sublet1";

}  // namespace

std::string format_token(const Token& token) {
  return fmt::format("{}/{}/{}/{}/{}", prefix, token.server, token.port, to_hex(token.fingerprint),
                     to_hex(token.secret));
}

Token parse_token(std::string_view text) {
  if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
  std::string word;
  for (const std::string_view piece : words(text)) word += piece;
  const auto fields = split(word, '/');
  if (fields.empty() || lower_case(fields[0]) != prefix) {
    fail(
        "that is not a token, which starts with {}/; `sublet server token` on the server makes one",
        prefix);
  }
  try {
    if (fields.size() != 5) fail("not five fields");
    return {config::parse_server_name(std::string(fields[1])),
            config::parse_port(std::string(fields[2])), from_hex(fields[3], fingerprint_size),
            from_hex(fields[4], secret_size)};
  } catch (const Error&) {
    fail("the token is cut short or damaged; copy all of it again");
  }
}

}  // namespace sublet::joining
