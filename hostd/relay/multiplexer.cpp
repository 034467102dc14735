#include "hostd/relay/multiplexer.hpp"

#include <utility>

namespace sublet::hostd {
namespace {

// A report waits only if the last parcel left less than this long ago.
constexpr std::chrono::milliseconds time_between_parcels{20};
constexpr std::chrono::milliseconds time_between_pings{200};
constexpr std::size_t largest_ping = 32;
// The server handles a parcel in one go, and an owner may be waiting.
constexpr int most_in_a_parcel = 32;
constexpr Bytes full_parcel = 64 * kibibyte;
// Each relay on the way wraps it once more.
constexpr Bytes largest_carried = wire::largest_message - (256 * kibibyte);
constexpr Bytes long_backlog = 64 * mebibyte;
constexpr Bytes most_in_a_long_backlog = mebibyte;

bool is_only_a_ping(const std::string& message) {
  pb::FromHost report;
  return message.size() <= largest_ping && report.ParseFromString(message) && report.has_ping();
}

}  // namespace

void Multiplexer::connect(Upstream upstream) {
  upstream_ = std::move(upstream);
  for (const auto& [link, carried] : carried_) announce(link, carried);
}

void Multiplexer::disconnect() {
  if (!std::exchange(upstream_, std::nullopt)) return;
  parcel_.Clear();
  parcel_size_ = 0;
  pause_.cancel();
  while (!carried_.empty()) close(carried_.begin()->first);
}

Multiplexer::Link Multiplexer::add(Host host) {
  const Carried& carried = carried_[++last_link_] = {std::move(host)};
  if (upstream_) announce(last_link_, carried);
  return last_link_;
}

void Multiplexer::announce(Link link, const Carried& carried) {
  pb::Relayed item;
  item.set_link(link);
  *item.mutable_arrival() = carried.host.arrival;
  pack(std::move(item));
}

void Multiplexer::remove(Link link) {
  if (carried_.erase(link) == 0 || !upstream_) return;
  pb::Relayed item;
  item.set_link(link);
  item.set_closed(true);
  pack(std::move(item));
}

bool Multiplexer::pass_up(Link link, std::string message) {
  Carried& carried = carried_.at(link);
  if (!carried.is_answered || message.size() > largest_carried) return false;
  carried.in_backlog =
      upstream_->backlog() > long_backlog ? carried.in_backlog + message.size() : 0;
  if (carried.in_backlog > most_in_a_long_backlog) return false;
  const bool can_wait = is_only_a_ping(message);
  pb::Relayed item;
  item.set_link(link);
  item.set_message(std::move(message));
  pack(std::move(item), can_wait);
  return true;
}

void Multiplexer::pack(pb::Relayed item, bool can_wait) {
  const Bytes size = item.ByteSizeLong();
  if (parcel_size_ + size > full_parcel || parcel_.relayed_size() == most_in_a_parcel)
    send_parcel();
  parcel_size_ += size;
  *parcel_.add_relayed() = std::move(item);
  is_urgent_ |= !can_wait;
  const auto due = sent_at_ + (is_urgent_ ? time_between_parcels : time_between_pings);
  pause_.start(due - std::chrono::steady_clock::now(), [this] { send_parcel(); });
}

void Multiplexer::send_parcel() {
  if (std::exchange(parcel_size_, 0) == 0) return;
  is_urgent_ = false;
  sent_at_ = std::chrono::steady_clock::now();
  upstream_->send(std::exchange(parcel_, {}));
}

void Multiplexer::pass_down(const pb::ToHost& parcel) {
  for (const pb::Relayed& item : parcel.relayed()) {
    const auto carried = carried_.find(item.link());
    if (carried == carried_.end()) continue;
    carried->second.is_answered = true;
    const auto on_message = carried->second.host.on_message;  // which may destroy itself
    item.has_message() ? on_message(item.message()) : close(item.link());
  }
}

void Multiplexer::close(Link link) { carried_.extract(link).mapped().host.on_close(); }

}  // namespace sublet::hostd
