#include "server-integration/web/tokens.hpp"

#include <algorithm>

#include "common/model/hex.hpp"
#include "common/model/text.hpp"
#include "common/tls/certificate.hpp"

namespace sublet::server {
namespace {

using Command = pb::TokenCommand;

constexpr const char* kind = "tokens";
constexpr std::string_view prefix = "sublet_";
constexpr std::size_t id_length = 8;
constexpr std::size_t longest_label = 100;
constexpr int most_each = 100;
constexpr Seconds longest_life = std::chrono::days(366);
constexpr Seconds loan_time = std::chrono::minutes(10);

std::string make_secret() {
  return std::string(prefix) + to_hex(tls::random_bytes(id_length / 2 + 24));
}

std::string id_of(const std::string& secret) {
  return secret.starts_with(prefix) ? secret.substr(prefix.size(), id_length) : "";
}

bool is_made_by(const pb::TokenRecord& token, const Caller& caller) {
  return caller.name.empty() ? token.principal() == caller.principal && token.uid() == caller.uid
                             : token.account() == caller.name;
}

}  // namespace

Tokens::Tokens(const Batch& batch, Notebook& notebook)
    : batch_(batch), notebook_(notebook), tokens_(notebook.recall<pb::TokenRecord>(kind)) {}

pb::TokenList Tokens::on_request(const Command& command, const Caller& caller) {
  // Or a host could keep a user's rights after their job has ended.
  if (caller.from == Caller::From::job)
    fail(Fault::unauthorized, "a job cannot handle tokens; do that on a login node");
  for (auto next = tokens_.begin(); next != tokens_.end();) {
    const pb::TokenList::Token shown = (next++)->second.shown();
    if (command.verb() == Command::CREATE && Seconds(shown.expires()) <= batch_.now())
      forget(shown.id());
  }
  if (command.verb() == Command::CREATE) return create(command, caller);

  pb::TokenList list;
  for (const auto& [id, token] : tokens_) {
    if (is_open_to(token, caller) && Seconds(token.shown().expires()) > batch_.now() &&
        (command.verb() == Command::LIST || id == command.id() || id == id_of(command.id())))
      *list.add_tokens() = token.shown();
  }
  if (command.verb() == Command::LIST) return list;
  if (command.verb() != Command::REVOKE)
    fail(Fault::bad_request, "this server is too old for that request");
  if (list.tokens().empty())
    fail(Fault::bad_value, "you have no such token; `sublet token --list` shows their ids");
  forget(list.tokens(0).id());
  return list;
}

bool Tokens::is_open_to(const pb::TokenRecord& token, const Caller& caller) const {
  return is_made_by(token, caller) || is_manager(batch_.settings(), caller);
}

pb::TokenList Tokens::create(const Command& command, const Caller& caller) {
  if (caller.name.empty() && caller.principal.empty())
    fail(Fault::bad_user, "the user id {} has no account", caller.uid);
  if (command.lifetime_s() == 0 || std::cmp_greater(command.lifetime_s(), longest_life.count()))
    fail(Fault::bad_value, "a token can last from 1s to 366d");
  if (command.label().size() > longest_label)
    fail(Fault::bad_value, "a label can have {} bytes", longest_label);
  const auto is_theirs = [&caller](const auto& entry) { return is_made_by(entry.second, caller); };
  if (std::ranges::count_if(tokens_, is_theirs) >= most_each)
    fail(Fault::no_room, "you have {} tokens; end some with `sublet token --revoke`", most_each);

  pb::TokenList made;
  while (made.secret().empty() || tokens_.contains(id_of(made.secret())))
    made.set_secret(make_secret());
  pb::TokenList::Token& shown = *made.add_tokens();
  shown.set_id(id_of(made.secret()));
  shown.set_user(caller.name.empty() ? caller.principal : caller.name);
  shown.set_label(command.label());
  shown.set_created(whole_seconds(batch_.now()).count());
  shown.set_expires(shown.created() + static_cast<std::int64_t>(command.lifetime_s()));
  shown.set_read_only(command.read_only());

  pb::TokenRecord& token = tokens_[shown.id()];
  *token.mutable_shown() = shown;
  token.set_hash(tls::sha256(made.secret()));
  token.set_uid(caller.uid);
  token.set_account(caller.name);
  token.set_principal(caller.principal);
  token.set_is_remote(caller.from != Caller::From::here);
  token.set_host(caller.host);
  notebook_.put(kind, shown.id(), token.SerializeAsString());
  return made;
}

void Tokens::forget(const std::string& id) {
  notebook_.erase(kind, id);
  tokens_.erase(id);
}

std::string Tokens::lend(const Caller& caller, Time now) {
  std::erase_if(loans_, [now](const auto& entry) { return entry.second.until <= now; });
  const auto known = std::ranges::find_if(loans_, [&caller](const auto& entry) {
    const Caller& other = entry.second.caller;
    return other.principal == caller.principal && other.host == caller.host;
  });
  std::string secret = known == loans_.end() ? make_secret() : known->first;
  loans_[secret] = {caller, now + loan_time};
  return secret;
}

std::optional<Tokens::Bearer> Tokens::find(const std::string& secret, Time now) const {
  if (const auto loan = loans_.find(secret); loan != loans_.end() && loan->second.until > now)
    return Bearer{loan->second.caller};
  const auto found = tokens_.find(id_of(secret));
  if (found == tokens_.end()) return std::nullopt;
  const pb::TokenRecord& token = found->second;
  if (token.hash() != tls::sha256(secret) || Seconds(token.shown().expires()) <= now)
    return std::nullopt;
  return Bearer{{.uid = token.uid(),
                 .name = token.account(),
                 .from = token.is_remote() ? Caller::From::network : Caller::From::here,
                 .host = token.host(),
                 .principal = token.principal()},
                token.shown().read_only()};
}

}  // namespace sublet::server
