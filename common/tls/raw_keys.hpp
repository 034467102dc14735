// Keys for WireGuard and SSH, in the forms that their programs read.
#pragma once

#include <string>
#include <string_view>

namespace sublet::tls {

struct KeyPair {
  std::string secret;
  std::string shared;
};

// Both are made from 32 random bytes.
KeyPair wireguard_keys(std::string_view seed);
// Ed25519: the text of a private key's file, and a public key's line.
KeyPair ssh_keys(std::string_view seed);

// The public key for a WireGuard secret.
std::string wireguard_public_key(std::string_view secret);

// "TYPE BASE64" from a line of an authorized_keys or a .pub file. Throws Fault::bad_value for
// anything else, a line with options included.
std::string checked_ssh_key(std::string_view line);

}  // namespace sublet::tls
