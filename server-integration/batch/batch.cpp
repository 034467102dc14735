#include "server-integration/batch/batch.hpp"

#include <algorithm>
#include <array>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "server-integration/clusters/members.hpp"

namespace sublet::server {
namespace {

// A finished job is kept at least this long, shown or not, so that a qsub which lost the server and
// repeats its request still finds it.
constexpr Seconds repeat_window{30};
// A crash forgets what running jobs have used since.
constexpr std::chrono::minutes usage_saving_interval{5};
constexpr Seconds time_to_reconnect{10};

// A sealed cluster's owner makes its members, and could otherwise pass a user's limits with more of
// them.
scheduler::Shape as_one_user(scheduler::Shape shape, const std::string& cluster) {
  shape.user = "the cluster " + cluster;
  return shape;
}

int jobs_inside(const pb::ClusterRecord& cluster, const std::string& queue,
                const scheduler::Tally& unfinished) {
  std::uint64_t jobs = 0;
  for (const pb::Member& member : cluster.membership().members())
    jobs += unfinished.of(queue, scheduler::Scope::user, name_at_site(cluster, member)).jobs;
  return static_cast<int>(jobs);
}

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
  effects_.changes.history_since = history_since();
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
  jobs_.reserve(stored.jobs.size());
  jobs_by_request_.reserve(stored.jobs.size());
  for (; !stored.jobs.empty(); stored.jobs.pop_front()) {
    Job& job = add_job(std::move(stored.jobs.front()));
    for (int index = 0; job.is_placed() && index < job.parts().size(); ++index) {
      job.exchanges.emplace_back();
      if (job.part(index).is_abroad()) host_for(site_of_host(job.part(index).host()));
      if (!has_ended(job.part(index)))
        hosts_.at(job.part(index).host()).parts.emplace(job.number(), index);
    }
    if (job.is_placed()) scheduler_for(job.record).resume(job.number(), job.shape);
    if (!job.record.flag().empty()) flagged_.insert(job.number());
    if (job.is_placed() && !job.shape->licences.empty()) licence_holders_.insert(job.number());
    if (job.is_complete()) finished_.push_back(job.number());
    index_dependencies(job);
    census_.count(job);
    update_lane(job);
  }
  std::ranges::sort(finished_, {},
                    [this](JobNumber number) { return jobs_.at(number).record.completed_at(); });
  for (const auto& [name, host] : hosts_) publish_load(host);
  tend_clusters();
}

std::size_t Batch::RequestHash::operator()(const RequestKey& key) const noexcept {
  static const std::uint64_t seed = os::random_number();
  const std::array<std::uint64_t, 3> words{seed, key.first, key.second};
  return std::hash<std::string_view>()({reinterpret_cast<const char*>(words.data()), sizeof words});
}

Job& Batch::add_job(pb::JobRecord record) {
  Job& job = jobs_[record.number()];
  job.shape = scheduler_for(record).intern(shape_of(record));
  job.record = std::move(record);
  if (job.is_array() && !job.is_complete())
    arrays_[job.number()].pending = IndexSet::parse(job.record.array().pending());
  if (!job.is_complete()) unfinished_.add(*job.shape, weight_of(job));
  set_alarm(job);
  if (job.record.request_id() != 0 && !is_task(job.number()))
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
  while (!alarms_.empty() && alarms_.begin()->first <= now_) {
    const auto job = jobs_.find(alarms_.extract(alarms_.begin()).value().second);
    if (job == jobs_.end()) continue;
    set_alarm(job->second);
    census_.count(job->second);
    update_lane(job->second);
  }
  retire_finished_jobs();
}

void Batch::retire_finished_jobs() {
  const Time since = history_since();
  for (; !finished_.empty() && erase_time(jobs_.at(finished_.front())) <= now_;
       finished_.pop_front()) {
    const auto job = jobs_.extract(finished_.front());
    Census::discount(job.mapped());
    const pb::JobRecord& record = job.mapped().record;
    if (!is_task(job.key())) jobs_by_request_.erase({record.uid(), record.request_id()});
    if (unsaved_jobs_.erase(job.key()) > 0) effects_.changes.jobs[job.key()] = record;
    effects_.changes.history_since = since;
    if (record.forgotten() || Time(record.completed_at()) < since) {
      effects_.changes.erased_jobs.push_back(job.key());
    } else {
      effects_.changes.retired_jobs.emplace_back(job.key(), record.completed_at());
    }
  }
}

Time Batch::history_since() const {
  return now_ - Seconds(settings_.server.number("keep_history"));
}

Time Batch::erase_time(const Job& job) const {
  return Time(job.record.completed_at()) +
         std::max(Seconds(settings_.server.number("keep_completed")), repeat_window);
}

bool Batch::is_shown(const Job& job) const {
  if (job.record.forgotten()) return false;
  return !job.is_complete() || now_ < Time(job.record.completed_at()) +
                                          Seconds(settings_.server.number("keep_completed"));
}

std::optional<Time> Batch::next_deadline() const {
  std::optional<Time> next;
  const auto consider = [&next](Time time) { next = std::min(next.value_or(time), time); };
  // Erasing is in no hurry, and a second's worth of jobs can share one commit.
  if (!finished_.empty()) consider(erase_time(jobs_.at(finished_.front())) + Seconds(1));
  if (!resting_until_.empty()) consider(resting_until_.begin()->first);
  if (!alarms_.empty()) consider(alarms_.begin()->first);
  if (!missing_accounts_.empty()) consider(missing_accounts_.begin()->first);
  for (const auto& time : {probe_.due, scheduler_.next_deadline(), images_.next_deadline()}) {
    if (time) consider(*time);
  }
  if (cluster().running.of("", scheduler::Scope::all).jobs > 0)
    consider(usage_saved_at_ + usage_saving_interval);
  for (const auto& [name, figure] : probe_.figures) consider(figure.expires);
  return next;
}

Effects Batch::take_effects(scheduler::Effort effort) {
  advance_probe();
  publish_images();
  do {
    settle_dependencies();
    move_routed_jobs();
    tend_clusters();
  } while (!stirred_dependents_.empty());
  start_jobs(effort);
  publish_networks();
  for (const JobNumber number : std::exchange(unsaved_jobs_, {})) {
    Job& job = jobs_.at(number);
    census_.count(job);
    effects_.changes.jobs[number] = job.record;
  }
  return std::exchange(effects_, {});
}

Batch::Receipt Batch::submit(const pb::Submit& request, const Caller& caller) {
  if (const auto earlier = jobs_by_request_.find({caller.uid, request.request_id()});
      earlier != jobs_by_request_.end()) {
    return {earlier->second};
  }
  Submission submission = rehearse_for_any_site(request, caller);
  const JobNumber number = enter(submission, caller).number();
  return {number, std::move(submission.warnings)};
}

Job& Batch::enter(Submission& submission, const Caller& caller) {
  ++counters_.next_job;
  effects_.changes.counters = counters_;
  if (submission.cluster) clusters_.put(std::move(*submission.cluster));
  submission.record.set_created_at(now_.count());
  Job& job = add_job(std::move(submission.record));
  effects_.changes.new_jobs[job.number()] = std::move(submission.contents);
  note(job, fmt::format("submitted by {} to {}", caller.describe(), job.record.queue()));
  link(job, submission.links);
  changed(job);
  announce(JobEvent::Kind::queued, job);
  return job;
}

void Batch::raise_next_number(JobNumber number) {
  counters_.next_job = std::max(counters_.next_job, number);
  effects_.changes.counters = counters_;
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
  Submission submission = name.empty() ? route(request, caller, feasibility)
                                       : rehearse_for_cluster(request, caller, name, feasibility);
  const pb::JobRecord& record = submission.record;
  const scheduler::Shape shape = shape_of(record);
  for (const std::string& queue : {record.queue(), std::string()})
    check_room(queue, shape, tasks_in(record), unfinished_);
  if (caller.inside != 0) {
    const scheduler::Shape together = as_one_user(shape, name);
    for (const std::string& queue : {record.queue(), std::string()}) {
      scheduler::Tally inside;
      inside.add(together,
                 jobs_inside(clusters_.clusters().at(caller.inside).record, queue, unfinished_));
      check_room(queue, together, tasks_in(record), inside);
    }
  }
  submission.links = plan_links(record, request.options().depend(), caller);
  return submission;
}

bool Batch::is_ours(const JobReference& reference) const {
  return reference.server.empty() || same_host(reference.server, settings_.name);
}

JobNumber Batch::find_number(std::string_view job_id) const {
  const auto reference = parse_job_reference(job_id);
  if (!reference || !is_ours(*reference)) fail(Fault::unknown_job, "{}", printable(job_id));
  const auto job = jobs_.find(reference->number);
  if (is_pending(reference->number) || (job != jobs_.end() && is_shown(job->second) &&
                                        (job->second.is_array() || !reference->is_array)))
    return reference->number;
  fail(Fault::unknown_job, "{}.{}", printable(job_id.substr(0, job_id.find_first_of(".@"))),
       settings_.name);
}

Job Batch::find_job(std::string_view job_id) const {
  const JobNumber number = find_number(job_id);
  return is_pending(number) ? pending_task(number) : jobs_.at(number);
}

const Job* Batch::placed_job(RunId run) const {
  const auto job = jobs_.find(run.job);
  return job != jobs_.end() && job->second.is_placed() &&
                 job->second.record.attempt().number() == run.attempt
             ? &job->second
             : nullptr;
}

void Batch::configure(Settings settings) {
  for (const auto& [name, queue] : settings_.queues) {
    const auto leads_there = [&name = name](const auto& way) { return way.first.to == name; };
    if (unfinished_.of(name, scheduler::Scope::all).jobs == 0 &&
        std::ranges::none_of(en_route_, leads_there))
      continue;
    if (!settings.queues.contains(name))
      fail(Fault::queue_busy, "the queue {} still has jobs", name);
    if (settings.queue(name).flag("admin_queue") != queue.flag("admin_queue"))
      fail(Fault::bad_value, "admin_queue: the queue {} has jobs; wait for their end", name);
    if (is_routing(settings.queue(name)) != is_routing(queue))
      fail(Fault::bad_value, "queue_type: the queue {} has jobs; wait for their end", name);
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
  publish_hosts_since(before);
}

void Batch::complete(Job& job, std::optional<int> exit_status, const std::string& comment) {
  job.record.set_stage(pb::JobRecord::COMPLETE);
  job.record.set_completed_at(now_.count());
  job.record.set_comment(comment);
  if (exit_status) job.record.set_exit_status(*exit_status);
  // Last, unless the clock has been set back.
  const auto end_of = [this](JobNumber number) { return jobs_.at(number).record.completed_at(); };
  const bool is_last = finished_.empty() || end_of(finished_.back()) <= now_.count();
  finished_.insert(
      is_last ? finished_.end() : std::ranges::upper_bound(finished_, now_.count(), {}, end_of),
      job.number());
  unfinished_.remove(*job.shape, weight_of(job));
  if (job.record.has_ticket() && --ticket_jobs_.at(job.record.principal()) == 0) {
    ticket_jobs_.erase(job.record.principal());
    effects_.idle_principals.push_back(job.record.principal());
  }
  note(job, fmt::format("complete{}{}{}",
                        exit_status ? fmt::format(" with status {}", *exit_status) : "",
                        comment.empty() ? "" : ": ", comment));
  announce(JobEvent::Kind::ended, job, comment);
  dissolve(job, comment);
  unlink(job);
  changed(job);
  stir_dependents(job.number());
  arrays_.erase(job.number());
  if (is_task(job.number())) on_task_ended(job);
}

void Batch::rest(Job& job, Milliseconds pause) {
  job.resting = true;
  resting_until_.emplace(now_ + pause, job.number());
}

void Batch::changed(Job& job) {
  job.record.set_modified_at(now_.count());
  unsaved_jobs_.insert(job.number());
  set_alarm(job);
  if (job.state() != 'Q') set_flag(job, nullptr);
  update_lane(job);
}

void Batch::set_alarm(Job& job) {
  job.is_early = job.is_waiting() && Time(job.record.not_before()) > now_;
  if (job.is_early) alarms_.emplace(Time(job.record.not_before()), job.number());
}

bool Batch::is_ready(const Job& job) const {
  return job.state() == 'Q' && !job.resting && job.record.bound_for().empty() &&
         !awaits_founder(job);
}

void Batch::update_lane(const Job& job) {
  scheduler::Scheduler& scheduler = scheduler_for(job.record);
  if (is_task(job.number())) track_task(job);
  if (const auto tasks = arrays_.find(job.number()); tasks != arrays_.end())
    tasks->second.model.reset();
  if (is_task(job.number()) || job.is_array()) {
    offer_tasks(array_of(job.number()));
  } else if (is_ready(job)) {
    scheduler.enqueue(job.number(), job.record.priority(), job.shape, job.in_line_since(),
                      job.record.place_in_line());
  } else {
    scheduler.withdraw(job.number(), job.record.priority(), *job.shape);
  }
  index_route(job);
  index_in_cluster(job);
}

void Batch::reshape(Job& job, const std::function<void(pb::JobRecord&)>& change) {
  scheduler::Scheduler& scheduler = scheduler_for(job.record);
  if (!is_task(job.number())) scheduler.withdraw(job.number(), job.record.priority(), *job.shape);
  if (job.is_placed()) scheduler.release(job.number());
  unfinished_.remove(*job.shape, weight_of(job));
  change(job.record);
  job.shape = scheduler.intern(shape_of(job.record));
  unfinished_.add(*job.shape, weight_of(job));
  if (job.is_placed()) {
    scheduler.resume(job.number(), job.shape);
    publish_standstill(job);
    for (const Part& part : job.parts()) {
      if (!has_ended(part)) publish_load(hosts_.at(part.host()));
    }
  }
  changed(job);
}

void Batch::note(const Job& job, std::string_view event) {
  effects_.log.push_back(fmt::format("job {} {}", job_label(job.number()), event));
}

void Batch::announce(JobEvent::Kind kind, const Job& job, const std::string& detail) {
  effects_.job_events.push_back({kind, now_, job.record, detail});
}

}  // namespace sublet::server
