// What the scheduler knows of jobs and machines.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "common/model/indexed_map.hpp"
#include "common/model/job.hpp"
#include "scheduler-hooks/cache.hpp"
#include "scheduler-hooks/image_view.hpp"
#include "scheduler-hooks/policy.hpp"
#include "scheduler-hooks/tally.hpp"

namespace sublet::scheduler {

// What a job without a walltime is planned with.
constexpr Seconds endless = std::chrono::years(100);

// Whether a planned time depends on the end of such a job.
inline bool is_unknown(Time time, Time now) { return time - now > endless / 2; }

// What the nodes of a virtual cluster need of their hosts.
struct ClusterNeeds {
  bool is_sealed = false;
  bool needs_trunk = false;
  std::string volume_store;

  auto operator<=>(const ClusterNeeds&) const = default;
};

// Whether a job may run at other sites.
enum class Reach { any_site, home, several_sites };

// Everything about a job that decides where and when it may run. Jobs of one shape are
// interchangeable.
struct Shape {
  std::string queue;
  std::vector<NodeRequest> parts{1};  // no two of their nodes are on one host
  bool avoids_requeue = false;        // it cannot be rerun, and has not agreed to be ended instead
  Licences licences;
  std::string user;
  std::string group;
  Seconds walltime{};  // 0 is no limit
  bool never_preempted = false;
  std::string image;  // asked for by name
  std::optional<ClusterNeeds> cluster;
  Time booked_for{};  // it starts no sooner
  std::string tenant;
  Reach reach = Reach::any_site;

  bool is_admin() const { return parts[0].demand.admin; }
  Seconds duration() const { return walltime > Seconds() ? std::min(walltime, endless) : endless; }
  auto operator<=>(const Shape&) const = default;
};

std::size_t hash_of(const Shape& shape);

using SharedShape = std::shared_ptr<const Shape>;

// A job goes before every job of a lesser one, and need not respect their reservations.
struct Precedence {
  bool is_owners = false;
  std::int64_t queue_priority = 0;

  auto operator<=>(const Precedence&) const = default;
};

// A job that looks for room.
struct Applicant {
  JobNumber job = 0;
  SharedShape shape;
  Precedence precedence;
};

// What a job wants of one node.
struct Wish {
  const Shape& shape;
  const NodeRequest& request;
  Demand demand;
  bool parallel = false;  // the job has other nodes too
};

// What a slot offers to virtual clusters.
struct ClusterOffer {
  bool is_machine = false;
  bool has_vxlan = false;
  bool has_trunk = false;
  std::string volume_store;

  auto operator<=>(const ClusterOffer&) const = default;
};

// A slot, as users see it.
struct Node {
  std::string name;
  std::string queue;
  std::vector<std::string> properties;
  bool requeues = false;
  std::vector<std::string> shared_folders;  // where what a job writes is kept
  bool takes_parallel = true;
  bool takes_admin = false;
  bool bootable = false;
  Pool pool = Pool::none;
  bool confines = false;  // its pool can run users' own images
  std::optional<ClusterOffer> clusters;
  bool is_bare = false;    // another image takes a reboot of the whole machine
  bool is_rented = false;  // in a cloud
  std::string tenant;      // whose jobs alone it takes

  auto operator<=>(const Node&) const = default;
};

// A job's share of a host.
struct Occupant {
  JobNumber job = 0;
  std::size_t slot = 0;
  Demand demand;
  Time ends_at{};  // by its walltime
  bool stopped = false;
  Time resumes_at{};
};

// Of a host's bootable slot.
struct BootState {
  std::string image;    // empty while it is off
  std::string leaving;  // the one before, until the host has said that it has stopped
  bool booting = false;
  bool outdated = false;  // the image has a newer version
  Time ready_at{};        // when its boot ended, or is expected to
};

// Of a host that is switched on when a job or an image needs it.
struct PowerState {
  bool is_off = false;
  Milliseconds start_time{};
  Time ready_at{};  // when it is expected to have started
};

// A host's part in a reservation.
struct Booking {
  JobNumber job = 0;
  Precedence precedence;
  Time start{};
  std::size_t slot = 0;
  Demand demand;
  bool reboots = false;  // so the slot must be empty by then
};

// The slot that is next to hold its host, because a job waits only for its sibling.
struct Turn {
  JobNumber job = 0;
  Precedence precedence;
  std::size_t slot = 0;
  bool is_renewed = true;  // in the present pass
};

// An amount that halves at a steady rate.
struct Fading {
  double amount = 0;
  Time at{};

  double left(Time now, Seconds half_life) const;
};

constexpr Seconds visits_half_life = std::chrono::days(2);

struct HostView {
  std::string name;
  HostLoad load;
  std::vector<Node> nodes;  // in the order of load.slots
  // What it has, whereas `load` says what it can give at present.
  unsigned cards = 0;
  Bytes scratch = 0;
  unsigned position = 0;  // breaks ties between hosts, before their names do

  std::vector<Occupant> occupants;  // behind `load`
  BootState boot;
  std::set<std::string> cached_images;
  PowerState power;

  // The scheduler's own notes.
  std::optional<Booking> booking;
  std::optional<Turn> turn;
  std::optional<Time> reboots_at;  // for the ratios' sake, when its jobs have ended
  Fading owners_visits;
  Time last_start{};

  std::optional<std::size_t> bootable_slot() const;
  // Its load at a later time, if every job uses its walltime and none comes.
  void project(Time time, HostLoad& projected) const;
};

// A time in which hosts run no job.
struct Window {
  std::string name;
  Time start{};
  Time end{};
  std::set<std::string> hosts;  // none for all

  bool operator==(const Window&) const = default;
  bool covers(const HostView& host) const { return hosts.empty() || hosts.contains(host.name); }
};

// The bootable hosts that an image has, and may have.
struct ImageCount {
  unsigned least = 0;
  unsigned most = 0;
  unsigned serving = 0;   // in service; these count towards the minimum
  unsigned assigned = 0;  // in any state; these count towards the maximum, with the next
  unsigned leaving = 0;
  std::uint64_t busy_cpus = 0;
};

struct Mix {
  unsigned hosts = 0;  // that have a bootable slot
  unsigned booting = 0;
  unsigned outdated = 0;
  std::map<std::string, ImageCount, std::less<>> images;
};

struct QueueView {
  bool started = true;
  std::int64_t priority = 0;
  bool owns_hosts = false;            // which need not have joined yet
  std::vector<std::string> required;  // of its nodes
  Limits limits;
};

struct LicenceView {
  std::uint64_t total = 0;
  std::optional<std::uint64_t> usable;  // by jobs, those they hold included; nothing until probed

  bool operator==(const LicenceView&) const = default;
};

class HostIndex;

struct ClusterView {
  Time now{};
  Policy policy;
  IndexedMap<std::string, HostView> hosts;
  struct {
    std::uint64_t hosts = 0;  // that have nodes
    std::uint64_t cpus = 0;
    std::uint64_t gpus = 0;
    Bytes memory = 0;
  } totals;
  std::map<std::string, QueueView> queues;
  std::set<std::string> bound_queues;  // those that have nodes of their own
  std::set<std::string> owner_queues;  // those that have high slots
  Limits limits;
  std::map<std::string, LicenceView> licences;
  std::set<std::string> awaited_licences;  // all that keeps some owner's job from starting
  Tally running;                           // preempted jobs too
  std::map<std::string, std::set<std::string>> strangers;  // hosts with no account, by user
  std::vector<Window> windows;                             // that have not ended
  std::vector<ImageView> images;
  std::set<std::string> site_words;  // the properties of queues and of the site's images
  // How often nodes answer to each word; counted only while users have images.
  std::map<std::string, int> node_words;
  Mix mix;
  Cache<HostIndex> index;  // of a large cluster

  // Too large for each decision to look at every host.
  bool is_large() const { return hosts.size() > policy.max_weighed_hosts; }
  Precedence precedence_of(const Shape& shape) const;
  // In CPUs: those that it takes, or leaves without their share of memory or GPUs.
  double cost_of(const Shape& shape) const;
};

// One slot of a host, with one of the systems that it can run.
struct Place {
  const HostView* host = nullptr;
  std::size_t slot = 0;
  const ImageView* image = nullptr;  // none for the slot's own

  bool operator==(const Place&) const = default;
  const Node& node() const { return host->nodes[slot]; }
  const SlotLoad& load() const { return host->load.slots[slot]; }
  bool needs_reboot() const {
    return image != nullptr && node().bootable &&
           (host->boot.outdated || host->boot.image != image->name);
  }
  bool needs_own_slot() const {
    return node().pool == Pool::all || (image != nullptr && !node().bootable);
  }
  bool needs_power() const { return host->power.is_off || (node().is_bare && needs_reboot()); }
  // When a job that is sent there at `time` can begin.
  Time ready_at(Time time) const;
};

}  // namespace sublet::scheduler
