#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sublet {

std::string_view trim(std::string_view text);
std::string lower_case(std::string_view text);

// Keeps empty pieces, so that callers can refuse "a,,b".
std::vector<std::string_view> split(std::string_view text, char separator);
// The runs of characters between white space.
std::vector<std::string_view> words(std::string_view text);
std::string join(std::span<const std::string> pieces, std::string_view separator);

// Decimal digits and nothing else.
std::optional<std::uint64_t> parse_unsigned(std::string_view text);
std::optional<std::int64_t> parse_signed(std::string_view text);

// Whether the text can stand as a queue's, slot's or property's name anywhere, paths included.
bool is_plain_name(std::string_view text);

// Writes control characters as escapes, so that users' text cannot forge a line or drive a
// terminal.
std::string printable(std::string_view text);

// For a script. As an editor on Windows may have saved it, no kernel or shell would run it.
std::string with_unix_lines(std::string text);

// One word for a POSIX or C shell.
std::string shell_quote(std::string_view text);

// "; did you mean 'x'?" when a candidate is a likely correction of the word, else nothing.
std::string suggestion(std::string_view word, std::span<const std::string_view> candidates);

}  // namespace sublet
