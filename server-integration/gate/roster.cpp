#include "server-integration/gate/roster.hpp"

#include "common/config/server_config.hpp"
#include "common/joining/files.hpp"
#include "common/joining/token.hpp"
#include "common/model/hex.hpp"
#include "common/model/text.hpp"

namespace sublet::server {
namespace {

constexpr std::size_t longest_name = 63;
constexpr Seconds longest_token_lifetime = std::chrono::days(365);
// For this long after its end, a token is still told from one that never was.
constexpr Seconds remembrance = std::chrono::days(30);

constexpr std::string_view get_another = "get a new one with `sublet server token` on the server";

std::int64_t seconds_now() { return tls::now().time_since_epoch().count(); }

std::string hash_of(const std::string& secret) { return to_hex(tls::sha256(secret)); }

void check_name(const std::string& host) {
  if (!is_plain_name(host) || host.size() > longest_name || parse_unsigned(host)) {
    fail(Fault::bad_value,
         "'{}' is not a host's name: use up to {} letters, digits, '-', '_' and '.'",
         printable(host.substr(0, 2 * longest_name)), longest_name);
  }
}

template <class Condition>
void drop_tokens(pb::StoredRoster& roster, Condition condition) {
  auto& tokens = *roster.mutable_tokens();
  for (auto token = tokens.begin(); token != tokens.end();)
    token = condition(token->second) ? tokens.erase(token) : std::next(token);
}

}  // namespace

Roster::Roster(const os::ClusterDir& dir) : dir_(dir) {
  const os::Path file = joining::roster_file(dir);
  if (exists(file) && !roster_.ParseFromString(os::read_file(file)))
    fail("{} is damaged; restore it, or delete it and join every host again", file.string());
}

std::string Roster::invite(const std::string& host, Seconds lifetime) {
  if (!host.empty()) check_name(host);
  if (lifetime <= Seconds::zero() || lifetime > longest_token_lifetime)
    fail(Fault::bad_value, "a token can last from one second to 365 days");
  pb::StoredRoster changed = roster_;
  drop_tokens(changed, [&](const pb::StoredRoster::Token& token) {
    // A worker gets one at each start.
    return token.expires() + remembrance.count() < seconds_now() ||
           (token.host() == host && !token.spender().empty() && !is_member(host));
  });
  std::string secret = tls::random_bytes(joining::secret_size);
  pb::StoredRoster::Token& token = (*changed.mutable_tokens())[hash_of(secret)];
  token.set_host(host);
  token.set_expires(seconds_now() + lifetime.count());
  commit(std::move(changed));
  return secret;
}

void Roster::enrol(const std::string& secret, const std::string& host, const std::string& key) {
  const auto found = roster_.tokens().find(hash_of(secret));
  if (found == roster_.tokens().end()) fail("the token is wrong, or withdrawn; {}", get_another);
  const pb::StoredRoster::Token& token = found->second;
  if (token.spender() == key && token.host() == host) return check(host, key);
  if (!token.spender().empty())
    fail("the token has been used already, by host {}; {}", token.host(), get_another);
  if (seconds_now() > token.expires()) fail("the token has expired; {}", get_another);
  check_name(host);
  if (!token.host().empty() && token.host() != host) {
    fail("the token is for host {}, and this host's name is {}; {}", token.host(), host,
         get_another);
  }
  if (token.host().empty() && is_taken(host)) {
    fail(
        "the cluster has a host {0} already; give this one another name, or to replace that one "
        "use a token from `sublet server token {0}`",
        host);
  }

  pb::StoredRoster changed = roster_;
  pb::StoredRoster::Token& spent = changed.mutable_tokens()->at(found->first);
  spent.set_host(host);
  spent.set_spender(key);
  pb::StoredRoster::Member& member = (*changed.mutable_members())[host];
  member.set_key(key);
  member.set_revoked(false);
  commit(std::move(changed));
}

// A token that was made for it might be in the same wrong hands as its key.
// It holds for this server even if it cannot be written.
void Roster::revoke(const std::string& host) {
  const bool was_member = is_member(host);
  const std::size_t tokens_before = roster_.tokens().size();
  if (was_member) roster_.mutable_members()->at(host).set_revoked(true);
  drop_tokens(roster_, [&](const pb::StoredRoster::Token& token) {
    return token.host() == host && token.spender().empty();
  });
  is_unsaved_ |= was_member || roster_.tokens().size() != tokens_before;
  if (is_unsaved_) commit(roster_);
}

bool Roster::is_member(const std::string& host) const {
  return roster_.members().contains(host) && !roster_.members().at(host).revoked();
}

std::string Roster::key_of(const std::string& host) const {
  return is_member(host) ? roster_.members().at(host).key() : "";
}

void Roster::check(const std::string& host, const std::string& key) const {
  const auto member = roster_.members().find(host);
  const std::string_view problem = member == roster_.members().end() ? "is not a member"
                                   : member->second.key() != key
                                       ? "has since joined with another key"
                                   : member->second.revoked() ? "has been revoked"
                                                              : "";
  if (problem.empty()) return;
  fail(
      "host {0} {1}; to bring this machine back, run `sublet host join` on it with a token from "
      "`sublet server token {0}`",
      host, problem);
}

// The host that `sublet up` made in the server's own directory is no member, but has a name too.
bool Roster::is_taken(const std::string& host) const {
  if (is_member(host)) return true;
  const auto local = os::try_read_file(dir_.host_config());
  return local && !dir_.host_has_joined() &&
         config::summarise_host(*local, dir_.host_config()).name == host;
}

void Roster::commit(pb::StoredRoster changed) {
  joining::write_durably(joining::roster_file(dir_), changed.SerializeAsString());
  roster_ = std::move(changed);
  is_unsaved_ = false;
}

}  // namespace sublet::server
