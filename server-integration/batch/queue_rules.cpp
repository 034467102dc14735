#include "server-integration/batch/queue_rules.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::server {
namespace {

// The server's defaults and maxima are for ordinary jobs, in the queue where they run.
bool follows_server(const Attributes& queue) {
  return !queue.flag("admin_queue") && !is_routing(queue);
}

ResourceList maxima_of(const Attributes& queue, const Settings& settings) {
  ResourceList limits = queue.resources("resources_max");
  if (follows_server(queue)) limits.merge(settings.server.resources("resources_max"));
  return limits;
}

}  // namespace

void check_type(const pb::JobOptions& options, const Attributes& queue) {
  const bool is_interactive = options.interaction() != pb::BATCH;
  const std::array<std::string_view, 4> types{
      is_interactive ? "interactive" : "batch",
      is_interactive || options.not_rerunnable() ? "nonrerunable" : "rerunable",
      options.array().empty() ? "" : "job_array", "fault_intolerant"};
  for (const std::string& type : queue.list("disallowed_types")) {
    if (std::ranges::count(types, type) > 0)
      fail(Fault::exceeds_limits, "cannot satisfy the queue {}, which has disallowed_types = {}",
           options.queue(), type);
  }
}

std::string queue_named_in(const pb::JobOptions& options, const Settings& settings) {
  const auto destination = split(options.queue(), '@');
  if (destination.size() > 1 && !destination[1].empty() &&
      !same_host(destination[1], settings.name))
    fail(Fault::unknown_queue, "this server is {}, not {}", settings.name,
         printable(destination[1]));
  const std::string_view name =
      destination[0].empty() ? settings.server.text("default_queue") : destination[0];
  if (name.empty()) fail(Fault::no_default_queue, "name a queue with -q");
  return std::string(name);
}

const Attributes& enter_queue(pb::JobOptions& options, const Caller& caller,
                              const Settings& settings, Arrival arrival) {
  const std::string name = queue_named_in(options, settings);
  const Attributes& queue = settings.queue(name);
  options.set_queue(name);
  if (arrival == Arrival::by_operator) return queue;
  if (arrival == Arrival::direct && !queue.flag("enabled"))
    fail(Fault::queue_disabled, "the queue {} takes no jobs at present", name);
  if (arrival == Arrival::direct && queue.flag("from_route_only"))
    fail(Fault::unauthorized, "the queue {} takes jobs only from a routing queue", name);
  check_queue_admits(settings, name, caller);
  check_type(options, queue);
  return queue;
}

void pass_through(pb::JobOptions& options, const Caller& caller, const Settings& settings,
                  Arrival arrival) {
  enter_queue(options, caller, settings, arrival);
  ResourceList resources = wished_resources(options, settings);
  add_defaults(resources, options.queue(), settings);
  check_limits(resources, options.queue(), settings);
  set_resources(options, resources);
}

ResourceList wished_resources(const pb::JobOptions& options, const Settings& settings) {
  const std::vector<std::string> licences = settings.licences();
  ResourceList resources;
  for (const pb::Variable& wish : options.resources()) {
    auto [name, value] = canonical_resource(wish.name(), wish.value(), licences);
    resources[name] = std::move(value);
  }
  spell_out_licences(resources, licences);
  if (resources.contains("net") &&
      (!resources.contains("cluster") || resources.at("cluster") != "create"))
    fail(Fault::bad_value,
         "Resource_List.net: only a cluster has a network; add -l cluster=create");
  return resources;
}

void set_resources(pb::JobOptions& options, const ResourceList& resources) {
  options.clear_resources();
  for (const auto& [name, value] : resources)
    wire::append(*options.mutable_resources(), name, value);
}

void add_defaults(ResourceList& resources, const std::string& queue, const Settings& settings) {
  const Attributes& attributes = settings.queue(queue);
  fill_defaults(resources, attributes.resources("resources_default"));
  if (follows_server(attributes))
    fill_defaults(resources, settings.server.resources("resources_default"));
  spell_out_licences(resources, settings.licences());
  if (!resources.contains("cluster") || resources.at("cluster") != "create") resources.erase("net");
  if (is_routing(attributes)) return;
  // Or a job could escape a limit on time by not mentioning it.
  for (const auto& [name, limit] : maxima_of(attributes, settings)) {
    if (name == "walltime" || name == "cput") resources.try_emplace(name, limit);
  }
}

void check_limits(const ResourceList& resources, const std::string& queue,
                  const Settings& settings) {
  for (const auto& [name, limit] : maxima_of(settings.queue(queue), settings)) {
    if (requested_amount(resources, name).value_or(0) <= amount_of({name, limit})) continue;
    fail(Fault::exceeds_limits, "cannot satisfy queue max {} requirement: the queue {} allows {}",
         name, queue, limit);
  }
  for (const auto& [name, limit] : settings.queue(queue).resources("resources_min")) {
    // No time or memory is no limit, which is above any minimum. No licence is none.
    if (requested_amount(resources, name).value_or(is_licence_name(name) ? 0 : UINT64_MAX) >=
        amount_of({name, limit}))
      continue;
    fail(Fault::exceeds_limits,
         "cannot satisfy queue min {} requirement: the queue {} starts at {}", name, queue, limit);
  }
}

}  // namespace sublet::server
