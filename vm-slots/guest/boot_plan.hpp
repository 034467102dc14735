// From a slot's specification to what its guest is given. No I/O.
#pragma once

#include "common/driver/host_mounts.hpp"
#include "common/driver/slot_driver.hpp"
#include "vm-slots/guest/boot_plan.pb.h"

namespace sublet::vm {

// The host name and the shares; all of a tenant's folders are remote ones. Throws if the root and
// the shared folders contradict each other.
pb::BootPlan plan_boot(const driver::SlotSpec& spec);

// Hands to sublet-files what the plan shares of the remote ones among the mounts. `resolve` follows
// a folder's symbolic links.
void plan_remote_folders(pb::BootPlan& plan, const std::vector<driver::Mount>& mounts,
                         const std::function<os::Path(const os::Path&)>& resolve);

// The host's /etc/hosts and /etc/resolv.conf, without what is true only on the host.
std::string hosts_for_guest(std::string_view hosts, const pb::BootPlan& plan);
std::string resolver_for_guest(std::string_view resolv_conf);

// The same at each boot, so that the neighbours' caches stay right.
std::string mac_address(const driver::GuestNetwork& network);
// Of the host's end. libvirt's own numbering would clash between private daemons.
std::string interface_name(const driver::SlotSpec& spec);

// The root, the folders, and the programs.
std::vector<pb::BootPlan::Share> shares_of(const pb::BootPlan& plan);

Bytes in_huge_pages(Bytes size);
// What jobs may claim, and what the guest's kernel needs besides.
Bytes memory_with_overhead(Bytes for_jobs);

// The same for as long as the slot keeps its directory, and unlike that of any other cluster's.
std::string domain_name(const driver::SlotSpec& spec);

}  // namespace sublet::vm
