#include "server-integration/batch/batch.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::server {
namespace {

// A finished job is kept at least this long, shown or not, so that a qsub which lost the server and
// repeats its request still finds it.
constexpr Seconds repeat_window{30};
// A crash forgets what running jobs have used since.
constexpr std::chrono::minutes usage_saving_interval{5};
constexpr Seconds time_to_reconnect{10};

bool asks_another_probe(const Settings& before, const Settings& after) {
  const auto differs = [&](const char* name) {
    return before.server.text(name) != after.server.text(name);
  };
  return differs("licence_probe") || differs("licence_probe_interval") ||
         differs("licence_probe_timeout") || before.licences() != after.licences();
}

}  // namespace

Batch::Batch(StoredCluster stored, const Circumstances& circumstances, MakeSecret make_secret,
             Time now)
    : make_secret_(std::move(make_secret)),
      now_(now),
      counters_(stored.counters),
      settings_(stored.server ? Settings(*stored.server, circumstances) : Settings(circumstances)),
      images_(stored.entries),
      clusters_(stored.entries),
      owning_queues_(settings_.owning_queues()),
      usage_saved_at_(now) {
  ++counters_.epoch;
  effects_.changes.counters = counters_;
  effects_.changes.server = settings_.to_record();
  scheduler_.advance(now_);
  if (stored.hosts.size() > 1) scheduler_.expect_hosts_by(now_ + time_to_reconnect);
  publish_policy();
  restore_usage(stored.entries);
  publish_queues();
  publish_images(true);
  restart_probe(true);
  publish_licences();
  for (auto& [founder, cluster] : clusters_.clusters()) cluster.scheduler.advance(now_);
  for (const pb::HostDescription& description : stored.hosts)
    restore_assignment(describe_host(description));
  for (pb::JobRecord& record : stored.jobs) {
    Job& job = add_job(std::move(record));
    for (int index = 0; job.is_placed() && index < job.parts().size(); ++index) {
      job.exchanges.emplace_back();
      if (!has_ended(job.part(index)))
        hosts_.at(job.part(index).host()).parts.emplace(job.number(), index);
    }
    if (job.is_placed()) scheduler_for(job.record).resume(job.number(), job.shape);
    if (!job.record.flag().empty()) flagged_.insert(job.number());
    if (job.is_placed() && !job.shape->licences.empty()) licence_holders_.insert(job.number());
    if (job.is_complete()) finished_.push_back(job.number());
    update_lane(job);
  }
  std::ranges::sort(finished_, {},
                    [this](JobNumber number) { return jobs_.at(number).record.completed_at(); });
  for (const auto& [name, host] : hosts_) publish_load(host);
  tend_clusters();
}

Job& Batch::add_job(pb::JobRecord record) {
  Job& job = jobs_[record.number()];
  job.shape = scheduler_for(record).intern(shape_of(record));
  job.record = std::move(record);
  if (!job.is_complete()) unfinished_.add(*job.shape);
  if (job.record.request_id() != 0)
    jobs_by_request_[{job.record.uid(), job.record.request_id()}] = job.number();
  if (job.record.has_ticket() && !job.is_complete()) ++ticket_jobs_[job.record.principal()];
  return job;
}

void Batch::advance(Time now) {
  now_ = now;
  scheduler_.advance(now);
  for (auto& [founder, cluster] : clusters_.clusters()) cluster.scheduler.advance(now);
  images_.advance(now);
  if (now_ >= usage_saved_at_ + usage_saving_interval) save_all_usage();
  forget_missing_accounts("");
  while (!resting_until_.empty() && resting_until_.begin()->first <= now_) {
    const auto job = jobs_.find(resting_until_.extract(resting_until_.begin()).mapped());
    if (job == jobs_.end()) continue;
    job->second.resting = false;
    update_lane(job->second);
  }
  for (; !finished_.empty() && erase_time(jobs_.at(finished_.front())) <= now_;
       finished_.pop_front()) {
    const auto job = jobs_.extract(finished_.front());
    jobs_by_request_.erase({job.mapped().record.uid(), job.mapped().record.request_id()});
    unsaved_jobs_.erase(job.key());
    effects_.changes.erased_jobs.push_back(job.key());
  }
}

Time Batch::erase_time(const Job& job) const {
  return Time(job.record.completed_at()) +
         std::max(Seconds(settings_.server.number("keep_completed")), repeat_window);
}

bool Batch::is_shown(const Job& job) const {
  return !job.is_complete() || now_ < Time(job.record.completed_at()) +
                                          Seconds(settings_.server.number("keep_completed"));
}

std::optional<Time> Batch::next_deadline() const {
  std::optional<Time> next;
  const auto consider = [&next](Time time) { next = std::min(next.value_or(time), time); };
  // Erasing is in no hurry, and a second's worth of jobs can share one commit.
  if (!finished_.empty()) consider(erase_time(jobs_.at(finished_.front())) + Seconds(1));
  if (!resting_until_.empty()) consider(resting_until_.begin()->first);
  if (!missing_accounts_.empty()) consider(missing_accounts_.begin()->first);
  for (const auto& time : {probe_.due, scheduler_.next_deadline(), images_.next_deadline()}) {
    if (time) consider(*time);
  }
  if (cluster().running.of("", scheduler::Scope::all).jobs > 0)
    consider(usage_saved_at_ + usage_saving_interval);
  for (const auto& [name, figure] : probe_.figures) consider(figure.expires);
  return next;
}

Effects Batch::take_effects() {
  advance_probe();
  publish_images();
  tend_clusters();
  // A start may bring the nodes added to a cluster into line.
  for (bool may_start = settings_.server.flag("scheduling"); may_start;) {
    scheduler::Decisions decisions = scheduler_.schedule();
    may_start = !decisions.placements.empty();
    carry_out(std::move(decisions));
  }
  publish_networks();
  for (const JobNumber number : std::exchange(unsaved_jobs_, {}))
    effects_.changes.jobs[number] = jobs_.at(number).record;
  return std::exchange(effects_, {});
}

Batch::Receipt Batch::submit(const pb::Submit& request, const Caller& caller) {
  if (const auto earlier = jobs_by_request_.find({caller.uid, request.request_id()});
      earlier != jobs_by_request_.end()) {
    return {earlier->second};
  }
  Submission submission = rehearse(request, caller, Feasibility::required);
  ++counters_.next_job;
  effects_.changes.counters = counters_;
  if (submission.cluster) clusters_.put(std::move(*submission.cluster));
  submission.record.set_created_at(now_.count());
  Job& job = add_job(std::move(submission.record));
  effects_.changes.new_jobs[job.number()] = std::move(submission.contents);
  note(job, fmt::format("submitted by {} to {}", caller.describe(), job.record.queue()));
  changed(job);
  announce(JobEvent::Kind::queued, job);
  return {job.number(), std::move(submission.warnings)};
}

Submission Batch::rehearse(const pb::Submit& request, const Caller& caller,
                           Feasibility feasibility) {
  if (caller.inside == 0) images_.note_groups(caller);
  publish_images();
  std::string name = cluster_named_in(request.options());
  if (name.empty() && caller.inside != 0)
    name = clusters_.clusters().at(caller.inside).record.name();
  if (name.empty() && request.options().has_cluster())
    fail(Fault::bad_request, "these options are for a cluster");
  Submission submission =
      name.empty() ? accept(request, caller, counters_.next_job, settings_, cluster(), feasibility)
                   : rehearse_for_cluster(request, caller, name, feasibility);
  check_room_in_queue(shape_of(submission.record));
  return submission;
}

const Job& Batch::find_job(std::string_view job_id) const {
  const auto reference = parse_job_reference(job_id);
  if (!reference) fail(Fault::unknown_job, "{}", printable(job_id));
  const bool is_ours = reference->server.empty() || same_host(reference->server, settings_.name);
  const auto job = jobs_.find(reference->number);
  if (is_ours && job != jobs_.end() && is_shown(job->second)) return job->second;
  fail(Fault::unknown_job, "{}",
       is_ours ? settings_.job_id(reference->number) : std::string(job_id));
}

const Job* Batch::placed_job(RunId run) const {
  const auto job = jobs_.find(run.job);
  return job != jobs_.end() && job->second.is_placed() &&
                 job->second.record.attempt().number() == run.attempt
             ? &job->second
             : nullptr;
}

Job& Batch::own_unfinished_job(std::string_view job_id, const Caller& caller) {
  Job& job = jobs_.at(find_job(job_id).number());
  if (!is_operator(settings_, caller)) {
    check_submitter(settings_, caller);
    if (!is_in_charge_of(job, caller))
      fail(Fault::unauthorized, "operation not permitted on another user's job");
  }
  if (job.is_complete()) fail(Fault::bad_state, "invalid state for job - COMPLETE");
  return job;
}

void Batch::remove(std::string_view job_id, const Caller& caller) {
  remove(own_unfinished_job(job_id, caller), caller);
}

// As in TORQUE, an operator's "all" is everybody's.
void Batch::remove_all(const Caller& caller) {
  const bool everybodys = is_operator(settings_, caller);
  if (!everybodys) check_submitter(settings_, caller);
  for (auto& [number, job] : jobs_) {
    if (!job.is_complete() && (everybodys || job.record.uid() == caller.uid)) remove(job, caller);
  }
}

void Batch::remove(Job& job, const Caller& caller) {
  remove(job, fmt::format("{}@{}", caller.name, caller.host.empty() ? settings_.name : caller.host),
         fmt::format("Deleted by {}", caller.name.empty() ? caller.describe() : caller.name));
}

void Batch::reject(JobNumber number, const std::string& comment) {
  const auto job = jobs_.find(number);
  if (job != jobs_.end() && !job->second.is_complete())
    remove(job->second, "submit_hook@" + settings_.name, comment);
}

void Batch::remove(Job& job, const std::string& requestor, const std::string& comment) {
  if (job.record.deleted()) return;
  job.record.set_deleted(true);
  announce(JobEvent::Kind::deleted, job, requestor);
  if (job.is_waiting()) return complete(job, std::nullopt, comment);
  job.record.set_comment(comment);
  end_parts(job);
  changed(job);
}

void Batch::set_holds(std::string_view job_id, std::string_view holds, bool held,
                      const Caller& caller) {
  if (holds.empty()) holds = "u";
  if (holds.find_first_not_of("uos") != std::string_view::npos)
    fail(Fault::bad_value, "Hold_Types: use the letters u, o and s");
  Job& job = own_unfinished_job(job_id, caller);
  if (holds.find('s') != std::string_view::npos && !is_manager(settings_, caller))
    fail(Fault::unauthorized, "only a manager may set or release the hold s");
  if (holds.find('o') != std::string_view::npos && !is_operator(settings_, caller))
    fail(Fault::unauthorized, "only an operator or a manager may set or release the hold o");
  std::string remaining;
  for (const char hold : std::string_view("uos")) {
    const bool named = holds.find(hold) != std::string_view::npos;
    if (named ? held : job.record.holds().find(hold) != std::string::npos) remaining += hold;
  }
  const std::string before = job.record.holds();
  job.record.set_holds(remaining);
  if (job.is_waiting() && !held && remaining.empty()) {
    if (job.record.holds() != before) job.record.set_eligible_at(now_.count());
    job.record.clear_failed_starts();
    job.record.clear_comment();
  }
  if (job.is_placed()) publish_standstill(job);
  note(job, fmt::format("{} by {}", held ? "held" : "released", caller.describe()));
  changed(job);
}

void Batch::configure(Settings settings) {
  for (const auto& [name, queue] : settings_.queues) {
    if (unfinished_.of(name, scheduler::Scope::all).jobs == 0) continue;
    if (!settings.queues.contains(name))
      fail(Fault::queue_busy, "the queue {} still has jobs", name);
    if (settings.queue(name).flag("admin_queue") != queue.flag("admin_queue"))
      fail(Fault::bad_value, "admin_queue: the queue {} has jobs; wait for their end", name);
  }
  owning_queues_ = settings.owning_queues();
  const Settings before = std::exchange(settings_, std::move(settings));
  if (asks_another_probe(before, settings_))
    restart_probe(before.server.text("licence_probe") != settings_.server.text("licence_probe"));
  publish_licences();
  effects_.changes.server = settings_.to_record();
  publish_policy();
  publish_queues();
  publish_images(true);
  for (auto& [name, host] : hosts_) publish_host(host);
}

void Batch::complete(Job& job, std::optional<int> exit_status, const std::string& comment) {
  job.record.set_stage(pb::JobRecord::COMPLETE);
  job.record.set_completed_at(now_.count());
  job.record.set_comment(comment);
  if (exit_status) job.record.set_exit_status(*exit_status);
  finished_.push_back(job.number());
  unfinished_.remove(*job.shape);
  if (job.record.has_ticket() && --ticket_jobs_.at(job.record.principal()) == 0) {
    ticket_jobs_.erase(job.record.principal());
    effects_.idle_principals.push_back(job.record.principal());
  }
  note(job, fmt::format("complete{}{}{}",
                        exit_status ? fmt::format(" with status {}", *exit_status) : "",
                        comment.empty() ? "" : ": ", comment));
  announce(JobEvent::Kind::ended, job, comment);
  dissolve(job, comment);
  changed(job);
}

void Batch::rest(Job& job, Milliseconds pause) {
  job.resting = true;
  resting_until_.emplace(now_ + pause, job.number());
}

void Batch::changed(Job& job) {
  job.record.set_modified_at(now_.count());
  unsaved_jobs_.insert(job.number());
  if (job.state() != 'Q') set_flag(job, nullptr);
  update_lane(job);
}

void Batch::update_lane(const Job& job) {
  scheduler::Scheduler& scheduler = scheduler_for(job.record);
  if (job.state() == 'Q' && !job.resting && !awaits_founder(job)) {
    scheduler.enqueue(job.number(), job.record.priority(), job.shape, job.eligible_at());
  } else {
    scheduler.withdraw(job.number(), job.record.priority(), *job.shape);
  }
  index_in_cluster(job);
}

void Batch::note(const Job& job, std::string_view event) {
  effects_.log.push_back(fmt::format("job {} {}", job.number(), event));
}

void Batch::announce(JobEvent::Kind kind, const Job& job, const std::string& detail) {
  effects_.job_events.push_back({kind, now_, job.record, detail});
}

}  // namespace sublet::server
