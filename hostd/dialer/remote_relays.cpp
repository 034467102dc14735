// The way to the server through relays, and back to a better one when that has returned.
#include <algorithm>

#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "hostd/dialer/remote_server.hpp"

namespace sublet::hostd {
namespace {

constexpr Milliseconds longest_pause{30'000};
constexpr Milliseconds least_patience{200};
constexpr Milliseconds most_patience{4000};
// Four relays, each with a handshake and a ruling to wait for, then take a quarter of the lease.
constexpr int lease_per_patience = 32;

os::Path route_file(const os::ClusterDir& dir) { return dir.host_state() / "route"; }

}  // namespace

// One that is damaged, or from another cluster, only costs a detour.
void RemoteServer::read_route() {
  if (!route_.ParseFromString(os::try_read_file(route_file(dir_)).value_or(""))) route_.Clear();
}

void RemoteServer::set_route(const pb::Route& route) {
  const std::string bytes = route.SerializeAsString();
  if (std::exchange(route_, route).SerializeAsString() == bytes) return;
  store([file = route_file(dir_), bytes] { os::replace_file(file, bytes, 0600); });
  seek_a_better_relay();
}

void RemoteServer::set_lease(Milliseconds length) {
  patience_with_relays_ = std::clamp(length / lease_per_patience, least_patience, most_patience);
}

void RemoteServer::dial_relays() {
  relay_.clear();
  relay_dialer_ = std::make_unique<RelayDialer>(
      loop_, route_, "", identity_, patience_with_relays_,
      [this](const std::string& relay, tls::Link link, const pb::Ruling& ruling) {
        if (relay.empty()) return dial_server();
        adopt_relay(relay, ruling);
        std::exchange(dialled_, nullptr)(std::move(link.channel), "");
      });
}

// It is the relay that follows a standby which takes over. Which of the pair has spoken is unknown.
void RemoteServer::adopt_relay(const std::string& relay, const pb::Ruling& ruling) {
  log::info("reaching the server through the relay {}", relay);
  relay_ = relay;
  knock_.reset();
  knock_timer_.cancel();
  note_settings(ruling.service(),
                membership_.standby.empty() ? ruling.standby() : membership_.standby);
  seek_a_better_relay();
}

// At random times, or all of a relay's hosts would come at once.
void RemoteServer::seek_a_better_relay(Milliseconds within) {
  relay_timer_.cancel();
  if (route_.relays().empty() || route_.relays(0).host() == relay_ || !on_successor_) return;
  const auto on_answer = [this, within](const std::string& relay, tls::Link link,
                                        const pb::Ruling& ruling) {
    if (relay.empty()) return seek_a_better_relay(std::min(within * 3 / 2, longest_pause));
    adopt_relay(relay, ruling);
    on_successor_(std::move(link.channel), "it is moving to the relay " + relay);
  };
  const Milliseconds half = within / 2;
  relay_timer_.start(half + Milliseconds(os::random_number() % half.count()), [this, on_answer] {
    relay_dialer_ = std::make_unique<RelayDialer>(loop_, route_, relay_, identity_,
                                                  patience_with_relays_, on_answer);
  });
}

}  // namespace sublet::hostd
