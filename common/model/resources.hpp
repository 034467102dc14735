// A job's Resource_List: checking the values of `qsub -l`, and working out what they ask for.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "common/model/admission.hpp"
#include "common/model/duration.hpp"

namespace sublet {

// Canonical values by name.
using ResourceList = std::map<std::string, std::string, std::less<>>;

struct Resource {
  std::string name;
  std::string value;
};

// The name in lower case and the value as TORQUE shows it. Throws Fault::unknown_resource, or
// Fault::bad_value with a sentence that starts "Resource_List.NAME: ".
Resource canonical_resource(std::string_view name, std::string_view value,
                            std::span<const std::string> licences = {});
// The same for those who do not know the cluster's licences: any count might be of one.
Resource plausible_resource(std::string_view name, std::string_view value);

// Whether the name, in lower case, is free for a licence. In a checked list it then is one.
bool is_licence_name(std::string_view name);

// Counts by name.
using Licences = std::map<std::string, std::uint64_t>;

// Enters those of the licences that `software=NAME+N` and `gres=NAME:N` name, under their own
// names.
void spell_out_licences(ResourceList& resources, std::span<const std::string> licences);
Licences licences_in(const ResourceList& resources);

// Whether the resource's values are amounts, which a maximum can bound.
bool is_amount(std::string_view name);

// What a job needs of each of some nodes. Jobs that need the same can be placed alike.
struct NodeRequest {
  unsigned nodes = 1;
  Demand demand;
  std::vector<std::string> required;  // properties or node names
  std::vector<std::string> excluded;
  bool divisible = false;  // the demand may be spread over any number of nodes, as with `procs`
  // For the host alone.
  std::string compute_mode;     // of its GPUs; empty leaves it
  std::string memory_resource;  // which of them has set demand.memory
  unsigned ranks = 0;           // like the next, as in NodePart
  unsigned threads = 0;

  auto operator<=>(const NodeRequest&) const = default;
};

// One for each part of `nodes`. Throws Fault::bad_value for resources that contradict each other.
std::vector<NodeRequest> node_requests(const ResourceList& resources);

// The part of a divisible demand that goes with `cpus` of its CPUs.
Demand share_of(const Demand& whole, unsigned cpus);

// How much of the resource the whole job asks for, however it spells that: `nodes=1:mem=1gb` asks
// for `mem`, and `ppn` for `ncpus`. In seconds, bytes or pieces. `scratch` and `nproc` count for
// one node.
std::optional<std::uint64_t> requested_amount(const ResourceList& resources, std::string_view name);
std::uint64_t amount_of(const Resource& resource);

// Adds each default for which the job has not asked under any spelling.
void fill_defaults(ResourceList& resources, const ResourceList& defaults);

// For qalter. One way to ask for CPUs replaces the others.
void replace_resources(ResourceList& resources, const ResourceList& changes);
// The names in the list that are stored and shown, but decide nothing.
std::vector<std::string> without_effect(const ResourceList& resources);

}  // namespace sublet
