#include "tests/vm/emulated_xen_host.hpp"

#include <fcntl.h>

#include <csignal>

#include "common/boot/archive.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/process.hpp"
#include "common/os/socket.hpp"
#include "vm-slots/guest/boot_files.hpp"

namespace sublet::vm {
namespace {

using namespace std::chrono_literals;

// libvirt cannot describe a boot with several modules, so this starts QEMU itself. The slot's paths
// must have no commas or spaces.
class EmulatedXenHost final : public driver::SlotDriver {
 public:
  explicit EmulatedXenHost(driver::SlotSpec spec) : spec_(std::move(spec)) {}

  driver::Capabilities capabilities() const override {
    return {.shares_kernel = false, .framing = wire::Framing::serial};
  }
  os::Path console_path() const override { return spec_.directory / "console.log"; }
  void adopt(OnContact done) override { done({.error = "it is never adopted"}); }

  void boot(OnContact done) override {
    const os::Fd channel = os::listen_on(spec_.directory / "channel", 0600);
    const os::Fd console = os::open_file(console_path(), O_WRONLY | O_CREAT | O_APPEND);
    os::spawn_detached(
        {.arguments = prepare(), .descriptors = {-1, console.get(), console.get(), channel.get()}});
    done({.running = true, .link = os::try_connect(spec_.directory / "channel")});
  }

  void stop(driver::Done done) override {
    const auto qemu = os::pid_file_holder(spec_.directory / "qemu.pid");
    done(!qemu || os::signal_and_wait(*qemu, SIGKILL, 60s) ? "" : "QEMU does not end");
  }

 private:
  // Writes the boot's files, and returns QEMU's command line.
  std::vector<std::string> prepare() const {
    pb::BootPlan plan = plan_boot(spec_);
    plan.set_transport("virtio");
    plan.set_port_prefix("vport");
    const BootFiles files(spec_.directory);
    files.write(spec_, plan,
                {"virtio_pci", "virtio_console", "9pnet_virtio", "xen-evtchn", "xen-gntdev",
                 "xen-gntalloc", "xen-privcmd", "xenfs"});
    const os::Path xen = spec_.directory / "xen";
    os::replace_file(xen, boot::decompress(os::read_file(*find_xen_hypervisor())));

    std::vector<std::string> command{*os::find_program("qemu-system-x86_64"), "-nodefaults"};
    const auto add = [&](const char* option, const std::string& value) {
      command.insert(command.end(), {option, value});
    };
    add("-accel", "tcg");
    add("-cpu", "Nehalem");  // Xen does not start on the default model
    add("-m", "3072");
    add("-display", "none");
    add("-action", "reboot=shutdown");
    add("-serial", "stdio");
    add("-pidfile", spec_.directory / "qemu.pid");
    add("-kernel", xen);
    add("-append", "console=com1 loglvl=warning dom0_mem=1536M,max:1536M xpti=no spec-ctrl=no");
    add("-initrd", fmt::format("{} console=hvc0 quiet mitigations=off,{}", files.kernel().string(),
                               files.initramfs().string()));
    add("-chardev", "socket,id=agent,fd=3,server=on,wait=off");
    add("-device", "virtio-serial");
    add("-device", "virtserialport,chardev=agent,name=sublet.agent");
    for (const pb::BootPlan::Share& share : shares_of(plan)) {
      add("-virtfs", fmt::format("local,security_model=passthrough,multidevs=remap,mount_tag={},"
                                 "readonly={},path={}",
                                 share.tag(), share.writable() ? "off" : "on", share.path()));
    }
    return command;
  }

  driver::SlotSpec spec_;
};

}  // namespace

std::optional<os::Path> find_xen_hypervisor() {
  std::error_code ignored;
  for (const auto& entry :
       std::filesystem::directory_iterator("/var/cache/sublet-tests/xen/boot", ignored)) {
    const os::Path& file = entry.path();
    if (file.filename().native().starts_with("xen-") && file.extension() == ".gz") return file;
  }
  return std::nullopt;
}

std::unique_ptr<driver::SlotDriver> make_emulated_xen_host(wire::EventLoop& /*loop*/,
                                                           const driver::SlotSpec& spec) {
  return std::make_unique<EmulatedXenHost>(spec);
}

}  // namespace sublet::vm
