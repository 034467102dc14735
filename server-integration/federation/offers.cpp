#include "server-integration/federation/offers.hpp"

#include "common/model/text.hpp"
#include "common/os/tcp.hpp"
#include "common/wire/convert.hpp"
#include "scheduler-hooks/mix.hpp"

namespace sublet::server {
namespace {

using Node = pb::Offer::Node;
using scheduler::ClusterView;
using scheduler::HostView;
using scheduler::Place;

bool serves(const ClusterView& cluster, Place place, const std::string& queue) {
  const scheduler::Node& node = place.node();
  if (place.load().priority == Priority::high || !node.tenant.empty() ||
      !is_in_service(*place.host, place.slot) || place.host->power.is_off ||
      place.host->power.ready_at != Time())
    return false;
  return node.queue.empty() ? !cluster.bound_queues.contains(queue) : node.queue == queue;
}

Demand room_at(Place place) {
  const HostLoad& load = place.host->load;
  if (obstacle(load, place.slot, {})) return {.cpus = 0};
  Demand room = headroom(load, place.slot);
  room.scratch = load.scratch - std::min(load.scratch, place.load().scratch);
  room.exclusive = !obstacle(load, place.slot, {.exclusive = true});
  return room;
}

Node describe(const Batch& batch, Place place, const Demand& room) {
  const HostView& host = *place.host;
  const scheduler::Node& slot = place.node();
  Node node;
  node.set_name(slot.name);
  if (slot.takes_parallel) node.set_ip(batch.find_node(slot.name).description().ip());
  for (const std::string& name : {slot.name, host.name}) node.add_words(lower_case(name));
  for (const std::string& word : slot.properties) node.add_words(lower_case(word));
  for (const scheduler::ImageView& image : batch.cluster().images) {
    if (image.owner.empty() &&
        (slot.bootable ? host.boot.image == image.name : slot.pool != Pool::none))
      node.mutable_image_words()->Add(image.properties.begin(), image.properties.end());
  }
  *node.mutable_size() =
      wire::to_message(Demand{host.load.cpus, host.load.memory, true, host.cards, host.scratch});
  *node.mutable_room() = wire::to_message(room);
  node.set_is_guest(place.load().priority == Priority::low);
  node.set_requeues(slot.requeues);
  return node;
}

std::string why_closed(const Batch& batch, const std::string& queue) {
  const auto view = batch.cluster().queues.find(queue);
  if (view == batch.cluster().queues.end()) return fmt::format("it has no queue {}", queue);
  if (!view->second.started || !batch.settings().queue(queue).flag("enabled") ||
      !batch.settings().server.flag("scheduling"))
    return fmt::format("its queue {} is stopped", queue);
  return "";
}

bool suits(const Node& node, const scheduler::Shape& shape, const NodeRequest& request) {
  const auto has = [](const auto& words, const std::string& word) {
    return std::ranges::count(words, lower_case(word)) > 0;
  };
  const auto is_own = [&](const std::string& word) { return has(node.words(), word); };
  const auto is_met = [&](auto& word) { return is_own(word) || has(node.image_words(), word); };
  return std::ranges::all_of(request.required, is_met) &&
         std::ranges::none_of(request.excluded, is_own) &&
         (shape.image.empty() || has(node.image_words(), shape.image)) &&
         !(shape.never_preempted && node.is_guest()) && !(shape.avoids_requeue && node.requeues());
}

bool holds(const pb::Demand& room, const Demand& demand) {
  return demand.cpus > 0 && demand.cpus <= room.cpus() && demand.memory <= room.memory() &&
         demand.gpus <= room.gpus() && demand.scratch <= room.scratch() &&
         (!demand.exclusive || room.exclusive());
}

}  // namespace

pb::Offer make_offer(const Batch& batch, const std::string& queue) {
  const ClusterView& cluster = batch.cluster();
  pb::Offer offer;
  offer.set_hosts(cluster.totals.hosts);
  offer.set_cpus(cluster.totals.cpus);
  offer.set_queued_jobs(batch.scheduler().lanes().jobs());
  offer.set_running_jobs(cluster.running.of("", scheduler::Scope::all).jobs);
  offer.set_closed(why_closed(batch, queue));
  if (!offer.closed().empty()) return offer;

  std::vector<std::pair<Place, Demand>> best;  // of each host
  for (const auto& [name, host] : cluster.hosts) {
    for (std::size_t slot = 0; slot < host.nodes.size(); ++slot) {
      const Place place{&host, slot};
      if (!serves(cluster, place, queue)) continue;
      const Demand room = room_at(place);
      if (best.empty() || best.back().first.host != &host) best.emplace_back(place, room);
      if (room.cpus > best.back().second.cpus) best.back() = {place, room};
    }
  }
  std::ranges::sort(best, [](auto& one, auto& other) {
    return std::tie(other.second.cpus, one.first.host->name) <
           std::tie(one.second.cpus, other.first.host->name);
  });
  best.resize(std::min<std::size_t>(best.size(), most_nodes_offered));
  for (const auto& [place, room] : best) *offer.add_nodes() = describe(batch, place, room);
  return offer;
}

void sanitise(pb::Offer& offer) {
  for (Node& node : std::exchange(*offer.mutable_nodes(), {})) {
    if (!is_plain_name(node.name()) || offer.nodes_size() == most_nodes_offered) continue;
    if (!os::is_numeric_address(node.ip()) || node.ip().find('%') != std::string::npos)
      node.clear_ip();
    *offer.add_nodes() = std::move(node);
  }
  offer.set_closed(printable(offer.closed().substr(0, 200)));
}

bool may_travel(const scheduler::Shape& shape) {
  return shape.reach != scheduler::Reach::home && shape.licences.empty() && !shape.cluster &&
         shape.tenant.empty() && !shape.is_admin() && shape.booked_for == Time();
}

void add_vacancies(std::vector<Vacancy>& vacancies, const std::string& site, pb::Offer& offer) {
  for (Node& node : *offer.mutable_nodes()) vacancies.push_back({site, &node});
}

std::vector<Vacancy> choose_nodes(const scheduler::Shape& shape, std::vector<Vacancy> vacancies,
                                  Search search) {
  const bool is_parallel = shape.parts.size() > 1 || shape.parts[0].nodes > 1;
  std::vector<Vacancy> chosen;
  for (const NodeRequest& request : shape.parts) {
    if (request.divisible && search.spans_sites) return {};
    unsigned wanted = request.divisible ? request.demand.cpus : request.nodes;
    for (auto next = vacancies.begin(); wanted > 0 && next != vacancies.end(); ++next) {
      if (next->node == nullptr) continue;
      const pb::Demand& room = search.counts_jobs ? next->node->room() : next->node->size();
      const Demand demand = request.divisible
                                ? share_of(request.demand, std::min(wanted, room.cpus()))
                                : request.demand;
      const bool has_others = is_parallel || demand.cpus < request.demand.cpus;
      if (!holds(room, demand) || (has_others && next->node->ip().empty()) ||
          !suits(*next->node, shape, request))
        continue;
      wanted -= request.divisible ? demand.cpus : 1;
      chosen.push_back({next->site, std::exchange(next->node, nullptr), demand});
    }
    if (wanted > 0) return {};
  }
  return chosen;
}

void take_room(std::span<const Vacancy> chosen) {
  for (const auto& [site, node, demand] : chosen) {
    pb::Demand& room = *node->mutable_room();
    room.set_cpus(demand.exclusive ? 0 : room.cpus() - demand.cpus);
    room.set_memory(room.memory() - demand.memory);
    room.set_gpus(room.gpus() - demand.gpus);
    room.set_scratch(room.scratch() - demand.scratch);
    room.set_exclusive(false);
  }
}

std::vector<Posting> postings_for(std::span<const Vacancy> chosen) {
  std::vector<Posting> postings;
  Posting whole{.site = chosen[0].site, .demand = {.cpus = 0}};
  for (const auto& [site, node, demand] : chosen) {
    postings.push_back({site, node->name(), node->ip(), demand});
    whole.demand.cpus += demand.cpus;
    whole.demand.memory += demand.memory;
    whole.demand.gpus += demand.gpus;
  }
  const bool is_at_one_site =
      std::ranges::count(chosen, whole.site, &Vacancy::site) == std::ssize(chosen);
  return is_at_one_site ? std::vector{whole} : postings;
}

}  // namespace sublet::server
