#include "hostd/drivers.hpp"

#include "hostd/native_driver.hpp"
#include "lxc/lxc_driver.hpp"
#include "vm-slots/vm_slots.hpp"

namespace sublet::hostd {

driver::SlotSpec spec_for(const HostConfig& host, const SlotConfig& slot, const os::ClusterDir& dir,
                          os::Cgroup cgroup) {
  const std::vector<os::Path> none;  // those of a slot without a root are for its pool
  return {.name = slot.name,
          .directory = dir.host_state() / "slots" / slot.name,
          .cgroup = std::move(cgroup),
          .root = slot.root,
          .shared_folders = slot.shared_folders(),
          .files = slot.root.empty() ? none : slot.files,
          .boot_scripts = slot.root.empty() ? none : slot.boot_scripts,
          .network = slot.network,
          .cpus = host.cpus,
          .memory = host.memory,
          .saves_memory = slot.preempt == PreemptMode::save,
          .libvirt_uri = slot.libvirt_uri};
}

std::unique_ptr<driver::SlotDriver> make_driver(wire::EventLoop& loop, DriverKind kind,
                                                driver::SlotSpec spec) {
  switch (kind) {
    case DriverKind::native:
      return std::make_unique<NativeDriver>(loop, std::move(spec));
    case DriverKind::lxc:
      return std::make_unique<lxc::LxcDriver>(loop, std::move(spec));
    case DriverKind::kvm:
      return vm::make_driver(loop, std::move(spec), vm::Hypervisor::kvm);
    case DriverKind::qemu:
      return vm::make_driver(loop, std::move(spec), vm::Hypervisor::qemu);
    case DriverKind::xen:
      return vm::make_driver(loop, std::move(spec), vm::Hypervisor::xen);
  }
  fail("slot {}: this build has no driver {}", spec.name, name_of(kind));
}

}  // namespace sublet::hostd
