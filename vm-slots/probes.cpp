#include <fcntl.h>
#include <linux/kvm.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>

#include "common/boot/kernel.hpp"
#include "common/model/text.hpp"
#include "common/os/process.hpp"
#include "vm-slots/libvirt/daemon.hpp"
#include "vm-slots/vm_slots.hpp"

namespace sublet::vm {
namespace {

bool cpu_can_virtualise() {
  const std::string description = os::try_read_file("/proc/cpuinfo").value_or("");
  return std::ranges::any_of(words(description),
                             [](std::string_view flag) { return flag == "vmx" || flag == "svm"; });
}

bool is_xen_control_domain() {
  return os::try_read_file("/proc/xen/capabilities").value_or("").starts_with("control_d");
}

}  // namespace

std::optional<std::string> obstacle_to_guests(Hypervisor hypervisor) {
  if (::geteuid() != 0) return "virtual machines need root, to give jobs their users' files";
  if (hypervisor == Hypervisor::xen) {
    if (!is_xen_control_domain()) return "this host is not the control domain of a Xen hypervisor";
  } else if (!os::find_program("qemu-system-x86_64")) {
    return "QEMU is not installed (Debian's package is qemu-system-x86)";
  }
  if (!os::find_program("libvirtd") && !system_libvirtd_answers(hypervisor)) {
    return "libvirtd is not installed (Debian's package is libvirt-daemon)";
  }
  try {
    boot::GuestKernel::find();
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

std::optional<std::string> obstacle_to_kvm() {
  // Some virtual hosts have a /dev/kvm all the same, whose guests never run.
  if (!cpu_can_virtualise()) return "the processor offers neither VT-x nor AMD-V";
  const os::Fd kvm(::open("/dev/kvm", O_RDWR | O_CLOEXEC));
  if (!kvm) return fmt::format("cannot open /dev/kvm: {}", std::strerror(errno));
  const os::Fd machine(::ioctl(kvm.get(), KVM_CREATE_VM, 0));
  if (!machine) return fmt::format("KVM cannot make a machine: {}", std::strerror(errno));
  return std::nullopt;
}

bool system_libvirtd_answers(Hypervisor hypervisor) {
  try {
    const Connection connection(system_uri(hypervisor), [] {});
    return true;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace sublet::vm
