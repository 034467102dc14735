#include "common/tls/certificate.hpp"

#include <openssl/err.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#include <array>

#include "common/tls/openssl.hpp"

namespace sublet::tls {
namespace {

// Certificates are valid from this long before they were made, for peers whose clocks are behind.
constexpr Seconds backdating = std::chrono::hours(24);

void extend(X509* certificate, X509* issuer, int kind, const char* value) {
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, certificate, nullptr, nullptr, 0);
  X509_EXTENSION* extension = X509V3_EXT_conf_nid(nullptr, &context, kind, value);
  const bool added = extension != nullptr && X509_add_ext(certificate, extension, -1) == 1;
  X509_EXTENSION_free(extension);
  check(added, "make a certificate");
}

// Signed by itself if there is no issuer.
std::string sign(EVP_PKEY* key, const std::string& name, Purpose purpose, Seconds lifetime,
                 X509* issuer, EVP_PKEY* issuers_key) {
  const Owned<X509> owner(X509_new());
  X509* made = owner.get();
  if (issuer == nullptr) issuer = made;
  std::uint64_t serial = 0;
  const std::time_t time = now().time_since_epoch().count();
  check(made != nullptr && X509_set_version(made, X509_VERSION_3) == 1 &&
            RAND_bytes(reinterpret_cast<unsigned char*>(&serial), sizeof serial) == 1 &&
            ASN1_INTEGER_set_uint64(X509_get_serialNumber(made), serial | 1) == 1 &&
            X509_NAME_add_entry_by_NID(X509_get_subject_name(made), NID_commonName, MBSTRING_UTF8,
                                       bytes_of(name), -1, -1, 0) == 1 &&
            X509_set_issuer_name(made, X509_get_subject_name(issuer)) == 1 &&
            ASN1_TIME_set(X509_getm_notBefore(made), time - backdating.count()) != nullptr &&
            ASN1_TIME_set(X509_getm_notAfter(made), time + lifetime.count()) != nullptr &&
            X509_set_pubkey(made, key) == 1,
        "make a certificate");
  extend(made, issuer, NID_subject_key_identifier, "hash");
  extend(made, issuer, NID_authority_key_identifier, "keyid");
  if (purpose == Purpose::authority) {
    extend(made, issuer, NID_basic_constraints, "critical,CA:TRUE,pathlen:0");
    extend(made, issuer, NID_key_usage, "critical,keyCertSign");
  } else {
    extend(made, issuer, NID_basic_constraints, "critical,CA:FALSE");
    extend(made, issuer, NID_key_usage, "critical,digitalSignature");
    extend(made, issuer, NID_ext_key_usage,
           purpose == Purpose::server ? "serverAuth" : "clientAuth");
  }
  check(X509_sign(made, issuers_key, EVP_sha256()) > 0, "sign a certificate");
  return to_pem(made);
}

Instant to_instant(const ASN1_TIME* time) {
  std::tm parts{};
  check(ASN1_TIME_to_tm(time, &parts) == 1, "read a certificate's dates");
  return Instant(Seconds(::timegm(&parts)));
}

}  // namespace

Instant now() { return std::chrono::floor<Seconds>(std::chrono::system_clock::now()); }

Identity make_identity(const std::string& name, Purpose purpose, Seconds lifetime) {
  initialise();
  const Owned<EVP_PKEY> key(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  check(key != nullptr, "make a key");
  return {to_pem(key.get()), sign(key.get(), name, purpose, lifetime, nullptr, key.get())};
}

std::string issue(const Identity& authority, std::string_view holder, const std::string& name,
                  Purpose purpose, Seconds lifetime) {
  return sign(X509_get0_pubkey(read_certificate(holder).get()), name, purpose, lifetime,
              read_certificate(authority.certificate).get(), read_key(authority.key).get());
}

bool has_issued(std::string_view authority, std::string_view certificate) {
  const int verdict = X509_verify(read_certificate(certificate).get(),
                                  X509_get0_pubkey(read_certificate(authority).get()));
  ERR_clear_error();
  return verdict == 1;
}

std::string key_fingerprint_of(const X509* certificate) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  if (X509_pubkey_digest(certificate, EVP_sha256(), bytes_of(digest), nullptr) != 1) digest.clear();
  return digest;
}

Certificate inspect(std::string_view certificate) {
  const Owned<X509> parsed = read_certificate(certificate);
  std::array<char, 256> name{};
  X509_NAME_get_text_by_NID(X509_get_subject_name(parsed.get()), NID_commonName, name.data(),
                            name.size());
  return {name.data(), fingerprint_of(parsed.get()), key_fingerprint_of(parsed.get()),
          to_instant(X509_get0_notBefore(parsed.get())) + backdating,
          to_instant(X509_get0_notAfter(parsed.get()))};
}

Identity parse_identity(std::string_view text) {
  return {to_pem(read_key(text).get()), to_pem(read_certificate(text).get())};
}

std::string sha256(std::string_view bytes) {
  initialise();
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  check(SHA256(bytes_of(bytes), bytes.size(), bytes_of(digest)) != nullptr, "hash");
  return digest;
}

std::string random_bytes(std::size_t count) {
  initialise();
  std::string bytes(count, '\0');
  check(RAND_bytes(bytes_of(bytes), static_cast<int>(count)) == 1, "get random bytes");
  return bytes;
}

}  // namespace sublet::tls
