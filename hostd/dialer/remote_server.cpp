#include "hostd/dialer/remote_server.hpp"

#include <algorithm>

#include "common/joining/files.hpp"
#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/os/resolve.hpp"
#include "common/os/tcp.hpp"

namespace sublet::hostd {
namespace {

constexpr Seconds patience{4};
// Asking again at once would only get the same answer.
constexpr Seconds pause_after_refusal{2};
constexpr Seconds longest_renewal_retry{600};
constexpr Milliseconds longest_pause_between_knocks{1000};

}  // namespace

RemoteServer::RemoteServer(wire::EventLoop& loop, os::ClusterDir dir, Dialer::Dialled on_successor)
    : loop_(loop),
      dir_(std::move(dir)),
      authority_(os::read_file(dir_.authority_certificate())),
      relay_timer_(loop),
      dial_timer_(loop),
      on_successor_(std::move(on_successor)),
      knock_timer_(loop),
      renewal_timer_(loop) {
  read_membership();
  read_route();
  adopt(joining::read_identity(dir_.host_identity(),
                               "run `sublet host join` with a token made for this host's name"));
  const Seconds period = certificate_.renewal_period();
  renewal_timer_.start(std::min(certificate_.issued + period - tls::now(), period),
                       [this] { renew(); });
}

void RemoteServer::dial(Dialer::Dialled done) {
  dialled_ = std::move(done);
  knock_.reset();
  knock_timer_.cancel();
  relay_dialer_.reset();
  relay_timer_.cancel();
  try {
    read_membership();
  } catch (const std::exception& error) {
    return fail_dial(error.what());
  }
  dial_relays();
}

// The addresses of the last time are tried at once, so that a host finds its server again while
// the name service is down.
void RemoteServer::dial_server() {
  awaits_addresses_ = addresses().empty();
  look_up();
  if (!awaits_addresses_) return call();
  fail_dial(fmt::format("the name service does not answer for {}", membership_.server), patience);
}

// At each call, so that the server can move.
void RemoteServer::read_membership() {
  auto membership = config::read_membership(dir_);
  if (!membership) fail("{} is missing; run `sublet host join` again", dir_.membership().string());
  if (membership->server != membership_.server) addresses_[0].clear();
  if (membership->standby != membership_.standby) addresses_[1].clear();
  membership_ = std::move(*membership);
}

void RemoteServer::look_up() {
  if (std::exchange(looking_up_, true)) return;
  using Found = decltype(addresses_);
  const auto done = lifetime_.guard([this](const Found& found, const std::string& error) {
    looking_up_ = false;
    const bool awaited = std::exchange(awaits_addresses_, false);
    for (std::size_t server = 0; server < found.size(); ++server) {
      if (!found[server].empty()) addresses_[server] = found[server];
    }
    if (awaited) addresses().empty() ? fail_dial(error) : call();
  });
  resolver_.post(
      [&loop = loop_, names = std::array{membership_.server, membership_.standby}, done] {
        Found found;
        std::string why;
        for (std::size_t server = 0; server < names.size(); ++server) {
          try {
            if (!names[server].empty()) found[server] = os::resolve(names[server]);
          } catch (const std::exception& error) {
            why = error.what();
          }
        }
        loop.post([=] { done(found, why); });
      });
}

std::vector<std::string> RemoteServer::addresses() const {
  std::vector<std::string> all = addresses_[active_];
  all.insert(all.end(), addresses_[1 - active_].begin(), addresses_[1 - active_].end());
  return all;
}

void RemoteServer::call() {
  dial_timer_.cancel();
  call_ = std::make_unique<joining::GateCall>(
      loop_, addresses(), membership_.port, *context_, std::nullopt, patience,
      [this](tls::Link link, const pb::Ruling& ruling) { on_ruling(std::move(link), ruling); });
}

void RemoteServer::on_ruling(tls::Link link, const pb::Ruling& ruling) {
  call_.reset();
  if (const std::string why = describe_failure(link, ruling); !why.empty()) {
    if (ruling.must_renew()) renew();
    return fail_dial(why, link.channel && !ruling.must_renew() ? pause_after_refusal : Seconds());
  }
  adopt_link(link, ruling);
  if (!last_renewal_failure_.empty()) renew();
  std::exchange(dialled_, nullptr)(std::move(link.channel), "");
}

void RemoteServer::adopt_link(const tls::Link& link, const pb::Ruling& ruling) {
  active_ = std::ranges::count(addresses_[1], link.address) > 0 ? 1 : 0;
  epoch_ = ruling.epoch();
  // Of a pair, `standby` is the other one than `server`, whichever is active.
  note_settings(ruling.service(), active_ == 0 ? ruling.standby() : membership_.standby);
  knock_soon();
  relay_dialer_.reset();
  seek_a_better_relay();
}

// A server that is paused or cut off closes no connection. But a standby listens only once it has
// taken over, so asking it costs one packet each way, and much less than pinging would.
void RemoteServer::knock_soon() {
  if (membership_.standby.empty() || !on_successor_) return;
  const Milliseconds half = longest_pause_between_knocks / 2;
  knock_timer_.start(half + Milliseconds(os::random_number() % half.count()), [this] {
    if (addresses_[1 - active_].empty()) look_up();
    knock_ = std::make_unique<joining::GateCall>(
        loop_, addresses_[1 - active_], membership_.port, *context_, std::nullopt, patience,
        [this](tls::Link link, const pb::Ruling& ruling) { on_knock(std::move(link), ruling); });
  });
}

void RemoteServer::on_knock(tls::Link link, const pb::Ruling& ruling) {
  knock_.reset();
  if (!link.channel || !ruling.refusal().empty() || ruling.epoch() <= epoch_) return knock_soon();
  adopt_link(link, ruling);
  on_successor_(std::move(link.channel), "the other server has taken over");
}

void RemoteServer::fail_dial(const std::string& why, Milliseconds delay) {
  dial_timer_.start(delay, [this, why] {
    awaits_addresses_ = false;
    std::exchange(dialled_, nullptr)(nullptr, why);
  });
}

// Empty for a success.
std::string RemoteServer::describe_failure(const tls::Link& link, const pb::Ruling& ruling) const {
  const std::string server = os::format_endpoint(membership_.server, membership_.port) +
                             (membership_.standby.empty() ? "" : " or " + membership_.standby);
  if (!link.channel) return fmt::format("cannot connect to the server {}: {}", server, link.error);
  if (ruling.refusal().empty()) return "";
  return fmt::format("the server {} refuses: {}", server, printable(ruling.refusal()));
}

// On a connection of its own, so the link is not disturbed.
void RemoteServer::renew() {
  if (renewal_) return;
  if (addresses().empty()) {
    look_up();
    return renewal_timer_.start(Seconds(1), [this] { renew(); });
  }
  renewal_timer_.cancel();
  try {
    renewal_ = std::make_unique<joining::GateCall>(
        loop_, addresses(), membership_.port,
        tls::Context::client(authority_, tls::join_protocol, identity_), pb::Petition(), patience,
        [this](const tls::Link& link, const pb::Ruling& ruling) { on_renewal(link, ruling); });
  } catch (const std::exception& error) {
    on_renewal({.error = error.what()}, {});
  }
}

// The next one is timed from now and not by the dates, which are the server's clock's.
void RemoteServer::on_renewal(const tls::Link& link, const pb::Ruling& ruling) {
  renewal_.reset();
  Seconds pause;
  try {
    if (const std::string why = describe_failure(link, ruling); !why.empty()) fail("{}", why);
    adopt({identity_.key, ruling.certificate()});
    store([file = dir_.host_identity(), identity = identity_] {
      joining::write_identity(file, identity);
    });
    log::info("renewed this host's certificate");
    last_renewal_failure_.clear();
    pause = certificate_.renewal_period();
  } catch (const std::exception& error) {
    if (std::exchange(last_renewal_failure_, error.what()) != error.what())
      log::warning("cannot renew this host's certificate: {}", error.what());
    pause = std::min(certificate_.renewal_period() / 10, longest_renewal_retry);
  }
  renewal_timer_.start(std::max(pause, Seconds(1)), [this] { renew(); });
}

void RemoteServer::adopt(const tls::Identity& identity) {
  context_ = tls::Context::client(authority_, tls::host_protocol, identity);
  certificate_ = tls::inspect(identity.certificate);
  identity_ = identity;
}

// So that this machine and its users follow when the server gets a keytab or a standby.
void RemoteServer::note_settings(const std::string& service, const std::string& standby) {
  if (membership_.service == service && membership_.standby == standby) return;
  membership_.service = service;
  if (std::exchange(membership_.standby, standby) != standby) addresses_[1].clear();
  store([dir = dir_, service, standby] {
    config::Membership stored = config::read_membership(dir).value();
    stored.service = service;
    stored.standby = standby;
    joining::write_durably(dir.membership(), config::to_toml(stored), 0644);
  });
}

void RemoteServer::store(std::function<void()> write) {
  writer_.post([&loop = loop_, write = std::move(write)] {
    try {
      write();
    } catch (const std::exception& error) {
      loop.post([why = std::string(error.what())] { log::write(log::Level::warning, why); });
    }
  });
}

}  // namespace sublet::hostd
