// The subcommands of `sublet`. Each throws the reason for a failure.
#pragma once

#include <map>
#include <vector>

#include "cli/sublet/command.hpp"

namespace sublet::cli {

// `flags` are passed to the host daemon: config, cpus, memory, driver and preempt.
void up(const os::ClusterDir& dir, const std::map<std::string, std::string>& flags);
// Before up(), and after it. Without `turn_on`, the page stays on or off.
void check_web_may_switch(const os::ClusterDir& dir);
void apply_web(const os::ClusterDir& dir, std::optional<bool> turn_on);
std::string make_link_for_a_day(const os::ClusterDir& dir);
void down(const os::ClusterDir& dir);
// The words to put before a command so that it gets cgroups to manage; often none.
std::vector<std::string> in_delegated_scope();

void doctor(bool json);
void status(const os::ClusterDir& dir, bool json);
void list_slots(const os::ClusterDir& dir, bool json);

inline Command host_group(Command sublet) {
  return sublet.group("host", "Join, list, drain and take back the cluster's machines");
}

inline Command image_group(Command sublet) {
  return sublet.group("image", "Build, import and list the systems that jobs can ask for");
}

void add_slot_commands(Command sublet);
void add_joining_commands(Command sublet);
void add_host_commands(Command sublet);
void add_reclaim_commands(Command sublet);
void add_reboot_command(Command sublet);
void add_relay_commands(Command sublet);
void add_source_commands(Command sublet);
void add_token_command(Command sublet);
void add_backup_commands(Command sublet);
void add_why_command(Command sublet);
void add_maintenance_commands(Command sublet);
void add_usage_command(Command sublet);
void add_import_command(Command sublet);
void add_simulate_command(Command sublet);
void add_image_making_commands(Command sublet);
void add_image_commands(Command sublet);
void add_cluster_commands(Command sublet);
void add_network_commands(Command sublet);
void add_volume_commands(Command sublet);

}  // namespace sublet::cli
