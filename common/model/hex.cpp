#include "common/model/hex.hpp"

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {
namespace {

constexpr std::string_view digits = "0123456789abcdef";

}  // namespace

std::string to_hex(std::string_view bytes) {
  std::string hex;
  for (const unsigned char byte : bytes) hex += {digits[byte >> 4], digits[byte & 15]};
  return hex;
}

std::string from_hex(std::string_view text, std::size_t size) {
  const std::string hex = lower_case(text);
  if (hex.size() != 2 * size || hex.find_first_not_of(digits) != std::string::npos) fail("not hex");
  std::string bytes;
  for (std::size_t i = 0; i < hex.size(); i += 2)
    bytes += static_cast<char>(digits.find(hex[i]) << 4 | digits.find(hex[i + 1]));
  return bytes;
}

}  // namespace sublet
