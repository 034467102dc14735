#include "vm-slots/libvirt/domain_xml.hpp"

#include "common/model/text.hpp"

namespace sublet::vm {
namespace {

// A panic reboots at once, and a reboot ends the domain.
constexpr std::string_view kernel_options = "quiet panic=-1";

std::string path_text(const os::Path& path) { return xml_escape(path.native()); }

// The elements that are the same under every hypervisor.
std::string basics(const DomainLayout& domain) {
  return fmt::format(R"(
  <name>{}</name>
  <vcpu>{}</vcpu>
  <memory unit='bytes'>{}</memory>)",
                     xml_escape(domain.name), domain.cpus, domain.memory);
}

std::string kernel_boot(const DomainLayout& domain, std::string_view type,
                        std::string_view options) {
  return fmt::format(R"(
  <os>
    {}
    <kernel>{}</kernel>
    <initrd>{}</initrd>
    <cmdline>{} {}</cmdline>
  </os>
  <on_reboot>destroy</on_reboot>
  <on_crash>destroy</on_crash>)",
                     type, path_text(domain.kernel), path_text(domain.initramfs), kernel_options,
                     options);
}

// A system that is switched off from within comes up again, or it would take its cluster with it.
std::string disk_boot(const DiskLayout& disk) {
  const std::string firmware =
      fmt::format(R"(
    <loader readonly='yes' type='pflash'>{}</loader>
    <nvram>{}</nvram>)",
                  path_text(disk.firmware), path_text(disk.firmware_variables));
  return fmt::format(R"(
  <os>
    <type arch='x86_64' machine='{}'>hvm</type>{}
    <boot dev='hd'/>
  </os>
  <on_poweroff>restart</on_poweroff>
  <on_reboot>restart</on_reboot>)",
                     disk.firmware.empty() ? "pc" : "q35", disk.firmware.empty() ? "" : firmware);
}

// With a BIOS the emulated devices are those that old systems know, and with UEFI new ones.
std::string_view network_card(const std::optional<DiskLayout>& disk) {
  if (!disk || !disk->emulated_devices) return "virtio";
  return disk->firmware.empty() ? "e1000" : "e1000e";
}

// The layer is thrown away at the end, so nothing in it needs to be synced.
std::string disk_devices(const DomainLayout& domain, const DiskLayout& disk) {
  const auto target = [&disk](char letter) {
    if (!disk.emulated_devices) return fmt::format("<target dev='vd{}' bus='virtio'/>", letter);
    if (disk.firmware.empty()) return fmt::format("<target dev='hd{}' bus='ide'/>", letter);
    return fmt::format("<target dev='sd{}' bus='sata'/>", letter);
  };
  std::string devices =
      fmt::format(R"(
    <disk type='file' device='disk'>
      <driver name='qemu' type='qcow2' cache='unsafe' discard='unmap'/>
      <source file='{}'/>
      <backingStore type='file'><format type='raw'/><source file='{}'/><backingStore/></backingStore>
      {}
    </disk>
    <serial type='unix'><source mode='bind' path='{}'/><log file='{}' append='on'/></serial>
    <graphics type='vnc'><listen type='socket' socket='{}'/></graphics>
    <video><model type='vga'/></video>
    <input type='tablet' bus='usb'/>
    <memballoon model='none'/>)",
                  path_text(disk.layer), path_text(disk.image), target('a'), path_text(disk.serial),
                  path_text(domain.console), path_text(disk.vnc));
  if (disk.seed.empty()) return devices;
  return devices + fmt::format(R"(
    <disk type='file' device='{}'>
      <driver name='qemu' type='raw'/><source file='{}'/>{}<readonly/>
    </disk>)",
                               disk.emulated_devices ? "cdrom" : "disk", path_text(disk.seed),
                               target('b'));
}

std::string file_system(const pb::BootPlan::Share& share) {
  // Remapping keeps inode numbers apart where the folder spans several of the host's mounts.
  return fmt::format(R"(
    <filesystem type='mount' accessmode='passthrough' multidevs='remap'>
      <source dir='{}'/>
      <target dir='{}'/>{}
    </filesystem>)",
                     xml_escape(share.path()), xml_escape(share.tag()),
                     share.writable() ? "" : "<readonly/>");
}

std::string agents_devices(const DomainLayout& domain, const QemuLayout& qemu) {
  std::string devices = fmt::format(R"(
    <controller type='usb' model='none'/>
    <serial type='file'><source path='{}' append='on'/></serial>
    <channel type='unix'>
      <source mode='bind' path='{}'/>
      <target type='virtio' name='sublet.agent'/>
    </channel>)",
                                    path_text(domain.console), path_text(domain.channel));
  // Returning a page punches a hole in a RAM file, and so gives up the disk space reserved for it.
  devices += qemu.ram_file.empty() ? "\n    <memballoon model='virtio' freePageReporting='on'/>"
                                   : "\n    <memballoon model='none'/>";
  for (const pb::BootPlan::Share& share : qemu.shares) devices += file_system(share);
  if (!qemu.files_channel.empty()) {
    devices += fmt::format(R"(
    <channel type='unix'>
      <source mode='bind' path='{}'/>
      <target type='virtio' name='sublet.files'/>
    </channel>)",
                           path_text(qemu.files_channel));
  }
  return devices;
}

std::string qemu_devices(const DomainLayout& domain, const QemuLayout& qemu) {
  std::string devices = qemu.disk ? disk_devices(domain, *qemu.disk) : agents_devices(domain, qemu);
  if (!qemu.bridge.empty()) {
    devices += fmt::format(R"(
    <interface type='bridge'>
      <source bridge='{}'/>
      <target dev='{}'/>
      <mac address='{}'/>
      <model type='{}'/>
      <rom enabled='no'/>
    </interface>)",
                           xml_escape(qemu.bridge), xml_escape(qemu.interface),
                           xml_escape(qemu.mac), network_card(qemu.disk));
  }
  return devices;
}

// QEMU reaches the shared folders on behalf of every user: as root, and unconfined.
std::string security_labels(const QemuLayout& qemu) {
  std::string labels =
      "\n  <seclabel type='static' model='dac' relabel='no'><label>+0:+0</label></seclabel>";
  if (qemu.confinement.empty()) return labels;
  return labels + fmt::format("\n  <seclabel type='none' model='{}'/>", qemu.confinement);
}

// In QEMU's lists of options, a comma is written twice.
std::string option_value(std::string_view text) {
  std::string value;
  for (const char c : text) value.append(c == ',' ? 2 : 1, c);
  return value;
}

// A whole disk shares no folders, so QEMU needs root only until it has opened its files.
std::array<std::string, 4> giving_up_root(const DiskLayout& disk) {
  const std::string nobody = "65534:65534";
  return {disk.knows_runas ? "-runas" : "-run-with", disk.knows_runas ? nobody : "user=" + nobody,
          "-sandbox", "on,obsolete=deny,spawn=deny,resourcecontrol=deny"};
}

// What libvirt has no elements for: a pid file, a RAM file in a place of our choosing, and a change
// of user.
std::string qemu_arguments(const DomainLayout& domain, const QemuLayout& qemu) {
  std::vector<std::string> arguments{"-pidfile", qemu.pid_file};
  if (qemu.disk) std::ranges::copy(giving_up_root(*qemu.disk), std::back_inserter(arguments));
  if (!qemu.ram_file.empty()) {
    const std::string backend =
        fmt::format("memory-backend-file,id=ram-file,share=on,size={},mem-path={}", domain.memory,
                    option_value(qemu.ram_file.native()));
    arguments.insert(arguments.end(), {"-object", backend, "-machine", "memory-backend=ram-file"});
  }
  std::string elements;
  for (const std::string& argument : arguments) {
    elements += fmt::format("\n    <qemu:arg value='{}'/>", xml_escape(argument));
  }
  return elements;
}

}  // namespace

std::string qemu_domain_xml(const DomainLayout& domain, const QemuLayout& qemu) {
  constexpr std::string_view under_kvm = R"(
  <features><acpi/></features>
  <cpu mode='host-passthrough'>)";
  // The cache of translated code would otherwise grow to 1 GiB, which cannot be given back.
  // Five-level paging and copying byte by byte are fast only in silicon.
  constexpr std::string_view under_emulation = R"(
  <features><acpi/><tcg><tb-cache unit='MiB'>64</tb-cache></tcg></features>
  <cpu mode='maximum'>
    <feature policy='disable' name='la57'/>
    <feature policy='disable' name='erms'/>
    <feature policy='disable' name='fsrm'/>)";
  // Windows uses no more than two sockets.
  const std::string topology =
      qemu.disk ? fmt::format("<topology sockets='1' cores='{}' threads='1'/>", domain.cpus) : "";
  // No device needs bounce buffers, an emulated CPU does not speculate, and the check of the timer
  // fails on a busy host.
  const std::string options = fmt::format("console=ttyS0 swiotlb=noforce no_timer_check{}",
                                          qemu.emulated ? " mitigations=off" : "");
  return fmt::format(
      R"(<domain type='{}' xmlns:qemu='http://libvirt.org/schemas/domain/qemu/1.0'>{}{}{}
  <devices>{}
  </devices>
  <qemu:commandline>{}
  </qemu:commandline>
</domain>
)",
      qemu.emulated ? "qemu" : "kvm",
      basics(domain) +
          (qemu.disk ? disk_boot(*qemu.disk)
                     : kernel_boot(domain, "<type arch='x86_64' machine='pc'>hvm</type>", options)),
      fmt::format("{}{}</cpu>", qemu.emulated ? under_emulation : under_kvm, topology),
      security_labels(qemu), qemu_devices(domain, qemu), qemu_arguments(domain, qemu));
}

std::string xen_domain_xml(const DomainLayout& domain) {
  return fmt::format(
      R"(<domain type='xen'>{}
  <devices>
    <console type='pty'><target type='xen' port='0'/></console>
    <channel type='unix'>
      <source mode='bind' path='{}'/>
      <target type='xen' name='sublet.agent'/>
    </channel>
  </devices>
</domain>
)",
      basics(domain) +
          kernel_boot(domain, "<type arch='x86_64' machine='xenpv'>linux</type>", "console=hvc0"),
      path_text(domain.channel));
}

std::string xml_escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (static_cast<unsigned char>(c) < ' ') {
      fail("libvirt cannot take the control character in '{}'", printable(text));
    }
    if (std::string_view("<>&'\"").find(c) == std::string_view::npos) {
      escaped += c;
    } else {
      escaped += fmt::format("&#{};", static_cast<int>(c));
    }
  }
  return escaped;
}

}  // namespace sublet::vm
