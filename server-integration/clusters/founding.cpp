#include "server-integration/clusters/founding.hpp"

#include "common/model/network_request.hpp"
#include "common/model/sealed.hpp"
#include "common/model/text.hpp"
#include "common/tls/raw_keys.hpp"
#include "common/wire/convert.hpp"
#include "scheduler-hooks/reasons.hpp"
#include "server-integration/clusters/members.hpp"
#include "server-integration/clusters/networks.hpp"
#include "server-integration/clusters/nodes.hpp"

namespace sublet::server {
namespace {

using Needs = pb::JobRecord::Needs;
using scheduler::Demands;

constexpr std::uint64_t most_nodes = 1000;
// Each node has a copy.
constexpr Bytes largest_needs = 4 * kibibyte;
constexpr Bytes largest_user_data = 256 * kibibyte;
constexpr std::chrono::days farthest_booking{366};

// Some nodes of a request, with the image that they will run.
struct Kind {
  Needs needs;
  pb::ImageVersion image;

  bool is_disk() const { return !image.machine().empty(); }
  bool must_be_sealed() const { return !is_disk() && image.untrusted(); }
  bool uses_cloud_init() const { return std::ranges::count(image.machine(), "cloud-init") > 0; }
};

void check_request(const pb::JobRecord& job, std::uint64_t nodes) {
  for (const Needs& needs : job.needs()) {
    const pb::Demand& demand = needs.demand();
    if (demand.gpus() > 0 || demand.scratch() > 0 || demand.admin() || needs.divisible()) {
      fail(Fault::bad_value,
           "a cluster takes nodes=N with ppn and mem, but no gpus, scratch, procs or admin queue");
    }
    if (needs.ByteSizeLong() > largest_needs)
      fail(Fault::bad_value, "a cluster's nodes cannot have that many properties");
    nodes += needs.nodes();
  }
  if (nodes > most_nodes) fail(Fault::exceeds_limits, "a cluster has up to {} nodes", most_nodes);
}

// Where a property suits several images, all of the nodes get the same one.
std::vector<Kind> kinds_in(const Batch& batch, const pb::JobRecord& job) {
  std::vector<Kind> kinds;
  for (const Needs& needs : job.needs()) {
    pb::JobRecord one = job;
    one.clear_needs();
    (*one.add_needs() = needs).set_nodes(1);
    const scheduler::Shape shape = shape_of(one);
    check_feasible(batch.cluster(), shape);
    const scheduler::ImageView& image =
        *scheduler::Siting(batch.cluster(), shape, Demands::lasting).parts[0].at(0).image;
    Kind& kind = kinds.emplace_back(Kind{needs, *batch.images().current(image.name)});
    if (image.owner.empty() && std::ranges::count(needs.required(), image.name) == 0)
      kind.needs.add_required(image.name);
  }
  return kinds;
}

void add_node(pb::ClusterRecord& cluster, const Kind& kind, JobNumber holder,
              const std::string& suffix, FreeAddresses& addresses) {
  ClusterNode& node = *cluster.add_nodes();
  node.set_name(fmt::format("{}-{}", label_of(cluster.name()), suffix));
  node.set_address(addresses.take_lowest());
  node.set_job(holder);
  (*node.mutable_needs() = kind.needs).set_nodes(1);
  node.set_is_login(suffix == "login");
  node.set_is_disk(kind.is_disk());
}

void add_nodes(pb::ClusterRecord& cluster, std::span<const Kind> kinds, JobNumber holder,
               FreeAddresses& addresses) {
  std::uint64_t last = 0;
  for (const ClusterNode& node : cluster.nodes())
    last = std::max(last, parse_unsigned(split(node.name(), '-').back()).value_or(0));
  for (const Kind& kind : kinds) {
    for (unsigned count = 0; count < kind.needs.nodes(); ++count)
      add_node(cluster, kind, holder, std::to_string(++last), addresses);
  }
}

// Each node has a host of its own if the site has enough, and else as few share one as can be.
// Returns how many do, or nothing if the site could never hold them.
std::optional<unsigned> spread(const Batch& batch, pb::JobRecord& job, pb::ClusterRecord& cluster) {
  const auto try_with = [&](unsigned per_host) {
    for (ClusterNode& node : *cluster.mutable_nodes()) {
      if (node.job() == job.number())
        node.set_per_host(node.needs().demand().exclusive() ? 1 : per_host);
    }
    set_needs(job, cluster);
    return !scheduler::why_never(batch.cluster(), shape_of(job), Demands::lasting);
  };
  unsigned most_cpus = 1;
  for (const auto& [name, host] : batch.hosts())
    most_cpus = std::max(most_cpus, host.description.cpus());
  const auto nodes =
      static_cast<unsigned>(std::ranges::count(cluster.nodes(), job.number(), &ClusterNode::job));
  for (unsigned per_host = 1; per_host <= std::min(nodes, most_cpus);
       per_host += 1 + per_host / 16) {
    if (try_with(per_host)) return per_host;
  }
  if (try_with(std::min(nodes, most_cpus))) return most_cpus;
  try_with(1);
  return std::nullopt;
}

void fit_on_site(const Batch& batch, pb::JobRecord& job, pb::ClusterRecord& cluster,
                 Feasibility feasibility) {
  const bool fits = spread(batch, job, cluster).has_value();
  if (feasibility == Feasibility::ignored) return;
  const scheduler::Shape shape = shape_of(job);
  const auto suits_some_node = [](auto& places) { return !places.empty(); };
  if (!fits &&
      std::ranges::all_of(scheduler::Siting(batch.cluster(), shape, Demands::lasting).parts,
                          suits_some_node)) {
    fail(Fault::exceeds_limits,
         "cannot locate feasible nodes: the hosts that would do{} cannot hold that many, even "
         "several on each; ask for fewer or smaller nodes",
         cluster.volume().empty() ? "" : ", which must share its volume,");
  }
  check_feasible(batch.cluster(), shape);
}

pb::NetworkRecord network_for(const Batch& batch, const std::string& name,
                              const pb::JobOptions& options, const Caller& caller,
                              ClusterChange& change) {
  const ResourceList resources = resources_of(options);
  const NetworkRequest request =
      parse_network_request(resources.contains("net") ? resources.at("net") : "private");
  if (request.name.empty()) {
    pb::Network wish;
    wish.set_name(name);
    wish.set_is_private(true);
    wish.set_nat(request.nat);
    if (request.subnet) wish.set_subnet(to_string(*request.subnet));
    return change.network.emplace(new_network(batch, wish, caller, change.counters));
  }
  const pb::NetworkRecord& named = batch.virtual_clusters().find_network(request.name);
  if (may_join(named.network(), caller)) return named;
  fail(Fault::unauthorized,
       "the network {0} does not admit {1}; its owner {2} can run: sublet network admit {0} {1}",
       request.name, printable(caller.name), printable(named.network().owner()));
}

std::uint32_t free_block(const ClusterRegistry& registry) {
  std::set<std::uint32_t> taken;
  for (const auto& [founder, cluster] : registry.clusters())
    taken.insert(cluster.record.first_id());
  for (const auto& [name, volume] : registry.volumes()) taken.insert(volume.first_id());
  for (std::uint32_t first = sealed_ids.first; sealed_ids.contains(first);
       first += ids_of_a_cluster) {
    if (!taken.contains(first)) return first;
  }
  fail(Fault::exceeds_limits, "the site has {} volumes and sealed clusters, which is the most",
       taken.size());
}

// The one whose hosts can spread the cluster widest.
std::string best_store(const Batch& batch, pb::JobRecord job, pb::ClusterRecord cluster) {
  std::set<std::string> stores;
  for (const auto& [name, host] : batch.hosts()) {
    if (host.description.has_fabric()) stores.insert(host.description.fabric().volume_store());
  }
  std::pair<unsigned, std::string> best{UINT_MAX, *stores.begin()};
  for (const std::string& store : stores) {
    job.mutable_cluster()->set_volume_store(store);
    if (const auto per_host = spread(batch, job, cluster))
      best = std::min(best, {*per_host, store});
  }
  return best.second;
}

pb::VolumeRecord volume_for(const Batch& batch, const pb::JobRecord& job,
                            const pb::ClusterRecord& cluster, const Caller& caller) {
  const ClusterRegistry& registry = batch.virtual_clusters();
  const std::string& name = cluster.volume();
  if (const auto known = registry.volumes().find(name); known != registry.volumes().end()) {
    if (known->second.owner() != caller.name)
      fail(Fault::unauthorized, "the volume {} is another user's; choose another name", name);
    if (known->second.is_doomed())
      fail(Fault::bad_state, "the volume {0} is partly deleted; run: sublet volume delete {0}",
           name);
    if (const VirtualCluster* user = registry.user_of_volume(name))
      fail(Fault::bad_state, "the cluster {} has the volume {}", user->record.name(), name);
    return known->second;
  }
  const auto is_theirs = [&](const auto& volume) { return volume.second.owner() == caller.name; };
  check_allowance(batch.settings(), caller, std::ranges::count_if(registry.volumes(), is_theirs),
                  "volume");
  pb::VolumeRecord volume;
  volume.set_name(name);
  volume.set_owner(caller.name);
  volume.set_folder(
      fmt::format("{}-{}-{}", name, job.number(), whole_seconds(batch.now()).count()));
  volume.set_first_id(cluster.first_id());
  volume.set_store(best_store(batch, job, cluster));
  return volume;
}

pb::ClusterRecord named_cluster(const Batch& batch, const pb::JobRecord& job,
                                const Caller& caller) {
  if (job.name() == "STDIN") fail(Fault::bad_value, "give the cluster a name with -N");
  pb::ClusterRecord cluster;
  cluster.set_name(checked_name("cluster", job.name()));
  cluster.set_job(job.number());
  cluster.set_owner(caller.name);
  cluster.set_owner_uid(caller.uid);
  std::ptrdiff_t theirs = 0;
  for (const auto& [founder, other] : batch.virtual_clusters().clusters()) {
    if (label_of(other.record.name()) == label_of(cluster.name()))
      fail(Fault::bad_value, "there is a cluster {} already; choose another name",
           other.record.name());
    theirs += is_clusters_owner(other.record, caller) ? 1 : 0;
  }
  check_allowance(batch.settings(), caller, theirs, "cluster");
  return cluster;
}

void add_people(pb::ClusterRecord& cluster, const pb::ClusterOptions& options,
                bool has_cloud_init) {
  if (!options.user_data().empty() && !has_cloud_init)
    fail(Fault::bad_value, "user data is for a disk that was imported with --cloud-init");
  if (options.user_data().size() > largest_user_data)
    fail(Fault::bad_value, "the user data is over {}", format_size(largest_user_data));
  cluster.set_user_data(options.user_data());
  cluster.set_takes_keys(options.login() || has_cloud_init);
  pb::Member owner;
  owner.set_name(cluster.owner());
  *owner.mutable_ssh_keys() = options.ssh_keys();
  add_member(cluster, owner);
  for (const pb::Member& member : options.members()) add_member(cluster, member);
  for (const std::string& group : options.groups()) add_group(cluster, group);
}

void book(pb::JobRecord& job, Seconds start, Time now) {
  if (start == Seconds::zero()) return;
  if (start < whole_seconds(now) - std::chrono::minutes(1) ||
      start > whole_seconds(now) + farthest_booking)
    fail(Fault::bad_value, "the start must be in the coming year");
  job.set_booked_for(Time(start).count());
}

bool has_commands(std::string_view script) {
  return std::ranges::any_of(split(script, '\n'), [](std::string_view line) {
    return !trim(line).empty() && !trim(line).starts_with('#');
  });
}

// Or a cluster could pass its queue's limits a few nodes at a time.
void check_total(const Settings& settings, const pb::JobRecord& job,
                 const pb::ClusterRecord& cluster) {
  std::map<std::string, std::uint64_t> totals;
  for (const ClusterNode& node : cluster.nodes()) {
    const pb::Demand& demand = node.needs().demand();
    totals["nodect"] += 1;
    totals["procs"] = totals["ncpus"] += demand.cpus();
    totals["mem"] += demand.memory();
    totals["vmem"] += demand.memory() + demand.swap();
  }
  ResourceList limits = settings.queue(job.queue()).resources("resources_max");
  limits.merge(settings.server.resources("resources_max"));
  for (const auto& [name, limit] : limits) {
    if (totals[name] <= amount_of({name, limit})) continue;
    fail(Fault::exceeds_limits,
         "cannot satisfy queue max {} requirement: the queue {} allows {} for the whole cluster",
         name, job.queue(), limit);
  }
}

}  // namespace

void found_cluster(const Batch& batch, Submission& submission, const Caller& caller,
                   const std::string& secret, Feasibility feasibility) {
  pb::JobRecord& job = submission.record;
  pb::JobOptions& options = *submission.contents.details.mutable_options();
  const pb::ClusterOptions wishes = std::exchange(*options.mutable_cluster(), {});
  ClusterChange change{.cluster = named_cluster(batch, job, caller),
                       .counters = batch.virtual_clusters().counters()};
  pb::ClusterRecord& cluster = change.cluster;
  check_request(job, 0);
  book(job, Seconds(wishes.start()), batch.now());
  if (has_commands(std::exchange(submission.contents.script, "")))
    submission.warnings.push_back(
        fmt::format("a cluster runs no script; send that with -l cluster={}", cluster.name()));

  const pb::NetworkRecord network = network_for(batch, cluster.name(), options, caller, change);
  cluster.set_network(network.serial());
  job.set_has_ticket(false);
  pb::JobRecord::InCluster& place = *job.mutable_cluster();
  place.set_founder(job.number());
  place.set_holds_nodes(true);
  place.set_needs_trunk(network.network().is_vlan());

  const std::vector<Kind> kinds = kinds_in(batch, job);
  const auto container = std::ranges::find_if_not(kinds, &Kind::is_disk);
  const bool has_volume = !wishes.volume().empty();
  if ((wishes.login() || has_volume) && container == kinds.end())
    fail(Fault::bad_value,
         "a whole disk gets neither a login node nor a volume; reach it with `sublet cluster vpn`");
  place.set_is_sealed(wishes.login() || has_volume ||
                      std::ranges::any_of(kinds, &Kind::must_be_sealed));
  if (place.is_sealed()) cluster.set_first_id(free_block(batch.virtual_clusters()));

  FreeAddresses addresses(batch.virtual_clusters(), network);
  if (wishes.login()) {
    add_node(cluster, *container, job.number(), "login", addresses);
    const tls::KeyPair host_key = tls::ssh_keys(secret);
    cluster.mutable_membership()->set_host_key(host_key.secret);
    cluster.set_ssh_host_key(host_key.shared);
    cluster.set_ssh_port(take_port(batch, change.counters));
  }
  add_nodes(cluster, kinds, job.number(), addresses);
  if (has_volume) {
    cluster.set_volume(checked_name("volume", wishes.volume()));
    const pb::VolumeRecord& volume = change.volume.emplace(volume_for(batch, job, cluster, caller));
    place.set_volume_store(volume.store());
    cluster.set_first_id(volume.first_id());
    *cluster.mutable_accounts() = volume.accounts();
    cluster.mutable_membership()->set_has_volume(true);
  }
  if (place.is_sealed() || std::ranges::any_of(kinds, &Kind::is_disk))
    check_may_forge_frames(network.network(), cluster);
  const bool has_cloud_init = std::ranges::any_of(kinds, &Kind::uses_cloud_init);
  add_people(cluster, wishes, has_cloud_init);
  if (has_cloud_init && wishes.ssh_keys().empty() && wishes.user_data().empty())
    submission.warnings.emplace_back(
        "without --ssh-key or --user-data, you may have no way to log in");
  check_total(batch.settings(), job, cluster);
  fit_on_site(batch, job, cluster, feasibility);
  submission.cluster = std::move(change);
}

void grow_cluster(const Batch& batch, const VirtualCluster& cluster, Submission& submission,
                  Feasibility feasibility) {
  const ClusterRegistry& registry = batch.virtual_clusters();
  const pb::JobRecord& founder = batch.jobs().at(cluster.record.job()).record;
  pb::JobRecord& job = submission.record;
  ClusterChange change{.cluster = cluster.record, .counters = registry.counters()};
  check_request(job, cluster.record.nodes_size());
  job.set_has_ticket(false);
  *job.mutable_cluster() = founder.cluster();
  const std::vector<Kind> kinds = kinds_in(batch, job);
  if (!founder.cluster().is_sealed() && std::ranges::any_of(kinds, &Kind::must_be_sealed))
    fail(Fault::bad_value, "a user's image cannot join a cluster that sees the site's files");
  const pb::NetworkRecord& network = registry.networks().at(cluster.record.network());
  if (std::ranges::any_of(kinds, &Kind::is_disk))
    check_may_forge_frames(network.network(), cluster.record);
  FreeAddresses addresses(registry, network);
  add_nodes(change.cluster, kinds, job.number(), addresses);
  check_total(batch.settings(), founder, change.cluster);
  fit_on_site(batch, job, change.cluster, feasibility);
  submission.cluster = std::move(change);
}

pb::Submit growth_request(const Batch& batch, const VirtualCluster& cluster, unsigned nodes) {
  const Job& founder = batch.jobs().at(cluster.record.job());
  const Needs& needs = cluster.record.nodes().rbegin()->needs();
  std::string spec = fmt::format("{}:ppn={}", nodes, needs.demand().cpus());
  if (const Bytes memory = needs.demand().memory()) spec += fmt::format(":mem={}b", memory);
  for (const std::string& word : needs.required()) spec += ":" + word;
  for (const std::string& word : needs.excluded()) spec += ":^" + word;

  pb::Submit request;
  pb::JobOptions& options = *request.mutable_options();
  options.mutable_cluster();
  options.set_name(founder.record.name());
  options.set_queue(founder.record.queue());
  options.set_submit_directory("/");
  options.set_exclusive(needs.demand().exclusive());
  options.set_not_rerunnable(!founder.record.rerunnable());
  options.set_may_be_ended(founder.record.may_be_ended());
  options.set_never_preempted(founder.record.never_preempted());
  wire::Variables& resources = *options.mutable_resources();
  wire::append(resources, "cluster", cluster.record.name());
  wire::append(resources, "nodes", spec);
  if (!founder.record.image().empty()) wire::append(resources, "image", founder.record.image());
  if (const auto left = founder.walltime_left(batch.now()))
    wire::append(resources, "walltime", format_duration(std::max(*left, Seconds(1))));
  return request;
}

}  // namespace sublet::server
