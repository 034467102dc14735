// The agent of a container whose root its one user may have made, or that is a sealed cluster's.
// That user is taken to become root in it, and so must find nothing to gain from the agent.
#pragma once

#include "common/driver/slot_driver.hpp"

namespace sublet::agent {

struct Confinement {
  std::optional<driver::Tenant> tenant;  // none in a sealed cluster, whose accounts are its own
  int user_namespace = -1;               // an inherited descriptor
  gid_t terminals = 0;                   // if set, the host's number for the namespace's group tty
  // The shared folders in which the namespace's root could leave files of its own. If there are
  // any, boot scripts cannot write to them, and jobs cannot become root.
  std::vector<os::Path> unguarded;
};

// Gives up being the host's root for good. Must come before any look at the slot's files.
void confine(const Confinement& confinement);

// The scripts run the image's programs as root and outside any job, so nothing of them may stay.
void run_boot_scripts_for_tenant(const Confinement& confinement);

// Runs the action, which must not throw. What it makes belongs to the tenant, if there is one: the
// namespace's root can make nothing in a shared folder.
void make_files_as_tenant(const std::function<void()>& action);

bool is_confined();
// Nothing unless confine() was given a tenant.
std::optional<uid_t> sole_user();

}  // namespace sublet::agent
