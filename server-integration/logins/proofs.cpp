#include "server-integration/logins/proofs.hpp"

#include <munge.h>

#include <algorithm>
#include <array>
#include <vector>

#include "common/kerberos/gss.hpp"
#include "common/kerberos/library.hpp"

namespace sublet::server {
namespace {

namespace gss = kerberos::gss;

// No replay cache: a token counts only on the link that it is bound to, and a link takes one.
void acquire_key(const os::Path& keytab, const std::string& service, gss::Credential& key) {
  const std::string file = "FILE:" + keytab.string();
  std::array<gss_key_value_element_desc, 2> places{{{"keytab", file.c_str()}, {"rcache", "none:"}}};
  const gss_key_value_set_desc store{places.size(), places.data()};
  gss_OID_set_desc mechanisms{1, gss_mech_krb5};
  gss::Name name;
  gss::import_principal(service, name);
  OM_uint32 minor = 0;
  gss::check(gss_acquire_cred_from(&minor, name.get(), GSS_C_INDEFINITE, &mechanisms, GSS_C_ACCEPT,
                                   &store, key.out(), nullptr, nullptr),
             minor, "the server cannot use its keytab");
}

// GSSAPI does not check that what is delegated is the caller's own.
std::optional<kerberos::Ticket> usable_ticket(const gss::Credential& delegated,
                                              const std::string& principal) {
  const kerberos::Library library;
  const kerberos::MemoryCache cache(library);
  gss_key_value_element_desc place{"ccache", cache.name().c_str()};
  const gss_key_value_set_desc store{1, &place};
  OM_uint32 minor = 0;
  gss::check(gss_store_cred_into(&minor, delegated.get(), GSS_C_INITIATE, gss_mech_krb5, 1, 0,
                                 &store, nullptr, nullptr),
             minor, "the server cannot take the forwarded ticket");
  auto ticket = kerberos::find_ticket(library, cache.name());
  if (!ticket || ticket->principal != principal) {
    fail("the forwarded ticket is not that of {}", principal);
  }
  if (ticket->end <= kerberos::Clock::now()) {
    fail("the Kerberos ticket of {} has expired; run kinit", principal);
  }
  if (ticket->has_addresses) return std::nullopt;  // no host could use it
  return ticket;
}

KerberosLogin login_of(const gss::Name& client, OM_uint32 flags, const gss::Buffer& answer) {
  if ((flags & GSS_C_ANON_FLAG) != 0) fail("an anonymous ticket will not do; run kinit");
  OM_uint32 minor = 0;
  gss::Buffer principal;
  gss::check(gss_display_name(&minor, client.get(), principal.out(), nullptr), minor,
             "the principal has no name");
  KerberosLogin login{.principal = gss::text_of(principal), .answer = gss::text_of(answer)};
  gss::Buffer local_name;
  if (gss_localname(&minor, client.get(), gss_mech_krb5, local_name.out()) == GSS_S_COMPLETE) {
    login.local_name = gss::text_of(local_name);
  }
  return login;
}

std::string explain(munge_err_t code, munge_ctx_t context) {
  switch (code) {
    case EMUNGE_CRED_INVALID:
      return "the MUNGE credential is invalid: this machine and the server need the same munge.key";
    case EMUNGE_CRED_EXPIRED:
    case EMUNGE_CRED_REWOUND:
      return "the MUNGE credential is out of date: this machine's clock and the server's differ";
    case EMUNGE_SOCKET:
      return fmt::format("MUNGE is not running on the server ({}); start munged there",
                         munge_ctx_strerror(context));
    default:
      return fmt::format("the server's MUNGE refused the credential: {}", munge_strerror(code));
  }
}

}  // namespace

std::string service_in(const os::Path& keytab) {
  const std::string what = fmt::format("cannot read the keytab {}", keytab.string());
  const kerberos::Library library;
  kerberos::Owned<krb5_keytab, krb5_kt_close> table(library);
  library.check(krb5_kt_resolve(library.get(), ("FILE:" + keytab.string()).c_str(), table.out()),
                what);
  krb5_kt_cursor cursor{};
  library.check(krb5_kt_start_seq_get(library.get(), table.get(), &cursor), what);
  std::vector<std::string> principals;
  for (krb5_keytab_entry entry{};
       krb5_kt_next_entry(library.get(), table.get(), &entry, &cursor) == 0;) {
    principals.push_back(library.name_of(entry.principal));
    krb5_free_keytab_entry_contents(library.get(), &entry);
  }
  krb5_kt_end_seq_get(library.get(), table.get(), &cursor);

  for (const std::string_view prefix : {"sublet/", "host/", ""}) {
    const auto found = std::ranges::find_if(
        principals, [&](const auto& name) { return name.starts_with(prefix); });
    if (found != principals.end()) return *found;
  }
  fail("the keytab {} has no key; add one with kadmin's `ktadd sublet/HOST`", keytab.string());
}

KerberosLogin check_kerberos(const os::Path& keytab, const std::string& service,
                             const std::string& token, const std::string& binding) {
  gss::Credential key;
  acquire_key(keytab, service, key);
  gss_buffer_desc input = gss::view_of(token);
  gss_channel_bindings_struct bindings = gss::bindings_of(binding);
  gss::Context context;
  gss::Name client;
  gss::Buffer answer;
  gss::Credential delegated;
  OM_uint32 minor = 0;
  OM_uint32 flags = 0;
  const OM_uint32 major =
      gss_accept_sec_context(&minor, context.out(), key.get(), &input, &bindings, client.out(),
                             nullptr, answer.out(), &flags, nullptr, delegated.out());
  gss::check(major, minor, "the server did not accept the Kerberos ticket");
  // The library lets a token pass that is bound to nothing.
  if (major != GSS_S_COMPLETE || (flags & GSS_C_CHANNEL_BOUND_FLAG) == 0) {
    fail("the Kerberos proof is not bound to this connection");
  }
  KerberosLogin login = login_of(client, flags, answer);
  if (delegated.get() != nullptr) login.ticket = usable_ticket(delegated, login.principal);
  return login;
}

KerberosLogin check_negotiation(const os::Path& keytab, const os::Path& replays,
                                const std::string& token) {
  const std::string file = "FILE:" + keytab.string();
  const std::string cache = "file2:" + replays.string();
  std::array<gss_key_value_element_desc, 2> places{
      {{"keytab", file.c_str()}, {"rcache", cache.c_str()}}};
  const gss_key_value_set_desc store{places.size(), places.data()};
  gss::Credential key;
  OM_uint32 minor = 0;
  gss::check(gss_acquire_cred_from(&minor, GSS_C_NO_NAME, GSS_C_INDEFINITE, GSS_C_NO_OID_SET,
                                   GSS_C_ACCEPT, &store, key.out(), nullptr, nullptr),
             minor, "the server cannot use its keytab");
  gss_buffer_desc input = gss::view_of(token);
  gss::Context context;
  gss::Name client;
  gss::Buffer answer;
  gss_OID mechanism = GSS_C_NO_OID;
  OM_uint32 flags = 0;
  const OM_uint32 major =
      gss_accept_sec_context(&minor, context.out(), key.get(), &input, GSS_C_NO_CHANNEL_BINDINGS,
                             client.out(), &mechanism, answer.out(), &flags, nullptr, nullptr);
  gss::check(major, minor, "the server did not accept the Kerberos ticket");
  if (major != GSS_S_COMPLETE || (gss_oid_equal(mechanism, gss_mech_krb5) == 0 &&
                                  gss_oid_equal(mechanism, gss_mech_krb5_wrong) == 0))
    fail("the client has offered no Kerberos ticket; run kinit");
  return login_of(client, flags, answer);
}

uid_t check_munge(const os::Path& socket, const std::string& credential,
                  const std::string& binding) {
  const std::unique_ptr<munge_ctx, decltype(&munge_ctx_destroy)> context(munge_ctx_create(),
                                                                         munge_ctx_destroy);
  if (!context) fail("the server is out of memory");
  if (!socket.empty()) munge_ctx_set(context.get(), MUNGE_OPT_SOCKET, socket.c_str());
  void* payload = nullptr;
  int length = 0;
  uid_t user = 0;
  const munge_err_t code =
      munge_decode(credential.c_str(), context.get(), &payload, &length, &user, nullptr);
  const std::unique_ptr<char, decltype(&std::free)> bytes(static_cast<char*>(payload), std::free);
  if (code != EMUNGE_SUCCESS) fail("{}", explain(code, context.get()));
  if (!bytes || std::string_view(bytes.get(), length) != binding) {
    fail("the MUNGE credential is not bound to this connection");
  }
  return user;
}

}  // namespace sublet::server
