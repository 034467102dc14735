// The scheduler's policies: their settings, what they decide, and what they remember.
#include <algorithm>

#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

using scheduler::Scope;

constexpr int jobs_flagged_at_once = 200;

const char* usage_kind(Scope scope) { return scope == Scope::user ? "user_usage" : "group_usage"; }

}  // namespace

void Batch::publish_policy() {
  scheduler::Policy policy;
  for (const std::string_view name : scheduler::policy_attributes()) {
    if (const std::string_view value = settings_.server.text(name); !value.empty())
      set_attribute(policy, name, value);
  }
  scheduler_.set_policy(std::move(policy));

  std::vector<scheduler::Window> windows;
  windows.reserve(settings_.windows.size());
  for (const pb::Window& window : settings_.windows) {
    windows.push_back({window.name(),
                       Seconds(window.start()),
                       Seconds(window.end()),
                       {window.hosts().begin(), window.hosts().end()}});
  }
  scheduler_.set_windows(std::move(windows));
}

bool Batch::may_start() const { return !starts_paused_ && settings_.server.flag("scheduling"); }

// A start may bring others into line: an array's next tasks, or the nodes added to a cluster.
void Batch::start_jobs(scheduler::Effort effort) {
  while (are_starts_due()) {
    const bool is_limited = effort != scheduler::Effort::whole && scheduler_.is_crowded();
    scheduler::Decisions decisions = scheduler_.schedule(effort);
    const bool has_started_none = decisions.placements.empty();
    carry_out(std::move(decisions));
    if (is_limited || has_started_none) return;
  }
}

void Batch::carry_out(scheduler::Decisions decisions) {
  for (const scheduler::Reboot& reboot : decisions.reboots) assign(reboot);
  for (const scheduler::Placement& placement : decisions.placements) place(placement);
  for (Licences& lacking : decisions.shortages) free_licences(std::move(lacking));
  if (decisions.move) move_guest(jobs_.at(*decisions.move));
}

void Batch::move_guest(Job& job) {
  if (job.state() == 'S')
    send_back(job, "it had been preempted for long, and will finish sooner on a free host");
  publish_standstill(job);
}

void Batch::publish_standstill(const Job& job) {
  scheduler::Scheduler& scheduler = scheduler_for(job.record);
  if (!job.is_stopped()) return scheduler.set_standstill(job.number(), std::nullopt);
  // A cluster would lose more than its running time.
  const bool is_movable = job.state() == 'S' && !job.holds_nodes() && job.record.rerunnable() &&
                          job.record.holds().empty() &&
                          std::ranges::any_of(job.parts(), is_preempted);
  scheduler.set_standstill(job.number(), {{now_, job.progress(now_), is_movable}});
}

void Batch::set_forecast(scheduler::Forecast forecast,
                         const std::map<JobNumber, scheduler::Flag>& flags) {
  forecast_ = std::move(forecast);
  for (const JobNumber number : std::set(flagged_)) {
    Job& job = jobs_.at(number);
    // A forecast that was cut short before it reached the job says nothing new of its wait.
    const bool is_unreached = !forecast_.is_complete && !forecast_.starts.contains(number) &&
                              job.record.flag() == name_of(scheduler::Flag::Kind::long_wait);
    if (!flags.contains(number) && !is_unreached) set_flag(job, nullptr);
  }
  for (const auto& [number, flag] : flags) {
    const auto job = jobs_.find(number);
    if (job != jobs_.end() && job->second.state() == 'Q') set_flag(job->second, &flag);
  }
}

JobNumber Batch::flag_jobs_from(JobNumber first) {
  forecast_ = {};
  const Seconds too_long(settings_.server.number("flag_wait_after"));
  auto next = jobs_.lower_bound(first);
  for (int left = jobs_flagged_at_once; left > 0 && next != jobs_.end(); --left, ++next) {
    Job& job = next->second;
    if (job.is_array() || job.is_members() || !is_ready(job)) continue;
    const auto flag = flag_without_forecast(scheduler_, job.shape, job.in_line_since(), too_long);
    set_flag(job, flag ? &*flag : nullptr);
  }
  return next == jobs_.end() ? 0 : next->first;
}

void Batch::set_flag(Job& job, const scheduler::Flag* flag) {
  const std::string_view name = flag == nullptr ? "" : name_of(flag->kind);
  if (job.record.flag() == name) return;
  job.record.set_flag(std::string(name));
  unsaved_jobs_.insert(job.number());
  flagged_.erase(job.number());
  if (flag == nullptr) return;
  flagged_.insert(job.number());
  note(job, "is flagged: " + flag->why);
  announce(JobEvent::Kind::flagged, job, flag->why);
}

std::map<std::string, Batch::Standing> Batch::standings(Scope scope) const {
  return scheduler_.usage().standings(scope, now_);
}

void Batch::restore_usage(const Entries& stored) {
  for (const Scope scope : {Scope::user, Scope::group}) {
    for (auto entry = stored.lower_bound({usage_kind(scope), ""});
         entry != stored.end() && entry->first.first == usage_kind(scope); ++entry) {
      pb::Decayed used;
      if (used.ParseFromString(entry->second))
        scheduler_.usage().restore(scope, entry->first.second, {used.amount(), Time(used.at())},
                                   now_);
      saved_usage_.insert(entry->first);
    }
  }
}

void Batch::save_usage(Scope scope, const std::string& name) {
  pb::Decayed used;
  used.set_amount(scheduler_.usage().used(scope, name, now_));
  used.set_at(now_.count());
  if (used.amount() == 0) return;
  effects_.changes.entries[*saved_usage_.emplace(usage_kind(scope), name).first] =
      used.SerializeAsString();
}

void Batch::save_all_usage() {
  usage_saved_at_ = now_;
  scheduler_.usage().prune(now_);
  for (const EntryKey& key : std::exchange(saved_usage_, {})) effects_.changes.entries[key].reset();
  for (const Scope scope : {Scope::user, Scope::group}) {
    for (const auto& [name, standing] : standings(scope)) save_usage(scope, name);
  }
}

}  // namespace sublet::server
