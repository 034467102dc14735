#include "scheduler-hooks/room.hpp"

namespace sublet::scheduler {

Time quiet_until(const HostView& host, const Policy& policy) {
  const BootState& boot = host.boot;
  if (boot.image.empty()) return {};
  return boot.ready_at + (boot.outdated ? Seconds() : policy.image_quiet_time);
}

// A job that has outstayed its walltime is gone at any later time, but not now.
const HostLoad& Room::load_of(const HostView& host) {
  if (time_ == cluster_.now || host.occupants.empty()) return host.load;
  if (projected_host_ != &host) host.project(time_, projected_);
  projected_host_ = &host;
  return projected_;
}

std::optional<Obstacle> Room::obstacle_at(Place place, const Demand& demand) {
  return obstacle(load_of(*place.host), place.slot, demand);
}

Hindrance Room::hindrance(Place place, const Demand& demand) {
  if (obstacle_at(place, demand)) return Hindrance::load;
  if (demand.admin) return Hindrance::none;
  if (place.host->power.is_off && !rules_.may_reboot) return Hindrance::other_image;
  if (place.needs_reboot()) {
    const Hindrance hindrance = hindrance_to_reboot(place);
    if (hindrance != Hindrance::none) return hindrance;
  }
  const HostView& host = *place.host;
  const Time ends_at = place.ready_at(time_) + applicant_.shape->duration();
  if (window_over(host, ends_at) != nullptr) return Hindrance::window;
  if (host.reboots_at && place.node().bootable &&
      (ends_at > *host.reboots_at || place.needs_reboot()))
    return Hindrance::reboot;
  if (rules_.takes_turns && is_out_of_turn(place)) return Hindrance::turn;
  if (rules_.heed == Heed::none || booking_on(host) == nullptr) return Hindrance::none;
  return rules_.heed == Heed::all || breaks_booking(place, demand, ends_at) ? Hindrance::booking
                                                                            : Hindrance::none;
}

Hindrance Room::hindrance_to_reboot(Place place) {
  const HostView& host = *place.host;
  if (!rules_.may_reboot || load_of(host).slots[place.slot].jobs > 0) return Hindrance::other_image;
  const bool is_changing = host.boot.booting || !host.boot.leaving.empty();
  const bool is_quiet =
      quiet_until(host, cluster_.policy) > time_ || (is_changing && time_ == cluster_.now);
  return is_quiet ? Hindrance::quiet_time : Hindrance::none;
}

bool Room::can_reboot(const HostView& host) {
  const Place place{&host, host.bootable_slot().value()};
  return booking_on(host) == nullptr && !host.reboots_at && !obstacle_at(place, Demand{}) &&
         hindrance_to_reboot(place) == Hindrance::none &&
         window_over(host, time_ + Time(1)) == nullptr;
}

const Window* Room::window_over(const HostView& host, Time ends_at) const {
  for (const Window& window : cluster_.windows) {
    if (window.start < ends_at && time_ < window.end && window.covers(host)) return &window;
  }
  return nullptr;
}

const Booking* Room::booking_on(const HostView& host) const {
  const bool counts = host.booking && host.booking->job != applicant_.job &&
                      host.booking->precedence >= applicant_.precedence;
  return counts ? &*host.booking : nullptr;
}

// An owner's job looks through guests, so they may use what is only reserved for it.
bool Room::breaks_booking(Place place, const Demand& demand, Time ends_at) {
  const Booking* booking = booking_on(*place.host);
  if (booking == nullptr || demand.admin) return false;
  const bool is_its_slot = booking->slot == place.slot;
  if (is_its_slot && place.needs_reboot()) return true;
  if (ends_at <= booking->start) return false;
  if (is_its_slot && booking->reboots) return true;
  place.host->project(booking->start, when_booked_);
  when_booked_.slots[place.slot].add(demand);
  return obstacle(when_booked_, booking->slot, booking->demand).has_value();
}

// A turn from the pass before holds back younger jobs, even if they rank higher. Nobody gives way
// to a slot of lower priority.
bool Room::is_out_of_turn(Place place) const {
  const std::optional<Turn>& turn = place.host->turn;
  return turn && turn->slot != place.slot && turn->precedence >= applicant_.precedence &&
         (turn->is_renewed || turn->job < applicant_.job) &&
         place.load().priority <= place.host->load.slots[turn->slot].priority;
}

Ranks Room::rank(const Wish& wish, Place place) {
  return ranks_of({cluster_, wish, place, load_of(*place.host)});
}

}  // namespace sublet::scheduler
