// libvirt's descriptions of our guests. No I/O.
#pragma once

#include <optional>

#include "vm-slots/guest/boot_plan.hpp"

namespace sublet::vm {

struct DomainLayout {
  std::string name;
  unsigned cpus = 1;
  Bytes memory = 0;
  os::Path kernel;
  os::Path initramfs;
  os::Path console;  // a file to write
  os::Path channel;  // a socket to listen on
};

// For a machine that boots a whole disk, instead of a kernel.
struct DiskLayout {
  os::Path image;
  os::Path layer;  // takes what the guest writes
  bool emulated_devices = false;
  os::Path seed;      // may be empty
  os::Path firmware;  // empty for a BIOS, like the next
  os::Path firmware_variables;
  os::Path serial;  // a socket to listen on, like the next
  os::Path vnc;
  bool knows_runas = true;  // which QEMU 10 has replaced
};

struct QemuLayout {
  bool emulated = false;
  std::string confinement;  // the security model to be exempt from, if the host has one
  os::Path pid_file;
  os::Path ram_file;  // empty: ordinary memory
  std::vector<pb::BootPlan::Share> shares;
  os::Path files_channel;  // a socket to listen on for sublet-files, if that is needed
  std::string bridge;      // if set, so are the next two
  std::string interface;
  std::string mac;
  std::optional<DiskLayout> disk;
};

std::string qemu_domain_xml(const DomainLayout& domain, const QemuLayout& qemu);
// libvirt can give a Xen guest neither shares nor a console file; XenMachine adds both.
std::string xen_domain_xml(const DomainLayout& domain);

// For an element's text or an attribute's value. Throws if XML cannot hold the text.
std::string xml_escape(std::string_view text);

}  // namespace sublet::vm
