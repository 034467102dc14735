#include "common/model/slot.hpp"

#include <array>

#include "common/model/choice.hpp"

namespace sublet {
namespace {

// Each list is in the order of its enumeration.
constexpr auto priorities = std::to_array<std::string_view>({"low", "normal", "high"});
constexpr auto sharings = std::to_array<std::string_view>({"whole", "split"});
constexpr auto preempt_modes =
    std::to_array<std::string_view>({"freeze", "throttle", "save", "requeue"});
constexpr auto slot_states = std::to_array<std::string_view>(
    {"down", "booting", "free", "running", "running-priority", "running-preemptible", "occupied",
     "occupied-would-preempt", "preempted", "frozen", "down-bootable", "running-cluster"});
constexpr auto pools = std::to_array<std::string_view>({"none", "images", "all"});

}  // namespace

std::string_view name_of(Priority priority) { return name_in(priorities, priority); }
std::string_view name_of(Sharing sharing) { return name_in(sharings, sharing); }
std::string_view name_of(PreemptMode mode) { return name_in(preempt_modes, mode); }
std::string_view name_of(Pool pool) { return name_in(pools, pool); }
std::string_view name_of(SlotState state) { return name_in(slot_states, state); }

Priority parse_priority(std::string_view text) { return choose<Priority>(priorities, text); }
Sharing parse_sharing(std::string_view text) { return choose<Sharing>(sharings, text); }
PreemptMode parse_preempt_mode(std::string_view text) {
  return choose<PreemptMode>(preempt_modes, text);
}
Pool parse_pool(std::string_view text) { return choose<Pool>(pools, text); }

}  // namespace sublet
