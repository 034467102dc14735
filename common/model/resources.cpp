#include "common/model/resources.hpp"

#include <algorithm>
#include <array>

#include "common/model/error.hpp"
#include "common/model/image.hpp"
#include "common/model/network_request.hpp"
#include "common/model/node_spec.hpp"
#include "common/model/select.hpp"
#include "common/model/text.hpp"

namespace sublet {
namespace {

enum class Kind {
  time,
  size,
  count,
  gpus,
  scratch,
  nodes,
  select,
  place,
  names,
  image,
  cluster,
  network,
  niceness,
  licence,
  inert,
  unsupported
};

struct Definition {
  std::string_view name;
  Kind kind;
};

constexpr auto definitions = std::to_array<Definition>({
    {"walltime", Kind::time},
    {"cput", Kind::time},
    {"pcput", Kind::time},
    {"mem", Kind::size},
    {"pmem", Kind::size},
    {"vmem", Kind::size},
    {"pvmem", Kind::size},
    {"file", Kind::size},
    {"ncpus", Kind::count},
    {"procs", Kind::count},
    {"nproc", Kind::count},
    {"gpus", Kind::gpus},
    {"scratch", Kind::scratch},
    {"nodect", Kind::count},
    {"nodes", Kind::nodes},
    {"select", Kind::select},
    {"place", Kind::place},
    {"host", Kind::names},
    {"feature", Kind::names},
    {"image", Kind::image},
    {"cluster", Kind::cluster},
    {"net", Kind::network},
    {"nice", Kind::niceness},
    // TORQUE keeps these as text for an outside scheduler, so scripts are full of them.
    {"advres", Kind::inert},
    {"arch", Kind::inert},
    {"flags", Kind::inert},
    {"gres", Kind::inert},
    {"naccesspolicy", Kind::inert},
    {"other", Kind::inert},
    {"partition", Kind::inert},
    {"qos", Kind::inert},
    {"signal", Kind::inert},
    {"software", Kind::inert},

    {"prologue", Kind::unsupported},
    {"epilogue", Kind::unsupported},

});

constexpr auto memory_names = std::to_array<std::string_view>({"mem", "pmem", "vmem", "pvmem"});
constexpr auto cpu_names = std::to_array<std::string_view>({"nodes", "ncpus", "procs", "select"});

Kind kind_of(std::string_view name) {
  const auto* const found = std::ranges::find(definitions, name, &Definition::name);
  return found == definitions.end() ? Kind::licence : found->kind;
}

[[noreturn]] void fail_unknown(std::string_view name, std::span<const std::string> licences) {
  std::vector<std::string_view> names(licences.begin(), licences.end());
  for (const Definition& definition : definitions) names.push_back(definition.name);
  fail(Fault::unknown_resource, "Resource_List.{}{}", printable(name),
       name == "ppn" ? "; write it as nodes=1:ppn=N" : suggestion(name, names));
}

bool may_name_licences(std::string_view name) { return name == "software" || name == "gres"; }

// Sites write "a+2", "a:2", "a:2+b" and "a%b" alike: a number counts for the name before it.
Licences licences_named(std::string_view value) {
  std::string text = lower_case(value);
  std::ranges::replace_if(
      text, [](char c) { return c == '+' || c == ':' || c == '%' || c == ','; }, ' ');
  Licences named;
  std::string last;
  for (const std::string_view word : words(text)) {
    if (const auto count = parse_unsigned(word)) {
      named[last] = *count;
    } else {
      named[last = word] = 1;
    }
  }
  return named;
}

void check_names(std::span<const std::string_view> names, std::string_view value) {
  if (!std::ranges::all_of(names, is_plain_name))
    fail(Fault::bad_value, "'{}' is not a node name or property", printable(value));
}

// COUNT, then modes and properties as in a node specification.
std::string canonical_gpus(std::string_view value) {
  const auto items = split(value, ':');
  const unsigned count = parse_count("it", items[0], 0);
  check_names(std::span(items).subspan(1), value);
  return fmt::format("{}{}", count, value.substr(items[0].size()));
}

std::string canonical_value(Kind kind, std::string_view value) {
  switch (kind) {
    case Kind::time: {
      const Seconds time = parse_duration(value);
      if (time == Seconds::zero())
        fail(Fault::bad_value, "it must be at least one second; leave it out for no limit");
      return format_duration(time);
    }
    case Kind::size:
      return canonical_size(value);
    case Kind::count:
      return std::to_string(parse_count("it", value));
    case Kind::licence:
      return std::to_string(parse_count("it", value, 0));
    case Kind::gpus:
      return canonical_gpus(value);
    case Kind::scratch:
      parse_scratch(value);
      return canonical_size(split(value, ':')[0]);
    case Kind::nodes:
      parse_node_spec(value);
      break;
    case Kind::select:
      parse_select(value);
      break;
    case Kind::place:
      parse_place(value);
      return lower_case(value);
    case Kind::names:
      check_names(split(value, ':'), value);
      break;
    case Kind::image:
      return parse_image_name(value).text();
    case Kind::cluster:
      if (!is_plain_name(value))
        fail(Fault::bad_value, "write cluster=create, or a cluster's name");
      return lower_case(value);
    case Kind::network:
      return to_string(parse_network_request(value));
    case Kind::niceness:
      if (parse_unsigned(value).value_or(20) > 19)
        fail(Fault::bad_value, "it must be from 0 to 19");
      break;
    case Kind::inert:
      break;
    case Kind::unsupported:
      fail(Fault::bad_value, "Sublet runs only the site's; call yours from the script");
  }
  return std::string(value);
}

const std::string* find(const ResourceList& resources, std::string_view name) {
  const auto found = resources.find(name);
  return found == resources.end() ? nullptr : &found->second;
}

bool has_any(const ResourceList& resources, std::span<const std::string_view> names) {
  return std::ranges::any_of(names, [&](auto name) { return resources.contains(name); });
}

NodeSpec spec_of(const ResourceList& resources) {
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

// Whether each part of `nodes` or `select` has a value of its own.
template <class Value>
bool is_in_every_part(const ResourceList& resources, Value value) {
  return std::ranges::count(spec_of(resources).parts, 0U, value) == 0;
}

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

Resource canonical_resource(std::string_view name, std::string_view value,
                            std::span<const std::string> licences) {
  std::string lowered = lower_case(trim(name));
  if (lowered == "gpu") lowered = "gpus";
  const Kind kind = kind_of(lowered);
  if (kind == Kind::licence && std::ranges::count(licences, lowered) == 0)
    fail_unknown(lowered, licences);
  try {
    return {lowered, canonical_value(kind, trim(value))};
  } catch (const Error& error) {
    fail(Fault::bad_value, "Resource_List.{}: {}", lowered, error.what());
  }
}

Resource plausible_resource(std::string_view name, std::string_view value) {
  const std::array licence{lower_case(trim(name))};
  return is_licence_name(licence[0]) && parse_signed(trim(value))
             ? canonical_resource(name, value, licence)
             : canonical_resource(name, value);
}

bool is_licence_name(std::string_view name) {
  return kind_of(name) == Kind::licence && is_plain_name(name) && name != "ppn" && name != "gpu";
}

void spell_out_licences(ResourceList& resources, std::span<const std::string> licences) {
  for (const auto& [name, value] : resources) {
    if (!may_name_licences(name)) continue;
    for (const auto& [licence, count] : licences_named(value)) {
      if (std::ranges::count(licences, licence) == 0) continue;
      resources.try_emplace(licence,
                            canonical_resource(licence, std::to_string(count), licences).value);
    }
  }
}

Licences licences_in(const ResourceList& resources) {
  Licences licences;
  for (const auto& [name, value] : resources) {
    if (kind_of(name) == Kind::licence && value != "0") licences[name] = parse_count(name, value);
  }
  return licences;
}

bool is_amount(std::string_view name) {
  const Kind kind = kind_of(name);
  return kind == Kind::time || kind == Kind::size || kind == Kind::count || kind == Kind::gpus ||
         kind == Kind::scratch || kind == Kind::licence;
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

std::uint64_t amount_of(const Resource& resource) {
  const Kind kind = kind_of(resource.name);
  if (kind == Kind::time) return parse_duration(resource.value).count();
  if (kind == Kind::size || kind == Kind::scratch) return parse_size(resource.value);
  return parse_count(resource.name, split(resource.value, ':')[0], 0);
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

void fill_defaults(ResourceList& resources, const ResourceList& defaults) {
  const bool has_cpus = has_any(resources, cpu_names);
  const bool has_memory =
      has_any(resources, memory_names) || is_in_every_part(resources, [](const NodePart& part) {
        return std::max(part.memory, part.virtual_memory);
      });
  for (const auto& [name, value] : defaults) {
    if (has_cpus && std::ranges::count(cpu_names, name) > 0) continue;
    if (name == "nodect" && resources.contains("procs")) continue;
    if (has_memory && std::ranges::count(memory_names, name) > 0) continue;
    if (name == "gpus" && is_in_every_part(resources, &NodePart::gpus)) continue;
    if (name == "scratch" && is_in_every_part(resources, &NodePart::scratch)) continue;
    resources.try_emplace(name, value);
  }
}

void replace_resources(ResourceList& resources, const ResourceList& changes) {
  if (has_any(changes, cpu_names)) {
    std::erase_if(resources, [](const auto& entry) {
      return entry.first == "nodect" || std::ranges::count(cpu_names, entry.first) > 0;
    });
  }
  for (const auto& [name, value] : changes) resources[name] = value;
}

std::vector<std::string> without_effect(const ResourceList& resources) {
  std::vector<std::string> names;
  for (const auto& [name, value] : resources) {
    const auto is_counted = [&resources](const auto& named) {
      return is_licence_name(named.first) && resources.contains(named.first);
    };
    if (may_name_licences(name) && std::ranges::all_of(licences_named(value), is_counted)) continue;
    if (kind_of(name) == Kind::inert ||
        (name == "mem" && is_in_every_part(resources, &NodePart::memory)) ||
        (name == "vmem" && is_in_every_part(resources, &NodePart::virtual_memory)) ||
        (name == "scratch" && is_in_every_part(resources, &NodePart::scratch)))
      names.push_back(name);
  }
  return names;
}

}  // namespace sublet
