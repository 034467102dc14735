#include "hostd/dialer/relay_dialer.hpp"

#include <utility>

namespace sublet::hostd {

RelayDialer::RelayDialer(wire::EventLoop& loop, pb::Route route, std::string present,
                         tls::Identity identity, Milliseconds patience_with_each, Done done)
    : loop_(loop),
      route_(std::move(route)),
      present_(std::move(present)),
      identity_(std::move(identity)),
      patience_(patience_with_each),
      done_(std::move(done)),
      next_(loop) {
  next_.start({}, [this] { try_relay(0); });
}

void RelayDialer::try_relay(int index) {
  if (index == route_.relays_size() || route_.relays(index).host() == present_)
    return std::exchange(done_, nullptr)("", {}, {});
  const pb::Route::Relay& relay = route_.relays(index);
  call_ = std::make_unique<joining::GateCall>(
      loop_, std::vector{relay.address()}, static_cast<std::uint16_t>(route_.port()),
      tls::Context::client_of(relay.key(), tls::relay_protocol, identity_), std::nullopt, patience_,
      [this, index, name = relay.host()](tls::Link link, const pb::Ruling& ruling) {
        if (!link.channel || !ruling.refusal().empty()) return try_relay(index + 1);
        std::exchange(done_, nullptr)(name, std::move(link), ruling);
      });
}

}  // namespace sublet::hostd
