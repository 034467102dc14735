#include "server-integration/web/takebacks.hpp"

#include <algorithm>
#include <ranges>

#include "server-integration/web/survey.hpp"

namespace sublet::server {
namespace {

using Kind = JobEvent::Kind;

constexpr const char* kind = "takebacks";
constexpr int most_named = 16;
constexpr Seconds most_out_of_order{60};
// Guests that stop for one claim are reported within this time.
constexpr Seconds length_of_a_claims_stops{2};

bool is_victim(const JobEvent& event, const Part& part) {
  if (event.kind == Kind::preempted) return is_preempted(part);
  return (event.kind == Kind::requeued || event.kind == Kind::ended) && !event.record.deleted() &&
         part.report().outcome() == pb::RunReport::EVICTED;
}

const char* fate_after(Kind event) {
  if (event == Kind::preempted) return "stopped";
  return event == Kind::requeued ? "requeued" : "ended";
}

void set_time_taken(pb::Takeback& takeback, const pb::JobRecord::Attempt& attempt) {
  if (attempt.started_at() != 0)
    takeback.set_took_ms(std::max<std::int64_t>(attempt.started_at() - attempt.placed_at(), 0));
}

}  // namespace

Takebacks::Takebacks(const Batch& batch, Notebook& notebook) : batch_(batch), notebook_(notebook) {
  for (auto& [name, takeback] : notebook.recall<pb::Takeback>(kind)) {
    last_ = std::max(last_, takeback.serial());
    kept_[takeback.serial()] = takeback;
  }
}

std::vector<pb::Takeback> Takebacks::record(const std::vector<JobEvent>& events) {
  std::set<Serial> touched;
  for (const JobEvent& event : events) {
    for (const Part& part : event.record.attempt().parts()) {
      if (is_victim(event, part)) add_guest(event, part, touched);
    }
    const auto own = by_job_.find(event.record.number());
    if (own == by_job_.end()) continue;
    if (event.kind == Kind::started && kept_.contains(own->second)) {
      set_time_taken(kept_.at(own->second), event.record.attempt());
      touched.insert(own->second);
    }
    if (event.kind == Kind::ended || event.kind == Kind::requeued) by_job_.erase(own);
  }

  std::vector<pb::Takeback> whole;
  for (const Serial serial : touched) {
    const auto found = kept_.find(serial);
    // Storing it sooner would cost a commit just while the owner waits.
    if (found == kept_.end() || (!found->second.job().empty() && !found->second.has_took_ms()))
      continue;
    notebook_.put(kind, std::to_string(serial), found->second.SerializeAsString());
    if (unannounced_.erase(serial) > 0) whole.push_back(found->second);
  }
  return whole;
}

void Takebacks::add_guest(const JobEvent& event, const Part& part, std::set<Serial>& touched) {
  const JobNumber by = part.report().preempted_by();
  // Without a job, one that has been stopped before is only the late victim of an older claim.
  if (by == 0 && event.kind != Kind::preempted && part.report().preemptions() > 0) return;
  const std::string id = batch_.settings().job_id(event.record);
  if (by == 0 && knows_stop(id, part)) return;
  pb::Takeback* takeback = by == 0 ? for_claim(part.host(), event.time) : for_job(by);
  if (takeback == nullptr) return;
  touched.insert(takeback->serial());
  if (takeback->hosts_size() < most_named &&
      std::ranges::count(takeback->hosts(), part.host()) == 0)
    takeback->add_hosts(part.host());

  auto& guests = *takeback->mutable_guests();
  if (const auto known = std::ranges::find(guests, id, &pb::Takeback::Guest::job);
      known != guests.end())
    return known->set_fate(fate_after(event.kind));
  takeback->set_guest_count(takeback->guest_count() + 1);
  if (guests.size() == most_named) return;
  pb::Takeback::Guest& guest = *guests.Add();
  guest.set_job(id);
  guest.set_user(event.record.user());
  guest.set_uid(event.record.uid());
  guest.set_fate(fate_after(event.kind));
  guest.set_stops(part.report().preemptions());
}

// After a restart of the server, the hosts report their stopped guests again.
bool Takebacks::knows_stop(const std::string& job, const Part& part) const {
  const auto is_it = [&](const pb::Takeback::Guest& guest) {
    return guest.stops() > 0 && guest.stops() == part.report().preemptions() && guest.job() == job;
  };
  return std::ranges::any_of(
      kept_, [&](const auto& entry) { return std::ranges::any_of(entry.second.guests(), is_it); });
}

pb::Takeback& Takebacks::add(Time time) {
  if (kept_.size() >= most_kept) {
    notebook_.erase_soon(kind, std::to_string(kept_.begin()->first));
    unannounced_.erase(kept_.begin()->first);
    kept_.erase(kept_.begin());
  }
  pb::Takeback& takeback = kept_[++last_];
  takeback.set_serial(last_);
  takeback.set_time(time.count());
  unannounced_.insert(last_);
  return takeback;
}

pb::Takeback* Takebacks::for_job(JobNumber owners_job) {
  if (const auto known = by_job_.find(owners_job); known != by_job_.end())
    return kept_.contains(known->second) ? &kept_.at(known->second) : nullptr;
  const auto job = batch_.jobs().find(owners_job);
  if (job == batch_.jobs().end()) return nullptr;
  const pb::JobRecord& record = job->second.record;
  const std::string id = batch_.settings().job_id(record);
  // It may be from before a restart, or the job may have ended since its first guest stopped.
  for (auto& [serial, takeback] : kept_ | std::views::reverse) {
    if (Time(record.attempt().placed_at() - takeback.time()) > most_out_of_order) break;
    if (takeback.time() == record.attempt().placed_at() && takeback.job() == id) return &takeback;
  }
  pb::Takeback& takeback = add(Time(record.attempt().placed_at()));
  takeback.set_cause("job");
  takeback.set_job(id);
  takeback.set_owner(record.queue());
  takeback.set_user(record.user());
  takeback.set_uid(record.uid());
  set_time_taken(takeback, record.attempt());
  if (job->second.is_placed()) by_job_[owners_job] = takeback.serial();
  return &takeback;
}

pb::Takeback* Takebacks::for_claim(const std::string& host, Time time) {
  const auto state = batch_.hosts().find(host);
  if (state == batch_.hosts().end() || state->second.reclaims.claims().empty()) return nullptr;
  for (auto& [serial, takeback] : kept_ | std::views::reverse) {
    if (time - Time(takeback.time()) < length_of_a_claims_stops && takeback.job().empty() &&
        takeback.hosts(0) == host)
      return &takeback;
  }
  const pb::Reclaim& claim = *state->second.reclaims.claims().rbegin();
  pb::Takeback& takeback = add(time);
  takeback.set_cause(claim.by_login() ? "login" : "command");
  takeback.set_owner(owner_of(batch_, state->second));
  takeback.set_user(claim.user());
  return &takeback;
}

// As in `sublet status`: jobs' ids and owners' claims are no secret.
void Takebacks::hide_others(pb::Takeback& takeback, const Caller& caller) const {
  if (sees_all_jobs(batch_.settings(), caller)) return;
  if (!takeback.job().empty() && takeback.uid() != caller.uid) takeback.clear_user();
  for (pb::Takeback::Guest& guest : *takeback.mutable_guests()) {
    if (guest.uid() != caller.uid) guest.clear_user();
  }
}

pb::Takebacks Takebacks::shown_to(const Caller& caller) const {
  pb::Takebacks shown;
  for (const auto& [serial, takeback] : kept_ | std::views::reverse)
    hide_others(*shown.add_newest_first() = takeback, caller);
  return shown;
}

}  // namespace sublet::server
