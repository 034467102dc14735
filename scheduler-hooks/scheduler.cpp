#include "scheduler-hooks/scheduler.hpp"

#include <algorithm>
#include <utility>

#include "common/model/text.hpp"
#include "scheduler-hooks/pass.hpp"

namespace sublet::scheduler {
namespace {

constexpr std::size_t spare_shapes = 4096;
// Reservations that keep giving way to each other must not keep the server busy.
constexpr int most_fruitless_passes = 8;

// A stopped guest resumes when the owners' jobs have ended. Nobody knows when any other stop ends.
void postpone_stopped(HostView& host, Time now) {
  std::optional<Time> owners_end;
  for (const Occupant& occupant : host.occupants) {
    if (host.load.slots[occupant.slot].priority != Priority::low && !occupant.stopped)
      owners_end = std::max(owners_end.value_or(now), occupant.ends_at);
  }
  for (Occupant& occupant : host.occupants) {
    if (!occupant.stopped) continue;
    const bool is_open_ended = host.load.reclaimed || host.load.slots[occupant.slot].parked;
    occupant.resumes_at = is_open_ended ? now + endless : owners_end.value_or(now);
    occupant.ends_at = std::max(occupant.ends_at, now) + (occupant.resumes_at - now);
  }
}

bool differ_only_in_times(const ImageView& one, ImageView other) {
  other.boot_time = one.boot_time;
  other.fetch_time = one.fetch_time;
  return one == other;
}

}  // namespace

void Scheduler::touch() {
  is_due_ = true;
  ++version_;
}

void Scheduler::advance(Time now) {
  cluster_.now = now;
  if (wake_at_ && *wake_at_ <= now) {
    wake_at_.reset();
    touch();
  }
  std::erase_if(cluster_.windows, [now](const Window& window) { return window.end <= now; });
}

void Scheduler::set_policy(Policy policy) {
  usage_.set_policy(policy, cluster_.now);
  cluster_.policy = std::move(policy);
  touch();
}

void Scheduler::forget_notes_on(const std::string& host) {
  const auto known = cluster_.hosts.find(host);
  if (known != cluster_.hosts.end() && known->second.booking)
    reservations_.unbook(cluster_, known->second.booking->job);
  noted_hosts_.erase(host);
}

void Scheduler::set_host(HostView host) {
  forget_notes_on(host.name);
  HostView& known = cluster_.hosts[host.name];
  host.owners_visits = known.owners_visits;
  known = std::move(host);
  survey();
}

void Scheduler::set_activity(const std::string& name, Activity activity) {
  HostView& host = cluster_.hosts.at(name);
  host.load = std::move(activity.idle);
  host.occupants = std::move(activity.occupants);
  host.boot = std::move(activity.boot);
  host.cached_images = std::move(activity.cached_images);
  for (const Occupant& occupant : host.occupants) {
    host.load.slots[occupant.slot].add(occupant.demand);
    host.load.slots[occupant.slot].preempted_jobs += occupant.stopped ? 1 : 0;
  }
  postpone_stopped(host, cluster_.now);
  touch();
}

void Scheduler::remove_host(const std::string& name) {
  forget_notes_on(name);
  cluster_.hosts.erase(name);
  survey();
}

void Scheduler::survey() {
  cluster_.bound_queues.clear();
  cluster_.owner_queues.clear();
  cluster_.site_words.clear();
  cluster_.totals = {};
  const auto add_words = [this](std::span<const std::string> words) {
    for (const std::string& word : words) cluster_.site_words.insert(lower_case(word));
  };
  for (const auto& [name, queue] : cluster_.queues) {
    if (queue.owns_hosts) cluster_.bound_queues.insert(name);
    add_words(queue.required);
  }
  for (const ImageView& image : cluster_.images) {
    if (image.owner.empty()) add_words(image.properties);
  }
  const bool has_users_images =
      std::ranges::any_of(cluster_.images, [](auto& image) { return !image.owner.empty(); });
  for (const auto& [name, host] : cluster_.hosts) {
    if (host.nodes.empty()) continue;
    cluster_.totals.cpus += host.load.cpus;
    cluster_.totals.gpus += host.cards;
    cluster_.totals.memory += host.load.memory;
    for (std::size_t slot = 0; slot < host.nodes.size(); ++slot) {
      const Node& node = host.nodes[slot];
      cluster_.bound_queues.insert(node.queue);
      if (host.load.slots[slot].priority == Priority::high)
        cluster_.owner_queues.insert(node.queue);
      if (!has_users_images) continue;
      add_words(node.properties);
      add_words(std::array{name, node.name});
    }
  }
  cluster_.mix = count_mix(cluster_);
  sitings_.clear();
  touch();
}

void Scheduler::set_queues(std::map<std::string, QueueView> queues, const Limits& servers_limits) {
  cluster_.queues = std::move(queues);
  cluster_.limits = servers_limits;
  survey();
}

void Scheduler::set_licences(std::map<std::string, LicenceView> licences) {
  if (licences != cluster_.licences) touch();
  cluster_.licences = std::move(licences);
}

void Scheduler::set_account(const std::string& user, const std::string& host, bool exists) {
  std::set<std::string>& hosts = cluster_.strangers[user];
  if (exists) {
    hosts.erase(host);
  } else {
    hosts.insert(host);
  }
  if (hosts.empty()) cluster_.strangers.erase(user);
  sitings_.clear();
  touch();
}

void Scheduler::set_windows(std::vector<Window> windows) {
  cluster_.windows = std::move(windows);
  advance(cluster_.now);
  touch();
}

// Every boot changes an image's times, which must not cost a survey.
void Scheduler::set_images(std::vector<ImageView> images) {
  if (std::ranges::equal(images, cluster_.images, differ_only_in_times)) {
    std::ranges::move(images, cluster_.images.begin());
    return;
  }
  cluster_.images = std::move(images);
  survey();
}

SharedShape Scheduler::intern(const Shape& shape) {
  if (const auto known = shapes_.find(shape); known != shapes_.end()) return *known;
  if (shapes_.size() > (2 * shapes_after_sweep_) + spare_shapes) {
    sitings_.clear();
    std::erase_if(shapes_, [](const SharedShape& known) { return known.use_count() == 1; });
    shapes_after_sweep_ = shapes_.size();
  }
  return *shapes_.insert(std::make_shared<const Shape>(shape)).first;
}

void Scheduler::enqueue(JobNumber job, int priority, const SharedShape& interned, Time since,
                        std::uint64_t place) {
  if (!lanes_.enqueue(job, priority, interned, since, place)) return;
  if (!cluster_.owner_queues.contains(interned->queue)) usage_.enrol(*interned, cluster_.now);
  touch();
}

void Scheduler::withdraw(JobNumber job, int priority, const Shape& interned) {
  if (!lanes_.withdraw(job, priority, interned)) return;
  reservations_.cancel(cluster_, job);
  touch();
}

// What owners do with their own machines is no part of anybody's share.
void Scheduler::resume(JobNumber job, const SharedShape& interned) {
  const bool is_free = interned->is_admin() || cluster_.owner_queues.contains(interned->queue);
  const Running& running = running_[job] = {interned, is_free ? 0 : cluster_.cost_of(*interned)};
  cluster_.running.add(*interned);
  if (!is_free) usage_.add_rate(*interned, running.cost, cluster_.now);
}

void Scheduler::set_standstill(JobNumber job, std::optional<Standstill> standstill) {
  const Running& running = running_.at(job);
  const bool stood_still = standing_still_.contains(job);
  if (!stood_still && !standstill) return;
  if (stood_still != standstill.has_value() && running.cost > 0)
    usage_.add_rate(*running.shape, stood_still ? running.cost : -running.cost, cluster_.now);
  if (standstill) {
    if (stood_still) standstill->since = standing_still_.at(job).since;
    standing_still_[job] = *standstill;
  } else {
    standing_still_.erase(job);
  }
  touch();
}

void Scheduler::release(JobNumber job) {
  set_standstill(job, Standstill());
  standing_still_.erase(job);
  cluster_.running.remove(*running_.extract(job).mapped().shape);
}

Decisions Scheduler::schedule() {
  Decisions decisions;
  for (int fruitless = 0; is_due_;) {
    const std::size_t placed = decisions.placements.size();
    is_due_ = Pass(*this, decisions).run() &&
              (decisions.placements.size() > placed || ++fruitless < most_fruitless_passes);
  }
  return decisions;
}

Decisions Scheduler::start_by_force(JobNumber job, const SharedShape& interned,
                                    const std::string& node) {
  Shape sought = *interned;
  if (!node.empty()) {
    NodeRequest first = sought.parts[0];
    first.nodes = 1;
    first.required.push_back(node);
    if (--sought.parts[0].nodes == 0) sought.parts.erase(sought.parts.begin());
    sought.parts.insert(sought.parts.begin(), first);
  }
  Decisions decisions;
  Pass(*this, decisions).force({job, interned, cluster_.precedence_of(sought)}, intern(sought));
  touch();
  return decisions;
}

bool Scheduler::skip_ahead() {
  cluster_.policy.move_after = {};
  Time next = wake_at_.value_or(Time::max());
  for (const auto& [name, host] : cluster_.hosts) {
    if (host.boot.booting) next = std::min(next, host.boot.ready_at);
    if (!host.boot.leaving.empty()) next = cluster_.now;
    for (const Occupant& occupant : host.occupants)
      next = std::min(next, occupant.stopped ? occupant.resumes_at : occupant.ends_at);
  }
  if (is_unknown(next, cluster_.now)) return false;
  advance(std::max(next, cluster_.now + Time(1)));
  touch();

  const Time now = cluster_.now;
  HostLoad load;
  for (auto& [name, host] : cluster_.hosts) {
    host.boot.leaving.clear();
    host.boot.booting &= host.boot.ready_at > now;
    host.project(now, load);
    std::swap(host.load, load);
    for (Occupant& occupant : host.occupants) {
      const bool resumes = occupant.stopped && occupant.resumes_at <= now;
      occupant.stopped &= !resumes;
      if (!running_.contains(occupant.job)) continue;
      if (resumes) set_standstill(occupant.job, std::nullopt);
      if (occupant.ends_at <= now) release(occupant.job);
    }
    std::erase_if(host.occupants, [now](auto& occupant) { return occupant.ends_at <= now; });
  }
  return true;
}

}  // namespace sublet::scheduler
