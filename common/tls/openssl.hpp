// What the files of this folder share of OpenSSL. No other folder includes it.
#pragma once

#include <openssl/evp.h>
#include <openssl/ssl.h>
#include <openssl/x509.h>

#include <memory>
#include <string>
#include <string_view>

#include "common/tls/context.hpp"

namespace sublet::tls {

struct Free {
  void operator()(BIO* bio) const { BIO_free(bio); }
  void operator()(EVP_PKEY* key) const { EVP_PKEY_free(key); }
  void operator()(SSL* session) const { SSL_free(session); }
  void operator()(SSL_CTX* context) const { SSL_CTX_free(context); }
  void operator()(X509* certificate) const { X509_free(certificate); }
};
template <class Object>
using Owned = std::unique_ptr<Object, Free>;

struct Context::State {
  Owned<SSL_CTX> context;
  bool is_server = false;
  std::string protocols;    // as ALPN lists them
  std::string fingerprint;  // of the authority, or of the one key, that a client trusts
  std::string key_name;
  KeyFinder find_key;  // set if, and only if, the ends share a key
};

// Comes before any other use of OpenSSL.
void initialise();
// The oldest of this thread's errors, in words. Forgets them all.
std::string take_error();
// Throws "cannot WHAT: OpenSSL's reason" unless `done`.
void check(bool done, std::string_view what);

inline const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
inline unsigned char* bytes_of(std::string& text) {
  return reinterpret_cast<unsigned char*>(text.data());
}

// The first of its kind in the PEM text.
Owned<X509> read_certificate(std::string_view pem);
Owned<EVP_PKEY> read_key(std::string_view pem);
std::string to_pem(const X509* certificate);
std::string to_pem(const EVP_PKEY* key);

std::string fingerprint_of(const X509* certificate);
std::string key_fingerprint_of(const X509* certificate);

}  // namespace sublet::tls
