// Starting and stopping the daemons of one directory: for `sublet up` and `down`, and for joining.
#pragma once

#include <map>

#include "common/os/cluster_dir.hpp"

namespace sublet::cli {

using Flags = std::map<std::string, std::string>;

// Which daemons belong in a directory. A private cluster has both.
inline bool has_server(const os::ClusterDir& dir) { return !dir.has_joined(); }
bool has_host(const os::ClusterDir& dir);
// Whether the host may have slots and jobs, even if its daemon is dead.
bool host_is_up(const os::ClusterDir& dir);

// Keeps the commands that change one directory apart, and refuses one that is not the caller's.
os::Fd lock_cluster(const os::ClusterDir& dir);
// The same, for a directory that may have to be made first.
os::Fd make_and_lock_cluster(const os::ClusterDir& dir);

// The host daemon checks the configuration: the file named, or else the last one used, or else the
// default, with the flags on top. `input` is what it reads from /dev/stdin.
std::string checked_config(const os::ClusterDir& dir, const Flags& flags,
                           std::string_view input = "");
// Throws if the host is up with another.
void check_config_may_apply(const os::ClusterDir& dir, const std::string& config);

// Each leaves alone a daemon that runs.
void start_server(const os::ClusterDir& dir);
void start_hostd(const os::ClusterDir& dir);
// False if the server is active. Otherwise says why it is not.
bool report_waiting_server(const os::ClusterDir& dir);
// Gives the directory's host this configuration, starts what is dead, waits until the host takes
// jobs, and says so. The caller holds the lock.
void bring_up(const os::ClusterDir& dir, const std::string& config);

// The daemon alone: jobs carry on.
void stop_daemon(const os::Path& pid_file);
void stop_server(const os::ClusterDir& dir);
// With its slots and jobs.
void stop_host(const os::ClusterDir& dir);

void hint_at_directory(const os::ClusterDir& dir);

}  // namespace sublet::cli
