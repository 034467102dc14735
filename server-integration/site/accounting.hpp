#pragma once

#include "common/os/cluster_dir.hpp"
#include "server-integration/batch/batch.hpp"
#include "server-integration/links/clients.hpp"
#include "server-integration/site/log_writer.hpp"
#include "server-integration/site/turns.hpp"
#include "server-integration/site/usage.hpp"

namespace sublet::server {

// The owners' queues that admit the user.
std::vector<std::string> owners_with(const Batch& batch, const std::string& user,
                                     const std::vector<std::string>& groups);

// Keeps the accounting log, and answers `sublet usage` from it.
class Accounting {
 public:
  Accounting(wire::EventLoop& loop, const os::ClusterDir& dir, const Batch& batch, Store& store,
             Notebook& notebook);

  // Call for each submission: a user's groups decide which owners they belong to.
  void note_groups(const Caller& caller);
  // Of a job that is about to start, which spares reading them again.
  void note_details(JobNumber job, const pb::JobDetails& details);
  // Call for each commit, before the notebook's changes are taken; and the result, if there is one,
  // once that commit is on disk.
  wire::Callback record(const Effects& effects);

  // May throw the reason for a refusal.
  void report(const Caller& caller, const pb::UsageQuery& query, const Respond& respond);

 private:
  std::optional<JobContents> details_of(JobNumber job) const;
  std::vector<std::string> owners_of(const std::string& user) const;
  pb::StartedJob note_start(const pb::JobRecord& record);
  pb::StartedJob started(const pb::JobRecord& record) const;
  std::set<std::string> rows_open_to(const Caller& caller, pb::UsageQuery::By by) const;
  UsageInquiry inquire(const pb::UsageQuery& query,
                       std::optional<std::set<std::string>> only_rows) const;
  void add_standings(pb::UsageReport& report, pb::UsageQuery::By by) const;
  void remove_old_days();

  const Batch& batch_;
  Store& store_;
  Notebook& notebook_;
  std::map<std::string, pb::Groups> groups_;  // by user
  std::unordered_map<JobNumber, pb::StartedJob> started_;
  std::unordered_map<JobNumber, std::string> details_;
  std::int64_t keep_days_ = 0;
  LogWriter writer_;
  wire::Timer removal_;
  Turns reports_;
};

}  // namespace sublet::server
