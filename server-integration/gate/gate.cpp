#include "server-integration/gate/gate.hpp"

#include <algorithm>
#include <map>

#include "common/config/server_config.hpp"
#include "common/joining/files.hpp"
#include "common/joining/token.hpp"
#include "common/model/hex.hpp"
#include "common/os/log.hpp"
#include "common/os/tcp.hpp"
#include "common/tls/handshake.hpp"
#include "common/wire/listener.hpp"
#include "server-integration/gate/description.hpp"
#include "server-integration/gate/refusal_log.hpp"
#include "server-integration/gate/roster.hpp"

namespace sublet::server {
namespace {

// What those who have proved nothing yet may cost.
constexpr Seconds patience{10};
constexpr std::size_t most_visitors = 256;
constexpr Bytes largest_petition = 4 * kibibyte;
constexpr Bytes largest_login = 256 * kibibyte;  // a Kerberos ticket may list many groups

// With its blank, it is no name that a host's certificate could have.
constexpr const char* server_name = "Sublet server";

// A connection that is still the gate's.
struct Visitor {
  std::string address;
  std::unique_ptr<tls::Handshake> handshake;
  tls::Link link;
  std::unique_ptr<wire::Timer> deadline;
};

}  // namespace

struct Gate::State {
  using Id = std::uint64_t;

  State(wire::EventLoop& event_loop, const os::ClusterDir& dir, TicketKeeper& tickets, Events hooks)
      : loop(event_loop),
        events(std::move(hooks)),
        config(config::read_server_config(dir)),
        authority(joining::read_identity(joining::authority_file(dir),
                                         "restore it, or run `sublet server init`")),
        roster(dir),
        logins(loop, {config.keytab, config.munge, config.munge_socket}, tickets),
        listener(loop, os::listen_on_port(config.listen, config.port),
                 [this](os::Fd socket) { on_connection(std::move(socket)); }) {}

  const tls::Context& current_context();
  void on_connection(os::Fd socket);
  void make_room();
  void on_link(Id id, tls::Link link);
  pb::Ruling welcome() const;
  void admit_host(Id id);
  void admit_user(Id id);
  void admit_site(Id id, const std::string& bytes);
  void hear_petition(Id id, const std::string& bytes);
  tls::Certificate check_member(const std::string& certificate) const;
  void refuse(Id id, const std::string& why, bool must_renew = false);
  void dismiss(Id id, const pb::Ruling& ruling);

  wire::EventLoop& loop;
  Events events;
  config::ServerConfig config;
  tls::Identity authority;
  Roster roster;
  Logins logins;
  RefusalLog refusals;
  std::optional<tls::Context> context;
  tls::Identity own;
  tls::Certificate own_certificate;
  std::map<Id, Visitor> visitors;  // the oldest first
  Id last_id = 0;
  std::uint64_t epoch = 0;
  wire::Listener listener;
};

// The server's own key is never stored. It is made anew whenever it is due, and also if the clock
// has been set back.
const tls::Context& Gate::State::current_context() {
  const Seconds age = tls::now() - own_certificate.issued;
  if (context && age >= Seconds::zero() && age < own_certificate.renewal_period()) return *context;
  own = tls::make_identity(server_name, tls::Purpose::server, config.certificate_lifetime);
  own.certificate = tls::issue(authority, own.certificate, server_name, tls::Purpose::server,
                               config.certificate_lifetime);
  context = tls::Context::server(
      own, authority.certificate,
      {tls::host_protocol, tls::join_protocol, tls::user_protocol, tls::site_protocol});
  own_certificate = tls::inspect(own.certificate);
  return *context;
}

void Gate::State::on_connection(os::Fd socket) {
  const std::string address = os::peer_address(socket.get());
  if (address.empty()) return;
  if (visitors.size() >= most_visitors) make_room();
  const Id id = ++last_id;
  try {
    visitors[id] = {address, std::make_unique<tls::Handshake>(
                                 loop, std::move(socket), current_context(), patience,
                                 [this, id](tls::Link link) { on_link(id, std::move(link)); })};
  } catch (const std::exception& error) {
    refusals.write(address, error.what());
  }
}

// At the cost of the address that has the most, so that one machine cannot keep the others out.
void Gate::State::make_room() {
  std::map<std::string_view, std::size_t> counts;
  for (const auto& [id, visitor] : visitors) ++counts[visitor.address];
  const auto oldest = std::ranges::max_element(
      visitors, {}, [&](const auto& entry) { return counts[entry.second.address]; });
  refusals.write(oldest->second.address, "too many connections have yet to say who they are");
  visitors.erase(oldest);
}

void Gate::State::on_link(Id id, tls::Link link) {
  Visitor& visitor = visitors.at(id);
  if (!link.channel) {
    refusals.write(visitor.address, link.error);
    visitors.erase(id);
    return;
  }
  visitor.link = std::move(link);
  if (visitor.link.protocol == tls::user_protocol) return admit_user(id);

  const auto forget = [this, id] { visitors.erase(id); };
  visitor.deadline = std::make_unique<wire::Timer>(loop);
  visitor.deadline->start(patience, forget);
  visitor.link.channel->limit_messages(largest_petition);
  visitor.link.channel->set_handlers(
      {std::bind_front(
           visitor.link.protocol == tls::site_protocol ? &State::admit_site : &State::hear_petition,
           this, id),
       forget});
  if (visitor.link.protocol.empty()) return refuse(id, "this port is for Sublet's programs");
  if (visitor.link.certificate.empty()) return refuse(id, "a host must show a certificate");
  if (visitor.link.protocol == tls::host_protocol) admit_host(id);
}

tls::Certificate Gate::State::check_member(const std::string& certificate) const {
  if (!tls::has_issued(authority.certificate, certificate))
    fail("the host's certificate is from another cluster; join this one with `sublet host join`");
  tls::Certificate shown = tls::inspect(certificate);
  roster.check(shown.name, shown.key_fingerprint);
  return shown;
}

pb::Ruling Gate::State::welcome() const {
  pb::Ruling ruling;
  ruling.set_service(logins.service());
  ruling.set_standby(config.standby);
  ruling.set_epoch(epoch);
  return ruling;
}

void Gate::State::admit_host(Id id) {
  tls::Certificate shown;
  try {
    shown = check_member(visitors.at(id).link.certificate);
  } catch (const std::exception& error) {
    return refuse(id, error.what());
  }
  if (tls::now() > shown.expires) {
    return refuse(
        id, fmt::format("the certificate of host {} has expired, and must be renewed", shown.name),
        true);
  }
  Visitor visitor = std::move(visitors.extract(id).mapped());
  visitor.link.channel->send(welcome());
  visitor.link.channel->lift_message_limit();
  events.on_host(std::move(visitor.link.channel), visitor.address, shown.name);
}

void Gate::State::admit_user(Id id) {
  Visitor visitor = std::move(visitors.extract(id).mapped());
  visitor.link.channel->limit_messages(largest_login);
  logins.begin(std::move(visitor.link.channel), visitor.address, visitor.link.binding,
               [this, address = visitor.address](std::unique_ptr<wire::Channel> channel,
                                                 const RemoteUser& user) {
                 channel->lift_message_limit();
                 events.on_user(std::move(channel), address, user);
               });
}

void Gate::State::admit_site(Id id, const std::string& bytes) {
  const std::string& certificate = visitors.at(id).link.certificate;
  std::string site;
  try {
    pb::Petition petition;
    if (!petition.ParseFromString(bytes)) fail("the request cannot be read");
    const std::string key = to_hex(tls::inspect(petition.authority()).fingerprint);
    site = events.site_with(key);
    if (site.empty()) fail("no [[site]] in its sites.toml has the key {}", key);
    const tls::Certificate shown = tls::inspect(certificate);
    if (!tls::has_issued(petition.authority(), certificate) || shown.name != server_name ||
        tls::now() > shown.expires)
      fail("the certificate is not that of the server of site {}, or has expired", site);
  } catch (const std::exception& error) {
    return refuse(id, error.what());
  }
  Visitor visitor = std::move(visitors.extract(id).mapped());
  visitor.link.channel->send(pb::Ruling());
  visitor.link.channel->lift_message_limit();
  events.on_site(std::move(visitor.link.channel), site);
}

// A member may renew a certificate that has expired, so that a machine can be off for any time.
void Gate::State::hear_petition(Id id, const std::string& bytes) {
  const Visitor& visitor = visitors.at(id);
  const std::string& shown = visitor.link.certificate;
  pb::Ruling ruling;
  try {
    pb::Petition petition;
    if (!petition.ParseFromString(bytes)) fail("the request cannot be read");
    const bool renews = petition.secret().empty();
    const std::string host = renews ? check_member(shown).name : petition.host();
    if (!renews) roster.enrol(petition.secret(), host, tls::inspect(shown).key_fingerprint);
    ruling.set_certificate(
        tls::issue(authority, shown, host, tls::Purpose::host, config.certificate_lifetime));
    ruling.set_service(logins.service());
    ruling.set_standby(config.standby);
    log::info("host {} at {} has {}", host, visitor.address,
              renews ? "renewed its certificate" : "joined");
  } catch (const std::exception& error) {
    return refuse(id, error.what());
  }
  visitors.at(id).link.channel->set_handlers(
      {[](const std::string&) {}, [this, id] { visitors.erase(id); }});
  events.on_roster_change([this, id, ruling] {
    if (visitors.contains(id)) dismiss(id, ruling);
  });
}

void Gate::State::refuse(Id id, const std::string& why, bool must_renew) {
  refusals.write(visitors.at(id).address, why);
  pb::Ruling ruling;
  ruling.set_refusal(why);
  ruling.set_must_renew(must_renew);
  dismiss(id, ruling);
}

void Gate::State::dismiss(Id id, const pb::Ruling& ruling) {
  wire::Channel& channel = *visitors.at(id).link.channel;
  channel.send(ruling);
  channel.close_when_sent();
}

Gate::Gate(wire::EventLoop& loop, const os::ClusterDir& dir, TicketKeeper& tickets,
           std::uint64_t epoch, Events events)
    : state_(std::make_unique<State>(loop, dir, tickets, std::move(events))) {
  state_->epoch = epoch;
  state_->current_context();  // so that an unusable authority stops the start
  describe_cluster(dir, state_->config, state_->authority.certificate, state_->logins.service());
  log::info("machines reach this server at {}",
            os::format_endpoint(state_->config.name, state_->config.port));
}

Gate::~Gate() = default;

std::string Gate::invite(const std::string& host, Seconds lifetime) {
  if (lifetime == Seconds::zero()) lifetime = config::default_token_lifetime;
  return joining::format_token({state_->config.name, state_->config.port,
                                tls::inspect(state_->authority.certificate).fingerprint,
                                state_->roster.invite(host, lifetime)});
}

void Gate::revoke(const std::string& host) { state_->roster.revoke(host); }

bool Gate::is_member(const std::string& host) const { return state_->roster.is_member(host); }

std::string Gate::key_of(const std::string& host) const { return state_->roster.key_of(host); }

const std::string& Gate::name() const { return state_->config.name; }

std::string Gate::site_key() const {
  return to_hex(tls::inspect(state_->authority.certificate).fingerprint);
}

Gate::Credentials Gate::credentials() {
  state_->current_context();
  Credentials credentials{state_->own};
  credentials.petition.set_authority(state_->authority.certificate);
  return credentials;
}

pb::Ruling Gate::judge(const pb::Relayed::Arrival& arrival, const std::string& objection) {
  pb::Ruling ruling;
  try {
    if (!os::is_numeric_address(arrival.address())) fail("its relay gives no address for it");
    if (!objection.empty()) fail("{}", objection);
    state_->roster.check(arrival.host(), arrival.key());
    return state_->welcome();
  } catch (const Error& error) {
    state_->refusals.write(
        os::is_numeric_address(arrival.address()) ? arrival.address() : "a relay", error.what());
    ruling.set_refusal(error.what());
  }
  return ruling;
}

}  // namespace sublet::server
