#include "vm-slots/machine.hpp"

#include "common/driver/tenancy.hpp"
#include "vm-slots/libvirt/passthrough.hpp"

namespace sublet::vm {

Machine::Machine(driver::SlotSpec spec, Hypervisor hypervisor, Connection::OnEvent on_event)
    : spec_(std::move(spec)),
      boot_files_(spec_.directory),
      name_(domain_name(spec_)),
      daemon_(spec_, hypervisor, std::move(on_event)),
      hypervisor_(hypervisor) {}

void Machine::boot() {
  if (spec_.tenant && !can_confine(hypervisor_))
    fail("Xen's guests cannot be held to one user's rights; use the driver lxc, kvm or qemu");
  driver::check_tenancy(spec_);
  if (const auto obstacle = obstacle_to_guests(hypervisor_)) fail("{}", *obstacle);
  remove();
  os::make_directory(spec_.directory, 0700);
  os::replace_file(console_path(), "");
  daemon_.choose();
  create();
  throttled_ = false;
  domain().set_paused(false);
}

void Machine::remove() {
  destroy();
  daemon_.release();
  boot_files_.remove();
}

void Machine::set_pace(driver::Pace pace) {
  Domain guest = domain();
  // Before pausing too, which takes CPU time that a throttled machine would have to wait for.
  set_throttled(guest, pace == driver::Pace::throttled);
  guest.set_paused(pace == driver::Pace::frozen);
}

void Machine::plug(std::span<const std::string> addresses, bool in) {
  if (!in && !is_running()) return;
  Domain guest = domain();
  plug_host_devices(guest, addresses, in);
}

os::Fd Machine::open_console(driver::Console /*console*/) const {
  fail("only a machine that boots a whole disk has a console");
}

void Machine::set_throttled(Domain& domain, bool throttled) {
  if (throttled_ == throttled) return;
  const bool was_known = throttled_.has_value();
  try {
    limit_cpu(domain, throttled ? driver::throttled_cpu_percent : 0);
  } catch (const Error&) {
    // Where no limit can be lifted none was set, and the machine must still pause and resume.
    if (throttled || was_known) throw;
  }
  throttled_ = throttled;
}

std::optional<Domain> Machine::find_domain() {
  if (!daemon_.is_chosen()) return std::nullopt;
  return daemon_.connection().find(name_);
}

Domain Machine::domain() {
  auto found = find_domain();
  if (!found) fail("the machine does not run");
  return std::move(*found);
}

DomainLayout Machine::layout() const {
  return {.name = name_,
          .cpus = spec_.cpus,
          .memory = spec_.disk ? in_huge_pages(spec_.memory) : memory_with_overhead(spec_.memory),
          .kernel = boot_files_.kernel(),
          .initramfs = boot_files_.initramfs(),
          .console = console_path(),
          .channel = channel_path()};
}

}  // namespace sublet::vm
