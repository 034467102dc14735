#include "images/digest.hpp"

#include <openssl/evp.h>

#include <array>

#include "common/model/error.hpp"
#include "common/model/hex.hpp"

namespace sublet::images {

Digest::Digest(const std::string& algorithm) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  if (EVP_DigestInit_ex(context_.get(), EVP_get_digestbyname(algorithm.c_str()), nullptr) != 1)
    fail("OpenSSL does not offer {}", algorithm);
}

void Digest::add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Digest::finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> sum{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), sum.data(), &size);
  return to_hex({reinterpret_cast<const char*>(sum.data()), size});
}

}  // namespace sublet::images
