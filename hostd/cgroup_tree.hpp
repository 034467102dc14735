#pragma once

#include <memory>

#include "common/model/job.hpp"
#include "hostd/config/config.hpp"
#include "hostd/incarnation.hpp"
#include "hostd/limits/memory_watch.hpp"

namespace sublet::hostd {

// The host's cgroups:
//
//   sublet-TAG/daemon          this process, on cgroup v2 and after a restart
//   sublet-TAG/slot-NAME       a slot's own processes; an agent must answer while guests starve
//   sublet-TAG/own-J.A         the same for a job's own slot
//   sublet-TAG/run-J.A         a job
//   sublet-TAG/run-J.A/...     if that is a cluster's node: its own processes, and members' jobs
//   sublet-TAG/network-N       the programs of a network's gateway
//   sublet-TAG-guests/...      the same for guests' jobs and virtual machines, at idle priority
//
// The guests' group is a sibling, because a weight counts only among siblings: this way guests
// yield at once to the owner's qsub and to the daemons, and not only to the owner's jobs.
class CgroupTree {
 public:
  explicit CgroupTree(const Incarnation& incarnation);

  // Makes the top groups, and gets the controllers for them where it can.
  void create() const;
  // Makes them again if they have gone, as empty ones can when systemd reloads.
  void mend() const;
  bool remove() const;

  // From now on, jobs are kept out of the memory that the host does not offer. Before any is
  // adopted.
  void keep_reserve(wire::EventLoop& loop, const HostConfig& config);
  // Null until then, and where memory cannot be measured.
  MemoryWatch* memory_watch() { return memory_watch_.get(); }

  // False on a host where this user has no cgroups that can freeze. The groups below are then
  // empty.
  bool usable() const { return !main_.empty(); }
  // Sentences on what this host cannot enforce.
  std::vector<std::string> shortcomings() const;

  os::Cgroup for_slot(const SlotConfig& slot) const;
  os::Cgroup for_own_slot(const SlotConfig& pool, std::string_view run) const;
  os::Cgroup for_run(RunId run, bool guest) const;
  // The parent of each network's.
  const os::Cgroup& for_networks() const { return main_; }

  // While any such token lives, guests have a normal share of the CPUs. A starved process takes
  // seconds to stop or die, so this is for whoever waits for that.
  using Wakefulness = std::shared_ptr<void>;
  Wakefulness wake_guests();

 private:
  const os::Cgroup& parent_of(const SlotConfig& slot) const;

  os::Cgroup base_;
  bool base_is_inherited_;
  os::Cgroup main_;
  os::Cgroup guests_;
  Bytes guests_memory_ = 0;
  std::weak_ptr<void> awake_;
  std::unique_ptr<MemoryWatch> memory_watch_;
};

}  // namespace sublet::hostd
