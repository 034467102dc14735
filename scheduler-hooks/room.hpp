// Whether a job could start on a node at one moment, now or later. The scheduler decides by this,
// and its reasons are worded from it.
#pragma once

#include "scheduler-hooks/placement.hpp"

namespace sublet::scheduler {

// In the order in which they are looked for.
enum class Hindrance {
  load,         // see obstacle_at()
  other_image,  // which has jobs
  quiet_time,   // its image has just been changed
  window,
  reboot,  // for the ratios' sake
  turn,
  booking,
  none,
};

// Which reservations of other jobs are in the way. Those of a lesser precedence never are.
enum class Heed {
  none,
  broken,  // those that the job would delay
  all,     // a host has only one
};

class Room : public Judge {
 public:
  struct Rules {
    Heed heed = Heed::broken;
    bool takes_turns = false;
    bool may_reboot = true;
  };

  Room(const ClusterView& cluster, const Applicant& applicant, Time time, Rules rules)
      : cluster_(cluster), applicant_(applicant), time_(time), rules_(rules) {}

  Hindrance hindrance(Place place, const Demand& demand);
  bool has_room(Place place, const Demand& demand) override {
    return hindrance(place, demand) == Hindrance::none;
  }
  Ranks rank(const Wish& wish, Place place) override;

  std::optional<Obstacle> obstacle_at(Place place, const Demand& demand);
  const Window* window_over(const HostView& host, Time ends_at) const;
  bool breaks_booking(Place place, const Demand& demand, Time ends_at);
  // Whether the host's bootable slot could be given another image.
  bool can_reboot(const HostView& host);
  // Another job's, which this one has to respect.
  const Booking* booking_on(const HostView& host) const;

 private:
  const HostLoad& load_of(const HostView& host);
  Hindrance hindrance_to_reboot(Place place);
  bool is_out_of_turn(Place place) const;

  const ClusterView& cluster_;
  const Applicant& applicant_;
  Time time_;
  Rules rules_;
  const HostView* projected_host_ = nullptr;
  HostLoad projected_;
  HostLoad when_booked_;
};

// From when the host's image may be changed again.
Time quiet_until(const HostView& host, const Policy& policy);

}  // namespace sublet::scheduler
