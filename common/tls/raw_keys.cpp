#include "common/tls/raw_keys.hpp"

#include <openssl/evp.h>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "common/tls/base64.hpp"
#include "common/tls/openssl.hpp"

namespace sublet::tls {
namespace {

constexpr std::size_t key_size = 32;
constexpr std::string_view ssh_type = "ssh-ed25519";

std::string public_half(int type, std::string_view seed) {
  initialise();
  const Owned<EVP_PKEY> key(
      EVP_PKEY_new_raw_private_key(type, nullptr, bytes_of(seed), seed.size()));
  std::string half(key_size, '\0');
  std::size_t size = half.size();
  check(key && EVP_PKEY_get_raw_public_key(key.get(), bytes_of(half), &size) == 1, "make a key");
  return half;
}

// SSH's uint32 and string: RFC 4251, section 5.
std::string ssh_number(std::size_t number) {
  return {static_cast<char>(number >> 24), static_cast<char>(number >> 16),
          static_cast<char>(number >> 8), static_cast<char>(number)};
}

std::string ssh_string(std::string_view bytes) { return ssh_number(bytes.size()).append(bytes); }

}  // namespace

KeyPair wireguard_keys(std::string_view seed) {
  return {to_base64(seed), to_base64(public_half(EVP_PKEY_X25519, seed))};
}

std::string wireguard_public_key(std::string_view secret) {
  return wireguard_keys(from_base64(secret).value_or("")).shared;
}

// The file is as OpenSSH's PROTOCOL.key has it, with no cipher.
KeyPair ssh_keys(std::string_view seed) {
  const std::string half = public_half(EVP_PKEY_ED25519, seed);
  const std::string blob = ssh_string(ssh_type) + ssh_string(half);
  std::string keys =
      ssh_number(0) + ssh_number(0) + blob + ssh_string(std::string(seed) + half) + ssh_string("");
  for (char padding = 1; keys.size() % 8 != 0; ++padding) keys += padding;
  const std::string file = std::string("openssh-key-v1") + '\0' + ssh_string("none") +
                           ssh_string("none") + ssh_string("") + ssh_number(1) + ssh_string(blob) +
                           ssh_string(keys);
  return {fmt::format("-----BEGIN {0}-----\n{1}\n-----END {0}-----\n", "OPENSSH PRIVATE KEY",
                      to_base64(file)),
          fmt::format("{} {}", ssh_type, to_base64(blob))};
}

std::string checked_ssh_key(std::string_view line) {
  constexpr std::size_t longest_key = 4096;
  const auto fields = words(line);
  if (line.find("PRIVATE KEY") != std::string_view::npos)
    fail(Fault::bad_value, "that is a private key; give the file that ends in .pub");
  if (fields.size() < 2 || fields[1].size() > longest_key || printable(fields[0]) != fields[0] ||
      fields[0].find_first_of("=,\"") != std::string_view::npos ||
      !from_base64(fields[1]).value_or("").starts_with(ssh_string(fields[0]))) {
    fail(Fault::bad_value, "'{}' is not a public SSH key, such as 'ssh-ed25519 AAAA...'",
         printable(trim(line).substr(0, 40)));
  }
  return fmt::format("{} {}", fields[0], fields[1]);
}

}  // namespace sublet::tls
