// The life cycle of jobs. No I/O: events come in with the time, and what must be stored and sent
// goes out as Effects. The caller stores the changes before it sends the orders or any reply.
#pragma once

#include <climits>
#include <deque>

#include "common/model/dependency.hpp"
#include "scheduler-hooks/forecast.hpp"
#include "server-integration/batch/access.hpp"
#include "server-integration/batch/census.hpp"
#include "server-integration/batch/contents.hpp"
#include "server-integration/batch/events.hpp"
#include "server-integration/batch/host_state.hpp"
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
  // Those that have changed in any way.
  std::set<std::string> switched_hosts;
  std::set<JobNumber> visitors;
};

// Where one part of a job is to run.
struct Posting {
  std::string site;  // empty for this one
  std::string node;  // like the next, empty if that site gets the whole job
  std::string ip;
  Demand demand;
};

struct Deletion {
  std::string requestor;  // as user@host
  std::string comment;
  uid_t by = Caller::no_uid;
  std::optional<std::uint32_t> kill_delay_s;
  bool purges = false;  // so its hosts are not waited for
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
  Effects take_effects(scheduler::Effort effort = scheduler::Effort::whole);
  // Whether that has left some for the next call.
  bool are_starts_due() const { return may_start() && scheduler_.is_due(); }

  // Users' requests. Each throws the reason for a refusal, and has then changed nothing.
  Receipt submit(const pb::Submit& request, const Caller& caller);
  void remove(std::string_view job_id, const Caller& caller, const pb::ChangeJob& how = {});
  void remove_all(const Caller& caller, const pb::ChangeJob& how = {});
  void forget(std::string_view job_id, const Caller& caller);
  void set_holds(std::string_view job_id, std::string_view holds, bool held, const Caller& caller,
                 std::string_view tasks = "");
  void signal(std::string_view job_id, std::string_view name, const Caller& caller);
  void run_now(std::string_view job_id, const std::string& node, const Caller& caller);
  void rerun(std::string_view job_id, bool by_force, const Caller& caller);
  void swap_places(std::string_view one_id, std::string_view other_id, const Caller& caller);
  // Returns warnings.
  std::vector<std::string> alter(const pb::ChangeJob& request, const Caller& caller,
                                 const ContentsReader& read);
  void move(std::string_view job_id, const std::string& queue, const Caller& caller,
            const ContentsReader& read);
  void raise_next_number(JobNumber number);
  void configure(Settings settings);
  // While the store is full, so that no job shows as running whose order cannot leave.
  void pause_starts(bool paused) { starts_paused_ = paused; }
  // Whether a qsub's request has made its job already.
  bool knows_request(uid_t uid, std::uint64_t id) const {
    return jobs_by_request_.contains({uid, id});
  }
  // Deletes a job on behalf of a part of the server, unless it has ended.
  void reject(JobNumber number, const std::string& by, const std::string& comment);
  // For a job that could not be stored, so that no order for it has left.
  void take_back(JobNumber number, const std::string& why);
  // The record that submit() would make, and its warnings. Throws what that would.
  Submission rehearse(const pb::Submit& request, const Caller& caller, Feasibility feasibility);

  // The latest look ahead, in batch_policy.cpp.
  void set_forecast(scheduler::Forecast forecast,
                    const std::map<JobNumber, scheduler::Flag>& flags);
  const scheduler::Forecast& forecast() const { return forecast_; }
  // Without a forecast, a few at a time. Returns the job to go on from, or 0 after the last.
  JobNumber flag_jobs_from(JobNumber first);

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

  // The hosts that the server switches on and off, in batch_power.cpp. One that is off takes jobs
  // and images, and is then `starting`. Whoever has declared it sees to the rest.
  void check_declarable(const pb::HostDescription& description) const;
  void declare_host(const pb::HostDescription& description);
  // Only its daemon's report makes it `on`. Without power, it must have no jobs but those that wait
  // for it, which wait anew.
  void set_power(const std::string& name, Power power, const std::string& note = "");
  void set_start_time(const std::string& name, Milliseconds time);
  void set_retiring(const std::string& name, bool is_retiring);
  // Whether no job, reservation, minimum or quiet time needs it.
  bool can_spare(const HostState& host) const;
  void set_tenants(std::map<std::string, pb::Owners> tenants) {
    settings_.tenants = std::move(tenants);
  }

  // This site's jobs at other sites, in batch_abroad.cpp. Orders for a site go to host_for_site().
  // A submission that would be refused as too large is taken if `fits` says so.
  void set_other_sites(std::function<bool(const scheduler::Shape&)> fits) {
    fits_elsewhere_ = std::move(fits);
  }
  // The postings are in the order of its needs. False if there is no room for those at this site.
  bool send_abroad(JobNumber number, std::span<const Posting> postings);
  void site_connected(const std::string& site, const pb::FromHost& snapshot);
  void site_disconnected(const std::string& site);
  void locate(const std::string& site, RunId run, const std::string& node,
              const std::string& exec_hosts);

  // Other sites' jobs here, in batch_visitors.cpp. One is started, or else the reason is thrown:
  // Fault::no_room if that may pass. It never waits, and is never requeued here.
  JobNumber admit(const pb::Submit& request, const Caller& caller, pb::JobRecord::Visit visit,
                  std::span<const std::string> required);
  void obey_home(JobNumber number, const pb::ToHost& wish);
  // Whether the scheduler runs, and has started all of this site's jobs that it can.
  bool is_settled() const { return may_start() && !scheduler_.is_due(); }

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
  const IndexedMap<std::string, HostState>& hosts() const { return hosts_; }
  // Includes finished jobs that are no longer shown.
  const Jobs& jobs() const { return jobs_; }
  bool is_shown(const Job& job) const;
  const Census& census() const { return census_; }
  const std::deque<JobNumber>& finished_jobs() const { return finished_; }
  const std::map<JobNumber, ArrayState>& arrays() const { return arrays_; }
  // Jobs that have ended earlier are not to be found any more.
  Time history_since() const;
  // Of an array, or of a task's; null once that has ended. In batch_arrays.cpp, like the next
  // three.
  const ArrayState* tasks_of(JobNumber job) const;
  // Whether it is a task that has no record yet.
  bool is_pending(JobNumber job) const;
  Job pending_task(JobNumber number) const;
  // Whether only its array's limit keeps a task from the scheduler.
  bool is_beyond_limit(JobNumber task) const;
  // As in "afterok:12.head". In batch_dependencies.cpp.
  std::vector<std::string> describe_dependencies(const Job& job, int most = INT_MAX) const;
  std::vector<std::string> describe_dependents(const Job& job) const;
  // The job whose current attempt this is, while it is placed.
  const Job* placed_job(RunId run) const;
  // Which part of that attempt is on the host, unless it has ended.
  std::optional<int> part_on(const std::string& host, RunId run) const;
  bool has_ticket_jobs(const std::string& principal) const {
    return ticket_jobs_.contains(principal);
  }
  // That serves the slot alone; empty for none.
  std::string queue_of(const std::string& host, const pb::SlotDescription& slot) const;
  // Whose daemon connects from there, or did; null for none.
  const HostState* host_at(const std::string& address) const;
  std::optional<NodeRef> node_named(const std::string& name) const;
  // The slot's own, or else that of a node which is named like its host.
  std::string_view node_setting(const std::string& host, const std::string& slot,
                                std::string_view attribute) const;
  // The host's word, and the managers'.
  std::vector<std::string> properties_of(const std::string& host,
                                         const pb::SlotDescription& slot) const;
  // Throw Fault::unknown_job and Fault::unknown_node. The job may be a pending task.
  JobNumber find_number(std::string_view job_id) const;
  Job find_job(std::string_view job_id) const;
  NodeRef find_node(const std::string& name) const;
  const HostState& find_host(const std::string& name) const;

 private:
  struct Way {
    std::string from;
    std::string to;
    std::string user;

    auto operator<=>(const Way&) const = default;
  };

  // A user chooses the id, but not the seed, and so cannot make the ids collide.
  using RequestKey = std::pair<uid_t, std::uint64_t>;
  struct RequestHash {
    std::size_t operator()(const RequestKey& key) const noexcept;
  };

  Submission rehearse_for_any_site(const pb::Submit& request, const Caller& caller);
  Job& enter(Submission& submission, const Caller& caller);
  Job& add_job(pb::JobRecord record);
  bool is_ours(const JobReference& reference) const;
  // Stores the job, and keeps it in or out of the scheduler's lanes as its facts demand.
  void changed(Job& job);
  void update_lane(const Job& job);
  bool is_ready(const Job& job) const;
  void set_alarm(Job& job);
  // For a change to what the scheduler knows it by.
  void reshape(Job& job, const std::function<void(pb::JobRecord&)>& change);
  void note(const Job& job, std::string_view event);
  void announce(JobEvent::Kind kind, const Job& job, const std::string& detail = "");

  void complete(Job& job, std::optional<int> exit_status, const std::string& comment);
  void rest(Job& job, Milliseconds pause);
  Time erase_time(const Job& job) const;
  void retire_finished_jobs();

  // In batch_requests.cpp.
  Job& own_unfinished_job(std::string_view job_id, const Caller& caller);
  // For an order that the first host daemons would pass over.
  void require_upgraded_hosts(const Job& job) const;
  void remove(Job& job, const Deletion& deletion);
  void change_holds(Job& job, std::string_view holds, bool held);

  // In batch_alterations.cpp.
  std::vector<Job*> with_waiting_tasks(Job& job);
  void send_revision(const Job& job, const std::string& only_host = "");

  // In batch_arrays.cpp.
  Job& own_record_for(JobNumber number);
  Job& add_task(JobNumber number);
  void set_pending(Job& array, IndexSet pending);
  // How many jobs it stands for in the queues' limits.
  int weight_of(const Job& job) const;
  void track_task(const Job& task);
  // Each with the job whose wishes it has.
  std::map<JobNumber, const Job*> next_tasks(const Job& array) const;
  void offer_tasks(JobNumber number);
  void on_task_started(const Job& task);
  void on_task_ended(const Job& task);
  void settle_array(Job& array);
  void remove_tasks(Job& array, const IndexSet& indices, const Deletion& deletion);
  // Those that have a record.
  std::vector<JobNumber> unfinished_tasks(const Job& array) const;
  static IndexSet indices_named(const Job& array, std::string_view tasks);
  std::vector<JobNumber> single_out(Job& array, std::string_view tasks);

  // In batch_dependencies.cpp.
  const Job& job_named_in(const DependencyWish& wish, const Caller& caller,
                          JobNumber& number) const;
  Links plan_links(const pb::JobRecord& job, std::string_view text, const Caller& caller) const;
  void check_no_circle(JobNumber job, const Links& links) const;
  // Replaces what the job waits for.
  void link(Job& job, const Links& links);
  void unlink(Job& job);
  void index_dependencies(const Job& job);
  void stir_dependents(JobNumber job);
  // Nothing while it is open.
  std::optional<bool> judge(const pb::JobRecord::Dependency& dependency) const;
  void settle_dependencies();
  void review_dependencies(Job& job);
  std::string describe(const pb::JobRecord::Dependency& dependency) const;

  // In batch_routes.cpp.
  Submission route(const pb::Submit& request, const Caller& caller, Feasibility feasibility);
  void index_route(const Job& job);
  void move_routed_jobs();

  // In batch_limits.cpp. An empty queue stands for the server.
  void publish_queues();
  std::optional<Error> lack_of_room(const std::string& queue, const scheduler::Shape& shape,
                                    int jobs, const scheduler::Tally& there) const;
  void check_room(const std::string& queue, const scheduler::Shape& shape, int jobs,
                  const scheduler::Tally& there) const;
  bool has_room(const std::string& queue, const scheduler::Shape& shape, int jobs) const {
    return !lack_of_room(queue, shape, jobs, unfinished_);
  }
  void note_missing_account(const Job& job, const HostState& host);
  void forget_missing_accounts(const std::string& host);

  // In batch_policy.cpp.
  void publish_policy();
  bool may_start() const;
  void start_jobs(scheduler::Effort effort);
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

  // In batch_power.cpp.
  void show_power(HostState& host, Power power, const std::string& note);
  void await_hosts(Job& job);
  void start_awaiting_jobs(HostState& host);
  void cancel_wait(Job& job);

  // In batch_abroad.cpp and batch_visitors.cpp.
  HostState& host_for(const std::string& site);
  void steer_share(Job& job);
  void end_visit(Job& job, pb::RunReport result);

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
  void unindex(const HostState& host);
  void replace_renamed_host(HostState& host);
  void create_queues_for(const pb::HostDescription& description);
  void account_for_unreported(HostState& host, const pb::FromHost& snapshot, bool has_same_slots);
  void set_slot_report(HostState& host, std::size_t slot, pb::SlotReport report);
  bool on_slot_report(HostState& host, pb::SlotReport report);
  void renew_lease(HostState& host, const pb::FromHost::Ping& ping);

  // What the scheduler is told of hosts, in batch_loads.cpp.
  HostLoad idle_load_of(const HostState& host) const;
  unsigned capped(const HostState& host, std::string_view attribute, unsigned amount) const;
  void publish_host(HostState& host);
  void publish_load(const HostState& host);
  void publish_hosts_since(const Settings& before);

  // A job from its placement to its end, in batch_runs.cpp.
  void place(const scheduler::Placement& placement);
  Part part_for(const scheduler::Share& share, Time ready_at) const;
  void order_starts(const Job& job);
  void on_started(Job& job);
  void begin_attempt(Job& job, pb::JobRecord::Attempt attempt);
  // Returns whether it says what the scheduler has not counted on.
  bool on_run_report(HostState& host, const pb::RunReport& report);
  void on_stray_report(HostState& host, const pb::RunReport& report);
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
  std::function<bool(const scheduler::Shape&)> fits_elsewhere_;
  Time now_;
  Counters counters_;
  Settings settings_;
  ImageRegistry images_;
  ClusterRegistry clusters_;
  scheduler::Scheduler scheduler_;
  Jobs jobs_;
  Census census_;
  std::map<JobNumber, ArrayState> arrays_;
  std::map<JobNumber, std::set<JobNumber>, InLine> dependents_;  // by the job that they wait for
  std::set<JobNumber> stirred_dependents_;
  std::map<Way, std::set<JobNumber>> en_route_;
  std::set<std::pair<Time, JobNumber>> alarms_;  // for jobs that are early
  IndexedMap<std::string, HostState> hosts_;
  IndexedMap<std::string, std::string> hosts_by_node_;
  std::set<std::pair<std::string, std::string>> hosts_by_address_;
  std::map<std::string, std::string> owning_queues_;  // by host
  std::map<std::string, std::size_t> ticket_jobs_;    // unfinished, by principal

  std::unordered_map<RequestKey, JobNumber, RequestHash> jobs_by_request_;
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

  bool starts_paused_ = false;
  Effects effects_;
  std::set<JobNumber> unsaved_jobs_;
  std::set<JobNumber> stirred_clusters_;  // by their founders
};

}  // namespace sublet::server
