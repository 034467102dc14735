#include "tests/benchmarks/load/swarm.hpp"

#include "common/config/membership.hpp"
#include "common/joining/files.hpp"
#include "common/os/machine.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/resolve.hpp"
#include "common/tls/certificate.hpp"
#include "common/wire/client.hpp"
#include "common/wire/heartbeat.hpp"
#include "server-integration/gate/roster.pb.h"

namespace sublet::load {
namespace {

using namespace std::chrono_literals;

constexpr Seconds certificate_lifetime = 24h;

template <class Message>
Message parsed(const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes)) fail("the server's message cannot be read");
  return message;
}

}  // namespace

Swarm::Swarm(wire::EventLoop& loop, os::ClusterDir dir, unsigned hosts, unsigned relays,
             SimulatedHost::Events events)
    : loop_(loop),
      dir_(std::move(dir)),
      events_(std::move(events)),
      pinging_(loop),
      pings_since_(os::uptime()) {
  for (unsigned number = 0; number < hosts; ++number) hosts_.emplace_back(number, events_);
  while (relays_.size() < std::min(hosts, relays)) relays_.emplace_back(loop);
  ping_some();
}

std::uint64_t Swarm::cpus() const {
  std::uint64_t sum = 0;
  for (const SimulatedHost& host : hosts_) sum += host.cpus();
  return sum;
}

// The server takes a relay's word for the other hosts' keys, so their names will do.
void Swarm::enrol() {
  if (os::pid_file_holder(dir_.server_pid())) fail("stop the server first");
  const tls::Identity authority =
      joining::read_identity(joining::authority_file(dir_), "run `sublet server init`");
  auto roster = parsed<pb::StoredRoster>(os::read_file(joining::roster_file(dir_)));
  if (!roster.members().empty()) fail("this cluster has hosts; make a new one for the load");
  for (std::size_t number = 0; number < hosts_.size(); ++number) {
    const std::string& name = hosts_[number].name();
    std::string& key = *(*roster.mutable_members())[name].mutable_key() = name;
    if (number >= relays_.size()) continue;
    tls::Identity& identity = relays_[number].identity =
        tls::make_identity(name, tls::Purpose::host, certificate_lifetime);
    identity.certificate =
        tls::issue(authority, identity.certificate, name, tls::Purpose::host, certificate_lifetime);
    key = tls::inspect(identity.certificate).key_fingerprint;
  }
  joining::write_durably(joining::roster_file(dir_), roster.SerializeAsString());
}

void Swarm::arrange_relays() const {
  pb::Request request;
  pb::RelayCommand& command = *request.mutable_relay_command();
  command.set_verb(pb::RelayCommand::SET);
  for (std::size_t relay = 0; relay < relays_.size(); ++relay) {
    pb::RelayCommand::Branch& branch = *command.add_branches();
    branch.add_relays(hosts_[relay].name());
    for (std::size_t host = relay + relays_.size(); host < hosts_.size(); host += relays_.size())
      branch.add_hosts(hosts_[host].name());
  }
  wire::Client(dir_).call(request);
}

void Swarm::connect() {
  if (!relays_[0].call) arrange_relays();
  const config::Membership cluster = config::read_membership(dir_).value();
  const std::string authority = os::read_file(dir_.authority_certificate());
  for (unsigned number = 0; number < relays_.size(); ++number) {
    Relay& relay = relays_[number];
    relay.channel.reset();
    relay.carries = false;
    relay.multiplexer.disconnect();
    hosts_[number].lose_link();
    relay.call = std::make_unique<joining::GateCall>(
        loop_, os::resolve(cluster.server), cluster.port,
        tls::Context::client(authority, tls::host_protocol, relay.identity), std::nullopt, 60s,
        std::bind_front(&Swarm::on_link, this, number));
  }
}

void Swarm::on_link(unsigned number, tls::Link link, const pb::Ruling& ruling) {
  if (!link.channel || !ruling.refusal().empty())
    fail("cannot reach the server: {}{}", link.error, ruling.refusal());
  Relay& relay = relays_[number];
  relay.channel = std::move(link.channel);
  relay.channel->set_handlers({std::bind_front(&Swarm::on_order, this, number), [] {}});
  hosts_[number].greet([&relay](const auto& message) { relay.channel->send(message); });
}

void Swarm::on_order(unsigned number, const std::string& bytes) {
  Relay& relay = relays_[number];
  const auto order = parsed<pb::ToHost>(bytes);
  if (!order.relayed().empty()) return relay.multiplexer.pass_down(order);
  hosts_[number].obey(order);
  if (std::exchange(relay.carries, true)) return;
  relay.multiplexer.connect({[&relay](const pb::FromHost& parcel) { relay.channel->send(parcel); },
                             [&relay] { return relay.channel->backlog(); }});
  for (auto host = number + relays_.size(); host < hosts_.size(); host += relays_.size())
    carry(relay, static_cast<unsigned>(host));
}

void Swarm::carry(Relay& relay, unsigned number) {
  SimulatedHost& host = hosts_[number];
  pb::Relayed::Arrival arrival;
  arrival.set_host(host.name());
  arrival.set_key(host.name());
  arrival.set_address(fmt::format("2001:db8::{:x}:{:x}", number >> 16, number & 0xffff));
  // Until the ruling has come.
  const auto unruled = std::make_shared<std::optional<hostd::Multiplexer::Link>>();
  const auto on_message = [&host, &relay, unruled](const std::string& bytes) {
    const auto link = std::exchange(*unruled, std::nullopt);
    if (!link) return host.obey(parsed<pb::ToHost>(bytes));
    if (const auto ruling = parsed<pb::Ruling>(bytes); !ruling.refusal().empty())
      fail("the server refuses {}: {}", host.name(), ruling.refusal());
    host.greet([&relay, link](const auto& message) {
      if (!relay.multiplexer.pass_up(*link, message.SerializeAsString()))
        fail("the server does not keep up");
    });
  };
  *unruled = relay.multiplexer.add({std::move(arrival), on_message, [&host] { host.lose_link(); }});
}

void Swarm::ping_some() {
  const std::uint64_t due =
      (os::uptime() - pings_since_).count() * hosts_.size() / wire::ping_interval(1h).count();
  for (; pings_ < due; ++pings_) hosts_[pings_ % hosts_.size()].ping();
  pinging_.start(10ms, [this] { ping_some(); });
}

}  // namespace sublet::load
