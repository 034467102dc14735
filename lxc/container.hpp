#pragma once

#include <vector>

#include "common/driver/slot_driver.hpp"

namespace sublet::lxc {

// Made in the state directory once a failure could be the root's fault rather than the host's. It
// is this way round because a full disk takes no marker.
constexpr const char* tried_marker = "tried";

struct ContainerSpec {
  std::string name;
  os::Path state;  // an empty directory, for what the container writes to its root
  os::Path root;   // empty: the host's whole tree, later mounts included
  std::vector<os::Path> shared_folders;
  std::vector<os::Path> files;  // to copy into the root
  std::vector<os::Path> devices;
  std::vector<os::Path> driver_libraries;
  std::vector<os::Path> boot_scripts;
  std::optional<driver::Tenant> tenant;
  // Of a cluster's node.
  driver::GuestNetwork network;
  uid_t sealed_ids = 0;
  os::Path volume;
};

// Runs the agent as a container's init, beneath this process's cgroup and with its descriptors, and
// returns when it has ended. Changes this process's mount namespace.
void run_container(const ContainerSpec& spec);

// Throws unless an image on that directory's file system can be given to a tenant. Changes this
// process's mount namespace.
void try_confining(const os::Path& directory);

}  // namespace sublet::lxc
