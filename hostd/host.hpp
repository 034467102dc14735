#pragma once

#include "common/os/cluster_dir.hpp"
#include "hostd/cgroup_tree.hpp"
#include "hostd/clusters/consoles.hpp"
#include "hostd/clusters/networks.hpp"
#include "hostd/images/bootable_slot.hpp"
#include "hostd/images/own_slot.hpp"
#include "hostd/limits/topology.hpp"
#include "hostd/runs/run.hpp"

namespace sublet::hostd {

// One machine: its slots, its runs, and the arbiter between them. It works the same whether or not
// a server is listening.
class Host {
 public:
  // `on_news` is called, in a later turn, whenever take_news() has something.
  Host(wire::EventLoop& loop, const os::ClusterDir& dir, HostConfig config, wire::Callback on_news);

  // Adopts what an earlier daemon left running, and boots the rest.
  void start();
  // Instead of start(): ends every run and slot, and removes the cgroups. `done` gets an error or
  // nothing. The runs' results stay in the journal for the server.
  void tear_down(driver::Done done);

  // The server's orders on runs and on the lease, each safe to repeat. In host_orders.cpp.
  void obey(const pb::ToHost& order);
  const Lease& lease() const { return lease_; }

  // Commands inside jobs reach the server through the host. Without a run, the reply tells all of
  // them that the server is away.
  std::vector<pb::JobCall> take_job_calls() { return std::exchange(job_calls_, {}); }
  void answer_job(const pb::JobCall& reply);

  pb::FromHost snapshot();
  pb::FromHost take_news();
  // For a server that has accepted the link: these are said only once.
  void add_image_news(pb::FromHost& news);
  void on_linked();

  struct UserRun {
    std::string job_id;
    os::Cgroup cgroup;  // empty in a virtual machine, and on a host without cgroups
    bool stopped = false;
  };

  const HostConfig& config() const { return config_; }
  // Those that have been launched, in the order of their jobs' numbers.
  std::vector<UserRun> runs_of(const std::string& user) const;
  // Guests make way as for an owner's job that wants every CPU. May come before start().
  void set_reclaimed(bool reclaimed);
  bool guests_hold_cpus() const;

  // Throws Fault::unknown_node.
  Slot& slot_named(const std::string& name);
  SlotLoad load_of(const Slot& slot) const;
  bool holds_cpus(const Slot& slot) const { return arbiter_.holds_cpus(index_of(slot)); }
  void set_parked(Slot& slot, bool parked);
  // A slot that is stopped takes those of its pool with it.
  void set_enabled(Slot& slot, bool enabled);
  bool has_own_slots(const Slot& pool) const;

  // For a console, a network or a volume. Throws if it cannot be carried out.
  PendingCommand begin_cluster_call(const pb::ToHost::Call& call);
  // Does nothing if the host is past that incarnation. Throws while it has runs.
  PendingCommand begin_reboot(const std::string& incarnation);

 private:
  void add_slot(const SlotConfig& config);
  std::unique_ptr<driver::SlotDriver> driver_for(const SlotConfig& config,
                                                 driver::SlotSpec spec) const;
  Slot::Events events_for(const std::function<Slot&()>& slot);
  void on_slot_change();
  std::size_t index_of(const Slot& slot) const;
  // Those of the pools too.
  std::vector<Slot*> all_slots() const;
  std::vector<Run*> runs_in(const Slot& slot);
  Run* find_run(const Slot& slot, const pb::RunId& run);
  ClaimRequest claim_for(const pb::Start& order);

  // Returns the runs that live.
  std::set<RunId> recover();
  void start_run(const pb::Start& order);
  Run& add_run(Journal::Entry entry, bool is_recovered = false);
  Run::Events events_for_claimant(RunId id, const pb::Start& order);
  void note_change(RunId id);
  std::unique_ptr<JobControl> make_control(Slot& slot, const pb::Start& order);
  void refuse(const pb::Start& order, pb::RunReport::Outcome outcome, const std::string& why);

  // In host_images.cpp.
  BootServices boot_services();
  void assign(const pb::Assignment& assignment);
  // Why the run cannot have the system that it is to have; empty if it can.
  std::string objection_to(const pb::Start& order);
  Slot& add_own_slot(RunId run, const SlotConfig& pool, const pb::Start& order);
  void sweep_own_slots();
  void tend_soon();
  void tend_bootable_slot();
  void tend_own_slot(RunId id);

  // In host_clusters.cpp.
  os::Path volume_store() const;
  void add_fabric(pb::HostDescription& description);
  // Null if it is gone.
  Run* node_of(const pb::Start& member) const;
  std::vector<Run*> members_in(RunId node) const;
  std::string objection_to_member(const pb::Start& order) const;
  Run::Events events_for_member(RunId id);
  void end_members(RunId node, const pb::RunRecord::Ending& ending, Milliseconds kill_after);
  void tend_members(Run& node);
  // If not, the node is told what it waits for, or fails.
  bool is_on_its_network(Run& node);
  bool holds_cluster(const std::string& slot) const;

  pb::Gauges gauges() const;
  void on_gauges_change();
  void on_lease_change();
  void pass_lease_to(Slot& slot);
  void on_agent_snapshot(Slot& slot, const pb::FromAgent::Snapshot& snapshot);
  void on_agent_report(Slot& slot, const pb::FromAgent& report);
  void on_run_ended(RunId run);
  void renew_idle_agents();
  void settle();
  void time_guest_boots();
  void check_usage(Seconds unreported);
  void announce();

  wire::EventLoop& loop_;
  os::ClusterDir dir_;
  HostConfig config_;
  wire::Callback on_news_;
  Incarnation incarnation_;
  CgroupTree cgroups_;
  Topology topology_;
  Journal journal_;
  Lease lease_;
  accounts::Directory directory_;
  HostTickets tickets_;
  HostCards cards_;
  HostDuties duties_;
  ImageCache images_;
  Networks networks_;
  Consoles consoles_;
  std::string volume_store_id_;
  Arbiter arbiter_;
  std::vector<std::unique_ptr<Slot>> slots_;  // in the configuration's order, as in the arbiter
  std::optional<BootableSlot> bootable_;
  std::map<RunId, OwnSlot> own_slots_;  // also those that an earlier daemon left without a run
  std::map<RunId, std::unique_ptr<Run>> runs_;
  std::map<RunId, pb::RunReport> results_;  // until the server has stored them

  CgroupTree::Wakefulness awake_to_boot_;
  bool settles_ = false;  // from start() on, and never while tearing down
  std::vector<pb::JobCall> job_calls_;
  std::deque<pb::BootResult> boots_;
  std::set<RunId> changed_runs_;
  std::vector<std::string> reported_slots_;
  std::optional<std::string> reported_gauges_;
  wire::Timer tending_;
  wire::Timer news_;
  wire::Timer usage_check_;
  wire::Poller winding_down_;
};

}  // namespace sublet::hostd
