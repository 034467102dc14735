// Works out what a checked Resource_List asks of each node.
#include "common/model/error.hpp"
#include "common/model/resource_lookup.hpp"
#include "common/model/select.hpp"
#include "common/model/text.hpp"

namespace sublet {
namespace {

using namespace resource_lookup;

Bytes share_of(Bytes memory, std::uint64_t cpus, std::uint64_t all_cpus) {
  return cpus == all_cpus ? memory : memory / all_cpus * cpus;
}

// What one of memory_names allows a node with `cpus` of the job's `all_cpus`; 0 if it is not given.
Bytes memory_allowed(const ResourceList& resources, std::string_view name, const NodePart& part,
                     unsigned cpus, std::uint64_t all_cpus) {
  if (name == "mem" && part.memory > 0) return part.memory;
  if (name == "vmem" && part.virtual_memory > 0) return part.virtual_memory;
  const std::string* value = find(resources, name);
  if (value == nullptr) return 0;
  if (!name.starts_with('p')) return share_of(parse_size(*value), cpus, all_cpus);
  Bytes total = 0;
  if (__builtin_mul_overflow(parse_size(*value), cpus, &total)) {
    fail(Fault::bad_value, "Resource_List.{}: {} for each of {} CPUs is too much", name, *value,
         cpus);
  }
  return total;
}

// Every limit that is given holds: the least of them for memory, and the rest of vmem for swap.
void set_memory(NodeRequest& request, const ResourceList& resources, const NodePart& part,
                std::uint64_t all_cpus) {
  Demand& demand = request.demand;
  Bytes with_swap = 0;
  for (const std::string_view name : memory_names) {
    const Bytes allowed = memory_allowed(resources, name, part, demand.cpus, all_cpus);
    if (allowed == 0) continue;
    if (name.ends_with("vmem") && (with_swap == 0 || allowed < with_swap)) with_swap = allowed;
    if (demand.memory != 0 && demand.memory <= allowed) continue;
    demand.memory = allowed;
    request.memory_resource = name;
  }
  if (with_swap > 0) demand.swap = with_swap - demand.memory;
}

// NVIDIA's drivers no longer have a mode for single threads, so those get the nearest one.
std::optional<std::string> compute_mode_named(const std::string& word) {
  const std::string mode = lower_case(word);
  if (mode == "shared" || mode == "default") return "default";
  if (mode == "exclusive" || mode == "exclusive_process" || mode == "exclusive_thread")
    return "exclusive_process";
  if (mode != "prohibited" && mode != "reseterr") return std::nullopt;
  fail(Fault::bad_value,
       "Resource_List.gpus: Sublet does not support '{}'; the modes are shared and "
       "exclusive_process",
       mode);
}

// Beside a request for GPUs, these words are no properties.
void take_compute_mode(NodeRequest& request) {
  std::erase_if(request.required, [&request](const std::string& word) {
    const auto mode = compute_mode_named(word);
    if (!mode) return false;
    if (!request.compute_mode.empty() && request.compute_mode != *mode)
      fail(Fault::bad_value, "Resource_List.gpus: give only one of shared and exclusive_process");
    request.compute_mode = *mode;
    return true;
  });
}

// Saturates, so that no request can wrap round to a small one.
template <class Each>
std::uint64_t total(std::span<const NodeRequest> requests, Each each) {
  std::uint64_t sum = 0;
  for (const NodeRequest& request : requests) {
    std::uint64_t part = 0;
    if (__builtin_mul_overflow(each(request), request.nodes, &part) ||
        __builtin_add_overflow(sum, part, &sum))
      return UINT64_MAX;
  }
  return sum;
}

unsigned cpus_of(const NodeRequest& request) { return request.demand.cpus; }

void sort_unique(std::vector<std::string>& names) {
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
}

// Each part goes through all the other resources, and gets a copy of their properties.
void check_repetition(const ResourceList& resources, std::size_t parts) {
  constexpr Bytes most_repeated = 256 * kibibyte;
  Bytes length = 0;
  for (const auto& [name, value] : resources) {
    if (name != "nodes" && name != "select") length += name.size() + value.size();
  }
  if ((parts - 1) * length > most_repeated)
    fail(Fault::bad_value, "Resource_List.nodes: the other resources are too long for {} parts",
         parts);
}

// All but its memory. A part's own `gpus` and `scratch` go before the job's.
NodeRequest request_for(const NodePart& part, const ResourceList& resources) {
  NodeRequest request{part.count,
                      {.cpus = part.cpus, .gpus = part.gpus, .scratch = part.scratch},
                      part.required,
                      part.excluded};
  for (const auto& [name, value] : resources) {
    const auto items = split(value, ':');
    if (name == "ncpus" || name == "procs") request.demand.cpus = parse_count(name, value);
    if (name == "nodect" && !resources.contains("nodes") && !resources.contains("select"))
      request.nodes = parse_count(name, value);
    if (name == "scratch" && part.scratch == 0) request.demand.scratch = parse_scratch(value);
    if (name == "host" || name == "feature")
      request.required.insert(request.required.end(), items.begin(), items.end());
    if (name == "gpus") {
      if (part.gpus == 0) request.demand.gpus = parse_count(name, items[0], 0);
      request.required.insert(request.required.end(), items.begin() + 1, items.end());
    }
  }
  // Or the number of its GPUs would depend on how it happens to be spread.
  request.divisible = resources.contains("procs") && request.demand.gpus == 0;
  request.ranks = part.ranks;
  request.threads = part.threads;
  if (request.demand.gpus > 0) take_compute_mode(request);
  sort_unique(request.required);
  sort_unique(request.excluded);
  return request;
}

}  // namespace

NodeSpec resource_lookup::spec_of(const ResourceList& resources) {
  const std::string* place = find(resources, "place");
  const Arrangement arrangement = place == nullptr ? Arrangement() : parse_place(*place);
  if (const std::string* select = find(resources, "select"))
    return parse_select(*select, arrangement);
  const std::string* nodes = find(resources, "nodes");
  NodeSpec spec = parse_node_spec(nodes == nullptr ? "1" : *nodes);
  if (arrangement.chunks == Arrangement::Chunks::pack && spec.node_count() > 1)
    fail(Fault::bad_value, "Resource_List.place: pack goes with select; write nodes=1:ppn=N");
  spec.exclusive |= arrangement.exclusive;
  return spec;
}

Demand share_of(const Demand& whole, unsigned cpus) {
  Demand share = whole;
  share.cpus = cpus;
  share.memory = share_of(whole.memory, cpus, whole.cpus);
  share.swap = share_of(whole.swap, cpus, whole.cpus);
  return share;
}

std::vector<NodeRequest> node_requests(const ResourceList& resources) {
  if (std::ranges::count_if(cpu_names, [&](auto name) { return resources.contains(name); }) > 1) {
    fail(Fault::bad_value, "Resource_List.nodes: give only one of nodes, ncpus, procs and select");
  }
  if (resources.contains("nodect") && resources.contains("procs"))
    fail(Fault::bad_value,
         "Resource_List.nodect: procs takes any number of nodes; use nodes=N:ppn=M");
  const NodeSpec spec = spec_of(resources);
  // Each part gets a copy of `feature` and its like, so a short request could take gigabytes.
  constexpr Bytes most_for_names = 512 * kibibyte;
  Bytes for_names = 0;
  check_repetition(resources, spec.parts.size());
  std::vector<NodeRequest> requests;
  for (const NodePart& part : spec.parts) {
    requests.push_back(request_for(part, resources));
    for (const auto* names : {&requests.back().required, &requests.back().excluded}) {
      for (const std::string& name : *names) for_names += sizeof(std::string) + name.size();
    }
    if (for_names > most_for_names)
      fail(Fault::bad_value, "Resource_List: it names too many nodes and properties");
    requests.back().demand.exclusive = spec.exclusive;
    requests.back().divisible |= spec.divisible && requests.back().demand.gpus == 0;
  }
  const std::uint64_t all_cpus = total(requests, cpus_of);
  for (std::size_t index = 0; index < requests.size(); ++index)
    set_memory(requests[index], resources, spec.parts[index], all_cpus);
  return requests;
}

std::optional<std::uint64_t> requested_amount(const ResourceList& resources,
                                              std::string_view name) {
  if (name == "ncpus" || name == "procs") return total(node_requests(resources), cpus_of);
  if (name == "nodect") return total(node_requests(resources), [](auto&) { return 1U; });
  if (name == "gpus")
    return total(node_requests(resources), [](auto& part) { return part.demand.gpus; });
  if (name == "mem" || name == "vmem") {
    const Bytes memory = total(node_requests(resources), [name](auto& part) {
      return part.demand.memory + (name == "vmem" ? part.demand.swap : 0);
    });
    return memory == 0 ? std::nullopt : std::optional(memory);
  }
  if (name == "scratch") {
    Bytes most = 0;
    for (const NodeRequest& part : node_requests(resources))
      most = std::max(most, part.demand.scratch);
    return most;
  }
  const std::string* value = find(resources, name);
  if (value == nullptr) return std::nullopt;
  return amount_of({std::string(name), *value});
}

}  // namespace sublet
