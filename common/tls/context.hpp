#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sublet::tls {

// What the server's one port speaks, as ALPN names it.
constexpr std::string_view host_protocol = "sublet-host";
constexpr std::string_view join_protocol = "sublet-join";
constexpr std::string_view user_protocol = "sublet-user";
constexpr std::string_view site_protocol = "sublet-site";
// And a relay's.
constexpr std::string_view relay_protocol = "sublet-relay";

// Keys and certificates are PEM text throughout. One text may hold both.
struct Identity {
  std::string key;
  std::string certificate;
};

// How one end of TLS 1.3 proves itself, and whom it trusts. Cheap to copy.
class Context {
 public:
  // The secret of this name, if there is one.
  using KeyFinder = std::function<std::optional<std::string>(const std::string& name)>;

  // Takes any certificate whose key the client holds, or none. Judging it is left to the caller,
  // who unlike TLS can say why it is refused.
  static Context server(const Identity& identity, std::string_view authority,
                        const std::vector<std::string_view>& protocols);
  // Talks only to a server whose certificate `authority` made for a server.
  static Context client(std::string_view authority, std::string_view protocol,
                        const std::optional<Identity>& identity = std::nullopt);
  // The same, for one who knows only the authority's SHA-256 fingerprint.
  static Context pinned_client(std::string fingerprint, std::string_view protocol,
                               const std::optional<Identity>& identity = std::nullopt);
  // Talks only to whoever holds the key that has this fingerprint.
  static Context client_of(std::string key_fingerprint, std::string_view protocol,
                           const Identity& identity);

  // No certificates: each end proves that it knows a long random secret. The name, of at most 128
  // characters, travels in the clear.
  static Context shared_key_server(KeyFinder find_key);
  static Context shared_key_client(std::string name, std::string secret);

  struct State;
  const State& state() const { return *state_; }

 private:
  explicit Context(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  std::shared_ptr<const State> state_;
};

}  // namespace sublet::tls
