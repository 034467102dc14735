#pragma once

#include "common/model/duration.hpp"

namespace sublet::os {

// The time of day, which may jump.
inline Time time_now() {
  return std::chrono::duration_cast<Time>(std::chrono::system_clock::now().time_since_epoch());
}

}  // namespace sublet::os
