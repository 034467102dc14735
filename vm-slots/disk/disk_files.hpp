#pragma once

#include "common/driver/slot_driver.hpp"
#include "vm-slots/libvirt/domain_xml.hpp"

namespace sublet::vm {

// What a machine that boots a whole disk writes to, and what it is given besides. All are made
// afresh for each boot.
class DiskFiles {
 public:
  explicit DiskFiles(const os::Path& directory) : directory_(directory / "disk") {}

  // All but the sockets.
  DiskLayout write(const driver::Disk& disk) const;
  void remove() const { std::filesystem::remove_all(directory_); }

 private:
  os::Path directory_;
};

}  // namespace sublet::vm
