#include "common/tls/base64.hpp"

#include <openssl/evp.h>

#include <vector>

#include "common/tls/openssl.hpp"

namespace sublet::tls {

std::string to_base64(std::string_view bytes) {
  std::vector<unsigned char> text((bytes.size() + 2) / 3 * 4 + 1);
  const int size = EVP_EncodeBlock(text.data(), bytes_of(bytes), static_cast<int>(bytes.size()));
  return {text.begin(), text.begin() + size};
}

std::optional<std::string> from_base64(std::string_view text) {
  std::vector<unsigned char> bytes(text.size() + 1);
  const int size = EVP_DecodeBlock(bytes.data(), bytes_of(text), static_cast<int>(text.size()));
  const int padding = int{text.ends_with('=')} + int{text.ends_with("==")};
  if (size < padding) return std::nullopt;
  return std::string(bytes.begin(), bytes.begin() + size - padding);
}

}  // namespace sublet::tls
