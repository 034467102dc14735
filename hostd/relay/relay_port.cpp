#include "hostd/relay/relay_port.hpp"

#include <algorithm>

#include "common/joining/files.hpp"
#include "common/os/descriptor_limit.hpp"
#include "common/os/tcp.hpp"
#include "common/tls/certificate.hpp"

namespace sublet::hostd {
namespace {

constexpr Seconds patience{10};
constexpr Seconds time_to_read_the_rest{1};
constexpr std::size_t most_strangers = 64;
constexpr Bytes largest_backlog = 2 * wire::largest_message;

// A connection takes up to three descriptors, and this host's own jobs must not run short.
std::size_t room_for_hosts() {
  constexpr std::size_t for_the_rest = 700;
  return (std::max(os::raise_descriptor_limit(), for_the_rest) - for_the_rest) / 3;
}

}  // namespace

RelayPort::RelayPort(wire::EventLoop& loop, const os::ClusterDir& dir, std::uint16_t port,
                     Multiplexer& multiplexer)
    : loop_(loop),
      port_(port),
      multiplexer_(multiplexer),
      authority_(os::read_file(dir.authority_certificate())),
      context_(tls::Context::server(joining::read_identity(dir.host_identity(), "join anew"),
                                    authority_, {tls::relay_protocol})),
      listener_(loop, os::listen_on_port("", port),
                [this](os::Fd socket) { on_connection(std::move(socket)); }) {}

RelayPort::~RelayPort() {
  for (const auto& [id, host] : hosts_) multiplexer_.remove(host.link);
}

// Room is made at the cost of the address that has the most.
void RelayPort::on_connection(os::Fd socket) {
  if (strangers_.size() >= most_strangers) {
    std::map<std::string_view, int> counts;
    for (const auto& [id, stranger] : strangers_) ++counts[stranger.address];
    strangers_.erase(std::ranges::max_element(
        strangers_, {}, [&](const auto& entry) { return counts[entry.second.address]; }));
  }
  const Id id = ++last_id_;
  std::string address = os::peer_address(socket.get());
  if (address.empty() || hosts_.size() >= room_for_hosts()) return;
  strangers_[id] = {std::move(address), std::make_unique<tls::Handshake>(
                                            loop_, std::move(socket), context_, patience,
                                            std::bind_front(&RelayPort::on_link, this, id))};
}

// Whoever is turned away here goes on to the server, which says why.
void RelayPort::on_link(Id id, tls::Link link) {
  strangers_.erase(id);
  if (!link.channel || link.certificate.empty() || !tls::has_issued(authority_, link.certificate))
    return;
  const tls::Certificate shown = tls::inspect(link.certificate);
  if (tls::now() > shown.expires) return;
  pb::Relayed::Arrival arrival;
  arrival.set_host(shown.name);
  arrival.set_key(shown.key_fingerprint);
  arrival.set_address(link.address);

  Beneath& host = hosts_.try_emplace(id, loop_).first->second;
  host.channel = std::move(link.channel);
  host.link =
      multiplexer_.add({std::move(arrival), std::bind_front(&RelayPort::pass_down, this, id),
                        [this, id] { dismiss(id); }});
  const auto pass_up = [this, id, carried = host.link](const std::string& message) {
    if (!multiplexer_.pass_up(carried, message)) remove(id);
  };
  host.channel->set_handlers({pass_up, [this, id] { remove(id); }});
}

void RelayPort::pass_down(Id id, const std::string& message) {
  wire::Channel& channel = *hosts_.at(id).channel;
  channel.backlog() > largest_backlog ? remove(id) : channel.send_serialized(message);
}

void RelayPort::dismiss(Id id) {
  Beneath& host = hosts_.at(id);
  host.channel->close_when_sent();
  host.farewell.start(time_to_read_the_rest, [this, id] { remove(id); });
}

void RelayPort::remove(Id id) { multiplexer_.remove(hosts_.extract(id).mapped().link); }

}  // namespace sublet::hostd
