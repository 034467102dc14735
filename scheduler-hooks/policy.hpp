// The scheduler's constants: see docs/scheduling.md.
#pragma once

#include <map>
#include <span>
#include <string>

#include "common/model/duration.hpp"

namespace sublet::scheduler {

// By name. Anybody else has 1.
using Shares = std::map<std::string, double, std::less<>>;

struct Policy {
  enum class Kind {
    fcfs,      // in order of arrival, first fit
    easy,      // the same, with backfilling behind one reservation
    standard,  // "default"
  };

  Kind kind = Kind::standard;

  // A job's score is in points.
  double size_weight = 1;         // lost each time its request doubles
  Seconds ageing_time{2 * 3600};  // of waiting, to gain one
  double fairshare_weight = 2;    // lost each time its user's use doubles beyond their share
  double group_fairshare_weight = 1;
  Seconds fairshare_half_life{7 * 24 * 3600};
  Shares user_shares;
  Shares group_shares;

  unsigned reservation_depth = 4;    // in each queue
  Seconds reserve_after{12 * 3600};  // the age at which a job gets a firm one
  Seconds move_after{3600};          // 0 moves no stopped guest

  unsigned max_weighed_hosts = 1024;  // beyond that, a job is placed from a shortlist

  unsigned max_installing_nodes = 16;
  Seconds image_quiet_time{60};
  bool image_affinity = true;  // only the simulator turns it off, for comparison

  bool operator==(const Policy&) const = default;
};

// "fcfs", "easy" or "default". Throws Fault::bad_value.
Policy::Kind parse_policy_kind(std::string_view text);
std::string_view name_of(Policy::Kind kind);

// The server's attributes that make up a policy.
std::span<const std::string_view> policy_attributes();
// Throws Fault::unknown_attribute or Fault::bad_value.
void set_attribute(Policy& policy, std::string_view name, std::string_view value);

}  // namespace sublet::scheduler
