#include "server-integration/batch/host_state.hpp"

#include <array>

#include "common/model/choice.hpp"
#include "common/model/slot.hpp"

namespace sublet::server {

std::string_view power_name(Power power) {
  constexpr auto names = std::to_array<std::string_view>({"on", "off", "starting", "set-aside"});
  return name_in(names, power);
}

bool is_virtual_machine(const pb::SlotDescription& slot) {
  return slot.driver() == "kvm" || slot.driver() == "qemu" || slot.driver() == "xen";
}

pb::SlotReport HostState::absent(const pb::SlotDescription& slot) const {
  SlotState state = SlotState::down;
  if (power.state == Power::off) state = SlotState::down_bootable;
  if (power.state == Power::starting) state = SlotState::booting;
  pb::SlotReport report;
  report.set_name(slot.name());
  report.set_state(std::string(name_of(state)));
  report.set_note(power.state == Power::on ? "its host daemon is not connected" : power.note);
  if (power.state == Power::starting && assignment().has_image()) {
    *report.mutable_image() = assignment().image();
    report.set_assignment(assignment().serial());
  }
  return report;
}

}  // namespace sublet::server
