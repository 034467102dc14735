#include "hostd/host_reports.hpp"

#include <algorithm>

#include "common/model/version.hpp"
#include "common/os/machine.hpp"
#include "common/wire/versions.hpp"
#include "hostd/images/job_folders.hpp"
#include "hostd/network.hpp"

namespace sublet::hostd {
namespace {

pb::SlotDescription describe_slot(const SlotConfig& config, const SlotAddress& address) {
  pb::SlotDescription slot;
  slot.set_name(config.name);
  slot.set_address(address.name);
  slot.set_ip(address.ip);
  slot.set_driver(std::string(name_of(config.driver)));
  slot.set_priority(std::string(name_of(config.priority)));
  slot.set_queue(config.queue);
  slot.set_bootable(config.bootable);
  slot.mutable_properties()->Assign(config.properties.begin(), config.properties.end());
  for (const os::Path& folder : config.shared_folders()) slot.add_shared_folders(folder);
  if (config.pool != Pool::none) {
    slot.set_pool(std::string(name_of(config.pool)));
    for (const os::Path& folder : folders_for_images(config)) {
      if (std::ranges::count(slot.shared_folders(), folder.native()) == 0)
        slot.add_shared_folders(folder);
    }
  }
  if (config.priority == Priority::low) {
    slot.set_preempt(std::string(name_of(config.preempt)));
    slot.set_requeues(config.preempt == PreemptMode::requeue ||
                      config.max_preempted > Seconds::zero());
  }
  return slot;
}

}  // namespace

pb::HostDescription describe_host(const HostConfig& config, const os::ClusterDir& dir,
                                  const std::string& incarnation,
                                  const std::vector<std::string>& shortcomings) {
  pb::HostDescription host;
  host.set_name(config.name);
  host.set_cpus(config.cpus);
  static const unsigned megahertz = os::cpu_megahertz();
  host.set_cpu_mhz(megahertz);
  host.set_memory(config.memory);
  host.set_sharing(std::string(name_of(config.sharing)));
  host.set_incarnation(incarnation);
  host.set_latest_protocol(wire::latest_protocol);
  host.set_version(std::string(version()));
  host.mutable_warnings()->Assign(shortcomings.begin(), shortcomings.end());
  const std::vector<SlotAddress> addresses = slot_addresses(config, dir, patience_with_names);
  for (std::size_t index = 0; index < addresses.size(); ++index) {
    const SlotConfig& slot = config.slots[index];
    *host.add_slots() = describe_slot(slot, addresses[index]);
    if (addresses[index].trouble.empty()) continue;
    host.add_warnings(
        fmt::format("slot {} takes no multi-node jobs: {}", slot.name, addresses[index].trouble));
  }
  return host;
}

pb::SlotReport report_slot(const Slot& slot, const HostLoad& load, std::size_t index) {
  SlotState state = SlotState::down;
  if (slot.power() == Slot::Power::starting) state = SlotState::booting;
  if (slot.power() == Slot::Power::up) state = state_of(load, index);
  pb::SlotReport report;
  report.set_name(slot.config().name);
  report.set_state(std::string(name_of(state)));
  report.set_note(slot.note());
  return report;
}

}  // namespace sublet::hostd
