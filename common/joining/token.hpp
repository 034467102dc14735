#pragma once

#include <cstdint>
#include <string>

namespace sublet::joining {

constexpr std::size_t secret_size = 16;
constexpr std::size_t fingerprint_size = 32;

// All that a machine needs in order to join: where the server is, how to know it, and its leave.
struct Token {
  std::string server;
  std::uint16_t port = 0;
  std::string fingerprint;  // of the cluster's authority
  std::string secret;
};

// One word that no shell changes: sublet1/SERVER/PORT/FINGERPRINT/SECRET.
std::string format_token(const Token& token);
// Ignores white space, which mail adds. Its errors never quote the text.
Token parse_token(std::string_view text);

}  // namespace sublet::joining
