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
constexpr std::size_t most_lanes_scored = 4096;
// In jobs, of which a host weighs as much as this many. A copy of that size takes some 5 ms.
constexpr std::size_t largest_copy = 100'000;
constexpr std::size_t weight_of_a_host = 8;

// Returns whether the name has come or gone.
bool count_name(std::map<std::string, int>& counts, const std::string& name, int sign) {
  const auto [entry, is_new] = counts.try_emplace(name);
  const bool is_gone = (entry->second += sign) == 0;
  if (is_gone) counts.erase(entry);
  return is_new || is_gone;
}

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

bool Scheduler::is_crowded() const {
  return cluster_.is_large() || lanes_.size() > most_lanes_scored;
}

bool Scheduler::is_too_large_to_copy() const {
  return (weight_of_a_host * cluster_.hosts.size()) + lanes_.jobs() + running_.size() >
         largest_copy;
}

void Scheduler::touch() {
  is_due_ = true;
  fruitless_passes_ = 0;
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
  if (policy == cluster_.policy) return;
  cluster_.policy = std::move(policy);
  sitings_.clear();
  lineup_.clear();
  touch();
}

void Scheduler::take_out(const std::string& host) {
  const auto known = cluster_.hosts.find(host);
  if (known == cluster_.hosts.end()) return;
  if (known->second.booking) reservations_.unbook(cluster_, known->second.booking->job);
  noted_hosts_.erase(host);
  count_host(known->second, -1);
  if (HostIndex* index = cluster_.index.peek()) index->remove(known->second);
}

void Scheduler::set_host(HostView host) {
  take_out(host.name);
  HostView& known = cluster_.hosts[host.name];
  host.owners_visits = known.owners_visits;
  known = std::move(host);
  count_host(known, 1);
  if (HostIndex* index = cluster_.index.peek()) index->add(known);
  after_a_change_of_hosts();
}

void Scheduler::set_activity(const std::string& name, Activity activity) {
  HostView& host = cluster_.hosts.at(name);
  host.load = std::move(activity.idle);
  host.occupants = std::move(activity.occupants);
  host.boot = std::move(activity.boot);
  host.cached_images = std::move(activity.cached_images);
  host.power = activity.power;
  for (const Occupant& occupant : host.occupants) {
    host.load.slots[occupant.slot].add(occupant.demand);
    host.load.slots[occupant.slot].preempted_jobs += occupant.stopped ? 1 : 0;
  }
  postpone_stopped(host, cluster_.now);
  refile(cluster_, host);
  touch();
}

void Scheduler::remove_host(const std::string& name) {
  take_out(name);
  cluster_.hosts.erase(name);
  after_a_change_of_hosts();
}

void Scheduler::count_host(const HostView& host, int sign) {
  if (host.nodes.empty()) return;
  const std::int64_t times = sign;
  cluster_.totals.hosts += times;
  cluster_.totals.cpus += times * host.load.cpus;
  cluster_.totals.gpus += times * host.cards;
  cluster_.totals.memory += times * host.load.memory;
  for (std::size_t slot = 0; slot < host.nodes.size(); ++slot) {
    const std::string& queue = host.nodes[slot].queue;
    are_queues_stirred_ |= count_name(queues_nodes_, queue, sign);
    if (host.load.slots[slot].priority == Priority::high)
      are_queues_stirred_ |= count_name(queues_high_slots_, queue, sign);
  }
  if (has_users_images_) count_words(host, sign);
}

void Scheduler::count_words(const HostView& host, int sign) {
  for (const Node& node : host.nodes) {
    for (const std::string& word : node.properties)
      count_name(cluster_.node_words, lower_case(word), sign);
    for (const std::string& word : {host.name, node.name})
      count_name(cluster_.node_words, lower_case(word), sign);
  }
}

void Scheduler::after_a_change_of_hosts() {
  if (std::exchange(are_queues_stirred_, false)) return survey();
  cluster_.mix = count_mix(cluster_);
  sitings_.clear();
  touch();
}

void Scheduler::survey() {
  cluster_.bound_queues.clear();
  cluster_.owner_queues.clear();
  cluster_.site_words.clear();
  const auto add_words = [this](std::span<const std::string> words) {
    for (const std::string& word : words) cluster_.site_words.insert(lower_case(word));
  };
  for (const auto& [name, nodes] : queues_nodes_) cluster_.bound_queues.insert(name);
  for (const auto& [name, slots] : queues_high_slots_) cluster_.owner_queues.insert(name);
  for (const auto& [name, queue] : cluster_.queues) {
    if (queue.owns_hosts) cluster_.bound_queues.insert(name);
    add_words(queue.required);
  }
  for (const ImageView& image : cluster_.images) {
    if (image.owner.empty()) add_words(image.properties);
  }
  after_a_change_of_hosts();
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
  const bool was_a_stranger = cluster_.strangers.contains(user);
  std::set<std::string>& hosts = cluster_.strangers[user];
  if (exists) {
    hosts.erase(host);
  } else {
    hosts.insert(host);
  }
  if (hosts.empty()) cluster_.strangers.erase(user);
  if (cluster_.strangers.contains(user) != was_a_stranger) lineup_.clear();
  sitings_.clear();
  touch();
}

void Scheduler::set_windows(std::vector<Window> windows) {
  const std::vector<Window> before = std::exchange(cluster_.windows, std::move(windows));
  advance(cluster_.now);
  if (cluster_.windows != before) {
    cluster_.index.clear();
    sitings_.clear();
  }
  touch();
}

// Every boot changes an image's times, which must not cost a survey.
void Scheduler::set_images(std::vector<ImageView> images) {
  if (std::ranges::equal(images, cluster_.images, differ_only_in_times)) {
    std::ranges::move(images, cluster_.images.begin());
    return;
  }
  cluster_.images = std::move(images);
  const bool had_users_images = std::exchange(
      has_users_images_,
      std::ranges::any_of(cluster_.images, [](auto& image) { return !image.owner.empty(); }));
  if (!has_users_images_) cluster_.node_words.clear();
  if (has_users_images_ && !had_users_images) {
    for (const auto& [name, host] : cluster_.hosts) count_words(host, 1);
  }
  lineup_.clear();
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
  const bool is_owners = cluster_.owner_queues.contains(interned->queue);
  has_an_owner_come_ |= is_owners;
  if (!is_owners) usage_.enrol(*interned, cluster_.now);
  if (Lineup* lineup = lineup_.peek();
      lineup != nullptr && lanes_.find(priority, *interned)->head() == job)
    lineup->stir(interned->user);
  touch();
}

void Scheduler::note_leaving(JobNumber job, int priority, const Shape& shape) {
  Lineup* lineup = lineup_.peek();
  const Lane* lane = lineup == nullptr ? nullptr : lanes_.find(priority, shape);
  if (lane == nullptr || !lane->jobs.contains(job)) return;
  if (lane->head() == job) lineup->stir(shape.user);
  if (lane->jobs.size() == 1) lineup->forget(*lane);
}

void Scheduler::withdraw(JobNumber job, int priority, const Shape& interned) {
  note_leaving(job, priority, interned);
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
  const bool stood_still = standing_still_.contains(job);
  if (!stood_still && !standstill) return;
  const Running& running = running_.at(job);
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
  const Running running = std::move(running_.extract(job).mapped());
  if (standing_still_.erase(job) == 0 && running.cost > 0)
    usage_.add_rate(*running.shape, -running.cost, cluster_.now);
  cluster_.running.remove(*running.shape);
  touch();
}

Decisions Scheduler::schedule(Effort effort) {
  Decisions decisions;
  if (!is_crowded()) effort = Effort::whole;
  if (!std::exchange(has_an_owner_come_, false) && effort == Effort::owners) return decisions;
  while (is_due_) {
    const std::size_t placed = decisions.placements.size();
    const Pass::End end = Pass(*this, decisions).run(effort);
    is_due_ = end == Pass::End::cut_short ||
              (end == Pass::End::needs_another && (decisions.placements.size() > placed ||
                                                   ++fruitless_passes_ < most_fruitless_passes));
    if (effort != Effort::whole) break;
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

Decisions Scheduler::start_or_refuse(JobNumber job, const SharedShape& interned,
                                     const Shape& sought) {
  Decisions decisions;
  Pass(*this, decisions).admit({job, interned, cluster_.precedence_of(sought)}, intern(sought));
  if (!decisions.placements.empty()) touch();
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
    refile(cluster_, host);
  }
  return true;
}

}  // namespace sublet::scheduler
