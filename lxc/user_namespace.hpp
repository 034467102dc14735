// The ids of a container that has a tenant, or is a sealed cluster's.
#pragma once

#include "common/driver/slot_driver.hpp"

namespace sublet::lxc {

// A user namespace in which the tenant and their groups are themselves, and every other id up to
// 65534 is one of a block that nobody else on the host has while this object lives. Nobody in it
// can change their groups, or make a further one.
class UserNamespace {
 public:
  explicit UserNamespace(const driver::Tenant& tenant);
  // For a sealed cluster instead: every id is one of this block, which all of its nodes share.
  // Groups can be changed, and there is a network namespace over which its root has power.
  explicit UserNamespace(std::uint32_t first_id);

  int descriptor() const { return namespace_.get(); }
  int network() const { return network_.get(); }
  // As the host numbers them.
  uid_t root_user() const;
  gid_t root_group() const;

  // A detached mount of the tree, in which its owners are those of the namespace.
  os::Fd view_of_image(const os::Path& tree) const;
  // A detached mount of the folder in which the block's ids cannot come to own anything. Nothing if
  // it has a file system that cannot be mounted so, as NFS.
  os::Fd guarded_view_of(const os::Path& folder) const;

  // Makes the calling process, which must have one thread, root in it and nothing outside.
  void enter() const;

 private:
  std::vector<std::uint32_t> kept_users_;
  std::vector<std::uint32_t> kept_groups_;
  os::Fd lock_;
  std::uint32_t first_id_;
  os::Fd network_;
  os::Fd namespace_;
  os::Fd all_but_block_;
};

// Puts a detached mount on a new directory.
void attach(const os::Fd& mount, const os::Path& place);

}  // namespace sublet::lxc
