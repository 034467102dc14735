#pragma once

#include "server-integration/batch/access.hpp"
#include "server-integration/batch/job.hpp"
#include "server-integration/batch/queue_rules.hpp"
#include "server-integration/clusters/registry.hpp"
#include "server-integration/store/store.hpp"

namespace sublet::server {

// Or a job could outstay any limit by ignoring SIGTERM.
constexpr unsigned longest_kill_delay_s = 300;

// What `-W depend` comes to.
struct Links {
  std::vector<pb::JobRecord::Dependency> own;
  std::vector<std::pair<JobNumber, pb::JobRecord::Dependency>> imposed;  // on others, by `before`
  std::vector<JobNumber> answered;  // that have waited for a job to name them
  std::uint32_t awaited = 0;
  bool gathers = false;
};

struct Submission {
  pb::JobRecord record;  // without its times
  JobContents contents;
  std::vector<std::string> warnings;
  std::optional<ClusterChange> cluster;  // to be stored with it
  Links links;
};

// Whether a job that could never run is refused, or left for a dry run to explain.
enum class Feasibility { required, ignored };

// Checks what qsub sent, trusting none of it, and fills in the defaults for the job that is to have
// this number. Throws the reason for a refusal.
Submission accept(const pb::Submit& request, const Caller& caller, JobNumber number,
                  const Settings& settings, const scheduler::ClusterView& cluster,
                  Feasibility feasibility = Feasibility::required,
                  Arrival arrival = Arrival::direct);
// The same for a member's job in the cluster that `founder` holds, which has those `nodes`.
Submission accept_within(const pb::Submit& request, const Caller& caller, JobNumber number,
                         const Settings& settings, const pb::JobRecord& founder,
                         const scheduler::ClusterView& nodes, Feasibility feasibility);

struct Reconsideration {
  bool takes_defaults = false;
  bool heeds_limits = false;
  bool must_fit = false;  // some nodes
  bool changes_account = false;
};

// What a job would be with these details, which `caller` has changed.
Submission reconsider(const pb::JobRecord& job, const pb::JobDetails& details, const Caller& caller,
                      const Settings& settings, const scheduler::ClusterView& cluster,
                      Reconsideration how);

// How many of an array's tasks may run at once; 0 for any number. Throws for a wish beyond the
// server's.
std::uint32_t allowed_limit(std::optional<std::uint32_t> wish, const Settings& settings);
// Throws for indices that are too scattered to be written out at each start of a task.
void check_compact(const IndexSet& indices);
// Whether it is safe in a letter's header and among sendmail's arguments.
bool is_mail_address(std::string_view text);
// The value of its resource `cluster`; empty if it has none.
std::string cluster_named_in(const pb::JobOptions& options);

// Throws if such a job could never run.
void check_feasible(const scheduler::ClusterView& cluster, const scheduler::Shape& shape);

}  // namespace sublet::server
