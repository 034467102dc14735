// The links that a relay carries within its own. One of them may be a relay's in turn.
#include "server-integration/links/host_links.hpp"

namespace sublet::server {
namespace {

constexpr Bytes full_parcel = 64 * kibibyte;

}  // namespace

void HostLinks::on_relayed(Id relay, const pb::Relayed& item) {
  const auto carrier = links_.find(relay);
  if (carrier == links_.end() || carrier->second.state != Link::State::accepted) return;
  const auto known = carrier->second.carried.find(item.link());
  if (known == carrier->second.carried.end()) {
    if (item.has_arrival()) on_arrival(relay, item.link(), item.arrival());
    return;
  }
  item.has_message() ? on_message(known->second, item.message())
                     : drop(known->second, "its connection to its relay was closed");
}

void HostLinks::on_arrival(Id relay, std::uint64_t number, const pb::Relayed::Arrival& arrival) {
  const pb::Ruling ruling = events_.judge(links_.at(relay).host, arrival);
  const Id id = add(nullptr, arrival.address(), arrival.host());
  Link& link = links_.at(id);
  link.relay = relay;
  link.number = number;
  links_.at(relay).carried[number] = id;
  transmit(link, ruling.SerializeAsString());
  ruling.refusal().empty() ? await_hello(id) : drop(id, "");
}

void HostLinks::pass_down(Id relay, pb::Relayed item) {
  const auto carrier = links_.find(relay);
  if (carrier == links_.end() || carrier->second.state != Link::State::accepted) return;
  Link& link = carrier->second;
  if (link.parcel_size + item.message().size() > full_parcel) send_parcel(link);
  link.parcel_size += item.ByteSizeLong();
  *link.parcel.add_relayed() = std::move(item);
  relays_with_parcels_.insert(relay);
  if (!dispatch_.pending()) dispatch_.start({}, [this] { dispatch(); });
}

// A relay's id is above that of its own relay, so the inner parcels are packed first.
void HostLinks::dispatch() {
  while (!relays_with_parcels_.empty()) {
    const auto next =
        links_.find(relays_with_parcels_.extract(--relays_with_parcels_.end()).value());
    if (next != links_.end()) send_parcel(next->second);
  }
}

void HostLinks::send_parcel(Link& relay) {
  if (std::exchange(relay.parcel_size, 0) > 0)
    transmit(relay, std::exchange(relay.parcel, {}).SerializeAsString());
}

void HostLinks::drop_carried(Link& relay) {
  if (relay.carried.empty()) return;
  events_.together([&] {
    for (const auto& [number, id] : std::exchange(relay.carried, {})) {
      if (links_.contains(id)) drop(id, fmt::format("its relay {} has gone", relay.host));
    }
  });
}

void HostLinks::leave_relay(const Link& link) {
  const auto relay = links_.find(link.relay);
  if (relay == links_.end()) return;
  relay->second.carried.erase(link.number);
  pb::Relayed item;
  item.set_link(link.number);
  item.set_closed(true);
  pass_down(link.relay, std::move(item));
}

std::string HostLinks::relay_of(const std::string& host) const {
  const auto relay =
      is_connected(host) ? links_.find(links_.at(ids_.at(host)).relay) : links_.end();
  return relay == links_.end() ? "" : relay->second.host;
}

std::size_t HostLinks::hosts_carried_by(const std::string& relay) const {
  return is_connected(relay) ? links_.at(ids_.at(relay)).carried.size() : 0;
}

}  // namespace sublet::server
