#include "common/model/resources.hpp"

#include <algorithm>
#include <array>

#include "common/model/error.hpp"
#include "common/model/image.hpp"
#include "common/model/network_request.hpp"
#include "common/model/node_spec.hpp"
#include "common/model/resource_lookup.hpp"
#include "common/model/select.hpp"
#include "common/model/text.hpp"

namespace sublet {
namespace {

using namespace resource_lookup;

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

bool has_any(const ResourceList& resources, std::span<const std::string_view> names) {
  return std::ranges::any_of(names, [&](auto name) { return resources.contains(name); });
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

std::uint64_t amount_of(const Resource& resource) {
  const Kind kind = kind_of(resource.name);
  if (kind == Kind::time) return parse_duration(resource.value).count();
  if (kind == Kind::size || kind == Kind::scratch) return parse_size(resource.value);
  return parse_count(resource.name, split(resource.value, ':')[0], 0);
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
