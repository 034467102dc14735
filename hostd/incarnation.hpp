#pragma once

#include "common/os/cgroup.hpp"
#include "common/os/cluster_dir.hpp"

namespace sublet::hostd {

// The span for which a host can account for its runs: from the first start of its daemon until its
// slots are torn down or the machine reboots. Restarts of the daemon fall within it.
struct Incarnation {
  std::string tag;  // random
  // What the host's cgroups are beneath: the first daemon's own, wherever later ones are started.
  os::Cgroup base;
  bool base_is_inherited = false;  // from an earlier daemon, and not the one that we were given

  std::string cgroup_name() const { return "sublet-" + tag; }

  // The one that is recorded, if it is still going on, or else a new one.
  static Incarnation current(const os::ClusterDir& dir);
};

// The text of /proc/self/cgroup. $SUBLET_CGROUP names a v2 group to use instead of our own, which
// is of no use for limits while it holds other processes.
std::string chosen_cgroups();

}  // namespace sublet::hostd
