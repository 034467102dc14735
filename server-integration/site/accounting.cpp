#include "server-integration/site/accounting.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "common/model/text.hpp"
#include "server-integration/batch/contents.hpp"
#include "server-integration/site/log_line.hpp"

namespace sublet::server {
namespace {

using Query = pb::UsageQuery;

constexpr const char* users_groups = "groups";
constexpr const char* started_jobs = "started";
constexpr Turns::Limits report_limits{.at_once = 2, .room = 200, .room_each = 20};
constexpr Bytes largest_kept_details = 2 * kibibyte;
constexpr int report_nice = 10;
constexpr std::int64_t latest_time = 253'402'300'800;  // the end of the year 9999

}  // namespace

// The same people as may reclaim the queue's hosts by hand.
std::vector<std::string> owners_with(const Batch& batch, const std::string& user,
                                     const std::vector<std::string>& groups) {
  std::vector<std::string> owners;
  for (const std::string& name : batch.cluster().owner_queues) {
    const auto queue = batch.settings().queues.find(name);
    if (queue == batch.settings().queues.end()) continue;
    pb::Owners members;
    add_owners(members, queue->second);
    if (std::ranges::count(members.users(), user) > 0 ||
        std::ranges::find_first_of(members.groups(), groups) != members.groups().end())
      owners.push_back(name);
  }
  return owners;
}

Accounting::Accounting(wire::EventLoop& loop, const os::ClusterDir& dir, const Batch& batch,
                       Store& store, Notebook& notebook)
    : batch_(batch),
      store_(store),
      notebook_(notebook),
      groups_(notebook.recall<pb::Groups>(users_groups)),
      writer_(loop, dir.server_state() / "accounting", notebook),
      removal_(loop),
      reports_(loop, report_limits) {
  for (auto& [number, job] : notebook.recall<pb::StartedJob>(started_jobs))
    started_[parse_unsigned(number).value_or(0)] = std::move(job);
}

void Accounting::note_groups(const Caller& caller) {
  pb::Groups& known = groups_[caller.name];
  if (std::ranges::equal(known.names(), caller.groups)) return;
  known.mutable_names()->Assign(caller.groups.begin(), caller.groups.end());
  notebook_.put(users_groups, caller.name, known.SerializeAsString());
}

std::vector<std::string> Accounting::owners_of(const std::string& user) const {
  const auto known = groups_.find(user);
  const pb::Groups& groups =
      known == groups_.end() ? pb::Groups::default_instance() : known->second;
  return owners_with(batch_, user, {groups.names().begin(), groups.names().end()});
}

// An attempt may end, or be reported on, without having been launched.
pb::StartedJob Accounting::started(const pb::JobRecord& record) const {
  if (const auto known = started_.find(record.number()); known != started_.end())
    return known->second;
  pb::StartedJob fresh;
  fresh.set_waited_s(std::max(start_time(record) - eligible_time(record), Seconds()).count());
  return fresh;
}

pb::StartedJob Accounting::note_start(const pb::JobRecord& record) {
  pb::StartedJob job = started(record);
  const std::vector<std::string> owners = owners_of(record.user());
  job.mutable_member_of()->Assign(owners.begin(), owners.end());
  notebook_.put(started_jobs, std::to_string(record.number()), job.SerializeAsString());
  return started_[record.number()] = job;
}

void Accounting::note_details(JobNumber job, const pb::JobDetails& details) {
  if (!is_task(job) && details.ByteSizeLong() <= largest_kept_details)
    details_[job] = details.SerializeAsString();
}

std::optional<JobContents> Accounting::details_of(JobNumber job) const {
  const auto kept = details_.find(job);
  JobContents contents;
  if (kept != details_.end() && contents.details.ParseFromString(kept->second)) return contents;
  return store_.contents(job, false);
}

wire::Callback Accounting::record(const Effects& effects) {
  if (effects.changes.server) {
    const std::int64_t days = batch_.settings().server.number("accounting_keep_days");
    if (std::exchange(keep_days_, days) != days) remove_old_days();
  }
  pb::LogLines lines;
  for (const JobEvent& event : effects.job_events) {
    const pb::JobRecord& job = event.record;
    // A cluster's own record covers all that its members use.
    if (job.has_cluster() && !job.cluster().holds_nodes()) continue;
    if (is_about_a_run(event)) {
      const JobContents contents =
          contents_of(std::bind_front(&Accounting::details_of, this), job).value_or(JobContents());
      add_lines(lines, event, batch_.settings(), contents.details.options(),
                event.kind == JobEvent::Kind::started ? note_start(job) : started(job));
    } else {
      add_lines(lines, event, batch_.settings(), {}, {});
    }
    if (event.kind == JobEvent::Kind::ended) details_.erase(job.number());
    if (event.kind == JobEvent::Kind::ended && started_.erase(job.number()) > 0)
      notebook_.erase(started_jobs, std::to_string(job.number()));
  }
  return lines.lines().empty() ? wire::Callback() : writer_.add(std::move(lines));
}

void Accounting::remove_old_days() {
  removal_.cancel();
  if (keep_days_ == 0) return;
  const Seconds now(std::time(nullptr));
  writer_.remove_days_before(day_of(std::max(now - std::chrono::days(keep_days_), Seconds())));
  removal_.start(std::chrono::hours(1), [this] { remove_old_days(); });
}

std::set<std::string> Accounting::rows_open_to(const Caller& caller, Query::By by) const {
  if (by == Query::USER) return {caller.name};
  if (by == Query::GROUP) return {caller.groups.begin(), caller.groups.end()};
  const std::vector<std::string> owners = owners_with(batch_, caller.name, caller.groups);
  return {owners.begin(), owners.end()};
}

UsageInquiry Accounting::inquire(const Query& query,
                                 std::optional<std::set<std::string>> only_rows) const {
  UsageInquiry inquiry{.query = query,
                       .now = whole_seconds(batch_.now()),
                       .only_rows = std::move(only_rows),
                       .pending = writer_.pending()};
  if (query.by() == Query::OWNER) inquiry.certain_rows = batch_.cluster().owner_queues;
  for (const auto& [number, facts] : started_) {
    const auto job = batch_.jobs().find(number);
    if (job == batch_.jobs().end() || !job->second.is_placed()) continue;
    Stint& stint = inquiry.running.emplace_back(stint_of(job->second, batch_.now()));
    stint.job = batch_.settings().job_id(job->first);
    stint.member_of.assign(facts.member_of().begin(), facts.member_of().end());
    stint.waited = Seconds(facts.waited_s());
  }
  return inquiry;
}

void Accounting::add_standings(pb::UsageReport& report, Query::By by) const {
  if (by == Query::OWNER) return;
  const auto standings =
      batch_.standings(by == Query::USER ? scheduler::Scope::user : scheduler::Scope::group);
  for (pb::UsageReport::Row& row : *report.mutable_rows()) {
    const auto standing = standings.find(row.name());
    if (standing == standings.end()) continue;
    row.set_recent_share(standing->second.recent);
    row.set_target_share(standing->second.target);
  }
}

void Accounting::report(const Caller& caller, const Query& query, const Respond& respond) {
  if (!Query::By_IsValid(query.by()))
    fail(Fault::bad_request, "this server is too old for that request");
  if (std::min(query.from(), query.until()) < 0 ||
      std::max(query.from(), query.until()) > latest_time ||
      (query.until() != 0 && query.until() <= query.from()))
    fail(Fault::bad_value, "the period must begin before it ends, and lie between 1970 and 9999");
  std::optional<std::set<std::string>> only_rows;
  if (!sees_all_jobs(batch_.settings(), caller)) only_rows = rows_open_to(caller, query.by());
  if (!query.name().empty()) {
    if (only_rows && !only_rows->contains(query.name())) {
      fail(Fault::unauthorized,
           "query_other_jobs is off, so you see only yourself, your groups and your owners");
    }
    only_rows = std::set{query.name()};
  }

  const auto prepare = [this, query, only_rows]() -> Turns::Work<pb::Reply> {
    return [folder = writer_.folder(), inquiry = std::make_shared<UsageInquiry>(inquire(
                                           query, only_rows))](const std::stop_token& stop) {
      ::setpriority(PRIO_PROCESS, ::gettid(), report_nice);
      try {
        return report_usage(folder, *inquiry, stop);
      } catch (const std::exception& error) {
        return refusal(Fault::other, error.what());
      }
    };
  };
  const auto done = [this, by = query.by(), respond](std::optional<pb::Reply> reply) {
    if (!reply) return respond(refusal(Fault::other, "the server cannot start a thread"));
    if (reply->has_usage()) add_standings(*reply->mutable_usage(), by);
    if (!writer_.trouble().empty())
      reply->add_warnings("the latest records are counted, but not yet in the log: " +
                          writer_.trouble());
    respond(*reply);
  };
  if (!reports_.add<pb::Reply>(caller.name, 1, prepare, done))
    fail("too many reports of usage are waiting; try again later");
}

}  // namespace sublet::server
