#include "server-integration/web/chronicle.hpp"

#include <algorithm>
#include <array>

#include "server-integration/views/states.hpp"

namespace sublet::server {
namespace {

constexpr std::size_t most_kept = 20'000;
constexpr std::size_t most_in_an_answer = 500;
constexpr std::size_t longest_detail = 500;
constexpr std::uint64_t most_in_a_millisecond = 1000;

// In the order of JobEvent::Kind.
constexpr std::array event_names{"queued",   "started", "preempted", "resumed",
                                 "requeued", "deleted", "ended",     "flagged"};
constexpr std::array reclaim_bounds{0.002, 0.005, 0.01, 0.025, 0.05, 0.1,  0.25,
                                    0.5,   1.0,   2.5,  10.0,  60.0, 300.0};
constexpr std::array wait_bounds{0.1,    1.0,     10.0,    60.0,     300.0,   900.0,
                                 3600.0, 14400.0, 86400.0, 259200.0, 604800.0};

void prepare(pb::Tallies::Histogram& histogram, std::span<const double> bounds) {
  if (!histogram.bounds().empty()) return;
  histogram.mutable_bounds()->Add(bounds.begin(), bounds.end());
  histogram.mutable_counts()->Resize(histogram.bounds_size() + 1, 0);
}

void observe(pb::Tallies::Histogram& histogram, Milliseconds time) {
  const double seconds = std::chrono::duration<double>(time).count();
  const auto& bounds = histogram.bounds();
  ++*(histogram.mutable_counts()->begin() +
      (std::ranges::lower_bound(bounds, seconds) - bounds.begin()));
  histogram.set_sum(histogram.sum() + seconds);
}

const char* name_of(JobEvent::Kind kind) { return event_names.at(static_cast<std::size_t>(kind)); }

}  // namespace

Chronicle::Chronicle(const Batch& batch, const Takebacks& takebacks)
    : batch_(batch), takebacks_(takebacks), last_id_(batch.now().count() * most_in_a_millisecond) {
  prepare(*tallies_.mutable_reclaims(), reclaim_bounds);
  for (const char* name : event_names) (*tallies_.mutable_job_events())[name] = 0;
}

void Chronicle::add(const Effects& effects, const std::vector<pb::Takeback>& takebacks,
                    bool keeps_events) {
  for (const JobEvent& event : effects.job_events) count(event);
  for (const pb::Takeback& takeback : takebacks) {
    if (takeback.has_took_ms())
      observe(*tallies_.mutable_reclaims(), Milliseconds(takeback.took_ms()));
  }
  if (!keeps_events) return;

  for (const JobEvent& event : effects.job_events) {
    pb::WebEvent::Job& job = *add_event(event.time).mutable_job();
    job.set_id(batch_.settings().job_id(event.record));
    job.set_event(name_of(event.kind));
    job.set_name(event.record.name());
    job.set_user(event.record.user());
    job.set_uid(event.record.uid());
    job.set_queue(event.record.queue());
    job.set_detail(event.detail.substr(0, longest_detail));
  }
  for (const SlotEvent& event : effects.slot_events) {
    pb::WebEvent::Slot& slot = *add_event(event.time).mutable_slot();
    slot.set_name(event.report.name());
    slot.set_host(event.host);
    slot.set_before(event.before);
    slot.set_state(event.report.state());
  }
  for (const pb::Takeback& takeback : takebacks)
    *add_event(Time(takeback.time())).mutable_takeback() = takeback;
}

void Chronicle::count(const JobEvent& event) {
  ++(*tallies_.mutable_job_events())[name_of(event.kind)];
  const pb::JobRecord& job = event.record;
  if (event.kind != JobEvent::Kind::started || job.requeues() > 0) return;
  const std::int64_t eligible = std::max({job.created_at(), job.eligible_at(), job.not_before()});
  pb::Tallies::Histogram& waits = (*tallies_.mutable_waits())[job.queue()];
  prepare(waits, wait_bounds);
  observe(waits, std::max(event.time - Time(eligible), Time()));
}

pb::WebEvent& Chronicle::add_event(Time time) {
  if (events_.size() == most_kept) events_.pop_front();
  pb::WebEvent& event = events_.emplace_back();
  event.set_id(++last_id_);
  event.set_time(time.count());
  return event;
}

pb::WebEvents Chronicle::events_after(std::uint64_t id, const Caller& caller) const {
  pb::WebEvents answer;
  if (id == 0) id = last_id_;
  answer.set_has_gap(id > last_id_ || last_id_ - id > events_.size());
  const std::size_t due = id > last_id_ ? 0 : std::min<std::size_t>(last_id_ - id, events_.size());
  const std::size_t taken = std::min(due, most_in_an_answer);
  answer.set_last(last_id_ - due + taken);
  answer.set_has_more(taken < due);
  const bool sees_all = sees_all_jobs(batch_.settings(), caller);
  for (std::size_t index = 0; index < taken; ++index) {
    const pb::WebEvent& event = events_[events_.size() - due + index];
    if (event.has_job() && !sees_all && event.job().uid() != caller.uid) continue;
    pb::WebEvent& shown = *answer.add_events() = event;
    if (shown.has_takeback()) takebacks_.hide_others(*shown.mutable_takeback(), caller);
  }
  return answer;
}

pb::Tallies Chronicle::tallies() const {
  pb::Tallies tallies = tallies_;
  const StateCounts counts(batch_);
  for (const auto& [queue, attributes] : batch_.settings().queues) {
    prepare((*tallies.mutable_waits())[queue], wait_bounds);
    auto& by_state = *(*tallies.mutable_jobs())[queue].mutable_by_state();
    for (const auto& [state, count] : counts.of(queue)) by_state[std::string{state}] = count;
  }
  tallies.set_is_scheduling(batch_.settings().server.flag("scheduling"));
  return tallies;
}

}  // namespace sublet::server
