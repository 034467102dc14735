// Switches on one of the bugs that CMakeLists.txt plants in copies of the real sources.
#pragma once

namespace sublet::faults {

enum class Bug { none, number_not_stored, cpu_taken_early, victim_left_out };

inline Bug& planted() {
  static Bug bug = Bug::none;
  return bug;
}

}  // namespace sublet::faults
