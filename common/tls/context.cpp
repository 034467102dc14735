#include "common/tls/context.hpp"

#include <openssl/sha.h>

#include "common/tls/openssl.hpp"

namespace sublet::tls {
namespace {

using State = Context::State;

const State& state_of(const SSL* session) {
  return *static_cast<const State*>(SSL_CTX_get_app_data(SSL_get_SSL_CTX(session)));
}

std::shared_ptr<State> make_state(bool is_server) {
  initialise();
  auto state = std::make_shared<State>();
  state->is_server = is_server;
  state->context.reset(SSL_CTX_new(is_server ? TLS_server_method() : TLS_client_method()));
  SSL_CTX* context = state->context.get();
  // Shared keys go with SHA-256 alone.
  check(context != nullptr && SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION) == 1 &&
            SSL_CTX_set_ciphersuites(context,
                                     "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256") == 1,
        "set up TLS");
  SSL_CTX_set_app_data(context, state.get());
  // No resumption, so that each connection is judged afresh.
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                SSL_MODE_RELEASE_BUFFERS);
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  return state;
}

void use_identity(SSL_CTX* context, const Identity& identity) {
  check(SSL_CTX_use_certificate(context, read_certificate(identity.certificate).get()) == 1 &&
            SSL_CTX_use_PrivateKey(context, read_key(identity.key).get()) == 1,
        "use the key and its certificate");
}

std::string listed(std::string_view protocol) {
  return static_cast<char>(protocol.size()) + std::string(protocol);
}

int choose_protocol(SSL* session, const unsigned char** chosen, unsigned char* size,
                    const unsigned char* offered, unsigned offered_size, void*) {
  const std::string& ours = state_of(session).protocols;
  return SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, bytes_of(ours),
                               static_cast<unsigned>(ours.size()), offered,
                               offered_size) == OPENSSL_NPN_NEGOTIATED
             ? SSL_TLSEXT_ERR_OK
             : SSL_TLSEXT_ERR_ALERT_FATAL;
}

// The server sends its authority's certificate along. No name is checked, because the authority
// vouches for one server only, and its hosts' certificates are not valid for a server.
int verify_server(X509_STORE_CTX* check, void* state) {
  const std::string& trusted = static_cast<const State*>(state)->fingerprint;
  const STACK_OF(X509)* sent = X509_STORE_CTX_get0_untrusted(check);
  for (int i = 0; i < sk_X509_num(sent); ++i) {
    X509* candidate = sk_X509_value(sent, i);
    std::string digest(SHA256_DIGEST_LENGTH, '\0');
    if (X509_digest(candidate, EVP_sha256(), bytes_of(digest), nullptr) != 1 || digest != trusted)
      continue;
    X509_STORE_add_cert(X509_STORE_CTX_get0_store(check), candidate);
    return X509_verify_cert(check) == 1 ? 1 : 0;
  }
  X509_STORE_CTX_set_error(check, X509_V_ERR_CERT_UNTRUSTED);
  return 0;
}

int verify_key(X509_STORE_CTX* check, void* state) {
  const std::string shown = key_fingerprint_of(X509_STORE_CTX_get0_cert(check));
  if (!shown.empty() && shown == static_cast<const State*>(state)->fingerprint) return 1;
  X509_STORE_CTX_set_error(check, X509_V_ERR_CERT_REJECTED);
  return 0;
}

std::shared_ptr<State> make_client(int (*verify)(X509_STORE_CTX*, void*), std::string fingerprint,
                                   std::string_view protocol,
                                   const std::optional<Identity>& identity) {
  auto state = make_state(false);
  SSL_CTX* context = state->context.get();
  if (identity) use_identity(context, *identity);
  state->fingerprint = std::move(fingerprint);
  SSL_CTX_set_cert_verify_callback(context, verify, state.get());
  state->protocols = listed(protocol);
  check(SSL_CTX_set_alpn_protos(context, bytes_of(state->protocols),
                                static_cast<unsigned>(state->protocols.size())) == 0,
        "set up TLS");
  return state;
}

unsigned write_key(const SSL* session, const std::string& name, unsigned char* key, unsigned room) {
  const auto secret = state_of(session).find_key(name);
  if (!secret || secret->empty() || room < SHA256_DIGEST_LENGTH) return 0;
  SHA256(bytes_of(*secret), secret->size(), key);
  return SHA256_DIGEST_LENGTH;
}

unsigned find_key_as_server(SSL* session, const char* name, unsigned char* key, unsigned room) {
  const unsigned size = write_key(session, name, key, room);
  if (size != 0) *static_cast<std::string*>(SSL_get_app_data(session)) = name;
  return size;
}

unsigned find_key_as_client(SSL* session, const char*, char* name, unsigned name_room,
                            unsigned char* key, unsigned room) {
  const std::string& ours = state_of(session).key_name;
  if (ours.size() >= name_room) return 0;
  name[ours.copy(name, ours.size())] = '\0';
  return write_key(session, ours, key, room);
}

}  // namespace

Context Context::server(const Identity& identity, std::string_view authority,
                        const std::vector<std::string_view>& protocols) {
  auto state = make_state(true);
  SSL_CTX* context = state->context.get();
  use_identity(context, identity);
  check(SSL_CTX_add1_chain_cert(context, read_certificate(authority).get()) == 1,
        "use the authority's certificate");
  for (const std::string_view protocol : protocols) state->protocols += listed(protocol);
  SSL_CTX_set_alpn_select_cb(context, choose_protocol, nullptr);
  SSL_CTX_set_cert_verify_callback(context, [](X509_STORE_CTX*, void*) { return 1; }, nullptr);
  return Context(std::move(state));
}

Context Context::client(std::string_view authority, std::string_view protocol,
                        const std::optional<Identity>& identity) {
  return pinned_client(fingerprint_of(read_certificate(authority).get()), protocol, identity);
}

Context Context::pinned_client(std::string fingerprint, std::string_view protocol,
                               const std::optional<Identity>& identity) {
  return Context(make_client(verify_server, std::move(fingerprint), protocol, identity));
}

Context Context::client_of(std::string key_fingerprint, std::string_view protocol,
                           const Identity& identity) {
  return Context(make_client(verify_key, std::move(key_fingerprint), protocol, identity));
}

Context Context::shared_key_server(KeyFinder find_key) {
  auto state = make_state(true);
  state->find_key = std::move(find_key);
  SSL_CTX_set_verify(state->context.get(), SSL_VERIFY_NONE, nullptr);
  SSL_CTX_set_psk_server_callback(state->context.get(), find_key_as_server);
  return Context(std::move(state));
}

Context Context::shared_key_client(std::string name, std::string secret) {
  auto state = make_state(false);
  state->key_name = std::move(name);
  state->find_key = [secret = std::move(secret)](const std::string&) { return secret; };
  SSL_CTX_set_psk_client_callback(state->context.get(), find_key_as_client);
  return Context(std::move(state));
}

}  // namespace sublet::tls
