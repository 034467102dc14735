// The life cycle of jobs. No I/O: events come in with the time, and what must be stored and sent
// goes out as Effects. The caller stores the changes before it sends the orders or any reply.
#pragma once

#include <deque>

#include "scheduler-hooks/forecast.hpp"
#include "server-integration/batch/access.hpp"
#include "server-integration/batch/events.hpp"
#include "server-integration/batch/job.hpp"
#include "server-integration/batch/licence_probe.hpp"
#include "server-integration/batch/submission.hpp"
#include "server-integration/clusters/nodes.hpp"
#include "server-integration/images/registry.hpp"
#include "server-integration/store/store.hpp"

namespace sublet::server {

struct HostOrder {
  std::string host;
  pb::ToHost message;  // a start or a network is only named: the rest is added as it leaves
};

struct Effects {
  Changes changes;
  std::vector<HostOrder> orders;
  std::vector<std::string> log;
  std::vector<JobEvent> job_events;
  std::vector<SlotEvent> slot_events;
  std::vector<std::string> idle_principals;  // whose last job with a ticket has finished
  std::optional<ProbeOrder> probe;  // replaces one that still runs; with no arguments, by nothing
};

bool is_virtual_machine(const pb::SlotDescription& slot);

struct HostState {
  pb::HostDescription description;
  bool connected = false;
  std::vector<pb::SlotReport> slots;  // in the description's order; down while it is not connected
  // By bootable slot: what it runs, or has been told to run. Kept while the host is away.
  std::map<std::string, pb::Assignment> assignments;
  struct {
    bool is_unsettled = false;  // the host has yet to say what became of the assignment
    std::string leaving;        // the image that it may still be running until then
    Time ready_at{};            // when the boot ended, or is expected to
  } boot;
  // That have not ended: each job's number, and which of its parts. Only in a virtual cluster can a
  // job have several.
  std::set<std::pair<JobNumber, int>> parts;
  pb::FromHost::Reclaims reclaims;
  pb::Owners owners;
  pb::Gauges gauges;

  const std::string& name() const { return description.name(); }
  // Why the card is out of service; empty if it is not.
  std::string_view trouble_with(int card) const {
    return card < gauges.card_troubles_size() ? gauges.card_troubles(card) : std::string_view();
  }
  // The host in the server's own directory is not: it cannot be cut off, and needs no lease.
  bool is_remote() const { return !description.link_address().empty(); }
};

struct NodeRef {
  const HostState& host;
  int slot;

  const pb::SlotDescription& description() const { return host.description.slots(slot); }
  const pb::SlotReport& report() const { return host.slots[slot]; }
};

class Batch {
 public:
  struct Receipt {
    JobNumber job = 0;
    std::vector<std::string> warnings;
  };

  using MakeSecret = std::function<std::string()>;

  Batch(StoredCluster stored, const Circumstances& circumstances, MakeSecret make_secret, Time now);

  // Call before each event, and at next_deadline().
  void advance(Time now);
  std::optional<Time> next_deadline() const;
  // Call after each event. Starts what can start.
  Effects take_effects();

  // Users' requests. Each throws the reason for a refusal, and has then changed nothing.
  Receipt submit(const pb::Submit& request, const Caller& caller);
  void remove(std::string_view job_id, const Caller& caller);
  void remove_all(const Caller& caller);
  void set_holds(std::string_view job_id, std::string_view holds, bool held, const Caller& caller);
  void configure(Settings settings);
  // Whether a qsub's request has made its job already.
  bool knows_request(uid_t uid, std::uint64_t id) const {
    return jobs_by_request_.contains({uid, id});
  }
  // Deletes a job that the site's submit hook has refused after the fact, unless it has ended.
  void reject(JobNumber number, const std::string& comment);
  // The record that submit() would make, and its warnings. Throws what that would.
  Submission rehearse(const pb::Submit& request, const Caller& caller, Feasibility feasibility);

  // The latest look ahead, in batch_policy.cpp.
  void set_forecast(scheduler::Forecast forecast,
                    const std::map<JobNumber, scheduler::Flag>& flags);
  const scheduler::Forecast& forecast() const { return forecast_; }

  // The hosts, in batch_hosts.cpp. `address` is empty for the one in the server's directory.
  // Throws the reason why the host cannot be taken in.
  void check_host(const pb::HostDescription& description, const std::string& address) const;
  void host_connected(const pb::FromHost& snapshot, const std::string& address);
  void host_reported(const std::string& name, const pb::FromHost& report);
  void host_disconnected(const std::string& name, std::string_view why);
  // Requeues its jobs. Only for a host that is certain to be running none of them.
  void give_up_on(const std::string& name, const std::string& why);
  // For a host that has no jobs.
  void remove_host(const std::string& name);
  // The order for the host cannot be given.
  void fail_start(RunId run, const std::string& host, const std::string& why);

  // The end of the latest ProbeOrder, in batch_licences.cpp. `why` completes "the probe ...".
  void probe_answered(std::string_view output);
  void probe_failed(const std::string& why);
  const ProbeState& probe() const { return probe_; }

  // Its changes are stored, and reach the scheduler, with the next effects.
  ImageRegistry& images() { return images_; }
  const ImageRegistry& images() const { return images_; }
  // Those with a bootable slot, up or down. In batch_images.cpp, like the next.
  unsigned bootable_hosts() const;
  // What waits for the image: jobs, and their CPUs.
  scheduler::Amounts demand_for(const std::string& image) const;

  // Their changes are stored, and reach the hosts, with the next effects.
  ClusterRegistry& virtual_clusters() { return clusters_; }
  const ClusterRegistry& virtual_clusters() const { return clusters_; }
  // Null once that job has ended.
  const Job* founder_of(const VirtualCluster& cluster) const;
  // The site's, or for a member's job its cluster's.
  scheduler::Scheduler& scheduler_for(const pb::JobRecord& record);
  const scheduler::Scheduler& scheduler_for(const pb::JobRecord& record) const;

  using Standing = scheduler::FairShare::Standing;
  // Of each user or group that fair share remembers.
  std::map<std::string, Standing> standings(scheduler::Scope scope) const;

  Time now() const { return now_; }
  const Counters& counters() const { return counters_; }
  const Settings& settings() const { return settings_; }
  const scheduler::Scheduler& scheduler() const { return scheduler_; }
  const scheduler::ClusterView& cluster() const { return scheduler_.cluster(); }
  const std::map<std::string, HostState>& hosts() const { return hosts_; }
  // Includes finished jobs that are no longer shown.
  const std::map<JobNumber, Job>& jobs() const { return jobs_; }
  bool is_shown(const Job& job) const;
  // The job whose current attempt this is, while it is placed.
  const Job* placed_job(RunId run) const;
  // Which part of that attempt is on the host, unless it has ended.
  std::optional<int> part_on(const std::string& host, RunId run) const;
  bool has_ticket_jobs(const std::string& principal) const {
    return ticket_jobs_.contains(principal);
  }
  // That serves the slot alone; empty for none.
  std::string queue_of(const std::string& host, const pb::SlotDescription& slot) const;
  std::optional<NodeRef> node_named(const std::string& name) const;
  // Throw Fault::unknown_job and Fault::unknown_node.
  const Job& find_job(std::string_view job_id) const;
  NodeRef find_node(const std::string& name) const;
  const HostState& find_host(const std::string& name) const;

 private:
  Job& add_job(pb::JobRecord record);
  Job& own_unfinished_job(std::string_view job_id, const Caller& caller);
  // Stores the job, and keeps it in or out of the scheduler's lanes as its facts demand.
  void changed(Job& job);
  void update_lane(const Job& job);
  void note(const Job& job, std::string_view event);
  void announce(JobEvent::Kind kind, const Job& job, const std::string& detail = "");
  void remove(Job& job, const Caller& caller);
  void remove(Job& job, const std::string& requestor, const std::string& comment);
  void complete(Job& job, std::optional<int> exit_status, const std::string& comment);
  void rest(Job& job, Milliseconds pause);
  Time erase_time(const Job& job) const;

  // In batch_limits.cpp.
  void publish_queues();
  void check_room_in_queue(const scheduler::Shape& shape) const;
  void note_missing_account(const Job& job, const HostState& host);
  void forget_missing_accounts(const std::string& host);

  // In batch_policy.cpp.
  void publish_policy();
  void carry_out(scheduler::Decisions decisions);
  void move_guest(Job& job);
  void publish_standstill(const Job& job);
  void set_flag(Job& job, const scheduler::Flag* flag);
  void restore_usage(const Entries& stored);
  void save_usage(scheduler::Scope scope, const std::string& name);
  void save_all_usage();

  // In batch_images.cpp.
  void publish_images(bool even_if_unchanged = false);
  static void restore_assignment(HostState& host);
  void assign(const scheduler::Reboot& reboot);
  void on_bootable_report(HostState& host, const pb::SlotReport& report);
  void store_assignment(HostState& host);
  void add_images(scheduler::Activity& activity, const HostState& host) const;

  // In batch_clusters.cpp.
  VirtualCluster* cluster_of(const pb::JobRecord& record);
  void index_in_cluster(const Job& job);
  void split_into_nodes(const Job& job, pb::JobRecord::Attempt& attempt);
  void steer_nodes(Job& job);
  // Ends a cluster's other jobs, if this is its founder.
  void dissolve(const Job& founder, const std::string& why);
  // The nodes that a resize has added run only while the founder does, which keeps their time.
  bool awaits_founder(const Job& job) const;
  void follow_founder(const Job& founder);
  void tend_clusters();
  void drop_nodes(VirtualCluster& cluster);
  void reshape(Job& job, const pb::ClusterRecord& cluster);
  void retire_idle_nodes(const VirtualCluster& cluster);
  void hold_as_a_whole(const VirtualCluster& cluster);
  void announce_members(VirtualCluster& cluster);
  void send_membership(const Job& job, int index);
  void update_nodes_on(const HostState& host);
  void publish_networks();

  // In batch_members.cpp.
  Submission rehearse_for_cluster(const pb::Submit& request, const Caller& caller,
                                  const std::string& name, Feasibility feasibility);
  bool is_in_charge_of(const Job& job, const Caller& caller) const;
  void publish_nodes(VirtualCluster& cluster, const std::vector<NodePlace>& places);
  void start_members_jobs(VirtualCluster& cluster);

  // In batch_licences.cpp.
  void restart_probe(bool forget);
  void advance_probe();
  void end_probe(const std::string& status);
  void publish_licences();
  void free_licences(Licences lacking);

  pb::ToHost& order(const std::string& host);
  std::optional<std::string> objection_to(const pb::SlotDescription& slot, const std::string& host,
                                          bool is_remote) const;
  HostState& describe_host(const pb::HostDescription& description);
  void forget_nodes(const HostState& host);
  void replace_renamed_host(HostState& host);
  void create_queues_for(const pb::HostDescription& description);
  void account_for_unreported(HostState& host, const pb::FromHost& snapshot, bool has_same_slots);
  void set_slot_report(HostState& host, std::size_t slot, pb::SlotReport report);
  void renew_lease(HostState& host, const pb::FromHost::Ping& ping);

  // What the scheduler is told of hosts, in batch_loads.cpp.
  void publish_host(HostState& host);
  void publish_load(const HostState& host);

  // A job from its placement to its end, in batch_runs.cpp.
  void place(const scheduler::Placement& placement);
  void begin_attempt(Job& job, pb::JobRecord::Attempt attempt);
  void on_run_report(HostState& host, const pb::RunReport& report);
  void write_off(JobNumber number, int index, pb::RunReport::Outcome outcome,
                 const std::string& why);
  void on_part_ended(Job& job, int index);
  void steer(Job& job);
  void steer_parallel(Job& job);
  void hold(Job& job, int index, bool held);
  void end_parts(Job& job);
  void send_back(Job& job, const std::string& why);
  void on_run_ended(Job& job);
  void requeue_or_end(Job& job, const pb::RunReport& report);
  void retry_or_hold(Job& job, const std::string& why);

  MakeSecret make_secret_;
  Time now_;
  Counters counters_;
  Settings settings_;
  ImageRegistry images_;
  ClusterRegistry clusters_;
  scheduler::Scheduler scheduler_;
  std::map<JobNumber, Job> jobs_;
  std::map<std::string, HostState> hosts_;
  std::map<std::string, std::string> hosts_by_node_;
  std::map<std::string, std::string> owning_queues_;  // by host
  std::map<std::string, std::size_t> ticket_jobs_;    // unfinished, by principal

  std::map<std::pair<uid_t, std::uint64_t>, JobNumber> jobs_by_request_;
  std::deque<JobNumber> finished_;  // oldest first
  std::multimap<Time, JobNumber> resting_until_;

  scheduler::Tally unfinished_;
  // Each user and host, by when to ask again.
  std::multimap<Time, std::pair<std::string, std::string>> missing_accounts_;
  std::set<JobNumber> licence_holders_;
  ProbeState probe_;

  scheduler::Forecast forecast_;
  std::set<JobNumber> flagged_;
  std::set<EntryKey> saved_usage_;
  Time usage_saved_at_;
  std::map<std::string, std::string> published_digests_;  // by image

  Effects effects_;
  std::set<JobNumber> unsaved_jobs_;
  std::set<JobNumber> stirred_clusters_;  // by their founders
};

}  // namespace sublet::server
