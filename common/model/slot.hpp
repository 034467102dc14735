#pragma once

#include <string_view>

namespace sublet {

// Only jobs in a high slot preempt, and only jobs in a low slot are preempted.
enum class Priority { low, normal, high };

// Whether one slot holds the host at a time, or slots run side by side.
enum class Sharing { whole, split };

// What becomes of a low slot's jobs when an owner needs the hardware.
enum class PreemptMode { freeze, throttle, save, requeue };

// Which of a slot's jobs get a container or a virtual machine of their own.
enum class Pool { none, images, all };

// The published node attribute `slot_state`.
enum class SlotState {
  down,
  booting,
  free,
  running,
  running_priority,
  running_preemptible,
  occupied,
  occupied_would_preempt,
  preempted,
  frozen,
  down_bootable,
  running_cluster,
};

std::string_view name_of(Priority priority);
std::string_view name_of(Sharing sharing);
std::string_view name_of(PreemptMode mode);
std::string_view name_of(Pool pool);
std::string_view name_of(SlotState state);

// These take any letter case, and throw Fault::bad_value with the choices.
Priority parse_priority(std::string_view text);
Sharing parse_sharing(std::string_view text);
PreemptMode parse_preempt_mode(std::string_view text);
Pool parse_pool(std::string_view text);

}  // namespace sublet
