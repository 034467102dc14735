// What resources.cpp and node_requests.cpp share.
#pragma once

#include <algorithm>
#include <array>

#include "common/model/node_spec.hpp"
#include "common/model/resources.hpp"

namespace sublet::resource_lookup {

constexpr auto memory_names = std::to_array<std::string_view>({"mem", "pmem", "vmem", "pvmem"});
constexpr auto cpu_names = std::to_array<std::string_view>({"nodes", "ncpus", "procs", "select"});

inline const std::string* find(const ResourceList& resources, std::string_view name) {
  const auto found = resources.find(name);
  return found == resources.end() ? nullptr : &found->second;
}

// However the list spells its nodes.
NodeSpec spec_of(const ResourceList& resources);

// Whether each part of `nodes` or `select` has a value of its own.
template <class Value>
bool is_in_every_part(const ResourceList& resources, Value value) {
  return std::ranges::count(spec_of(resources).parts, 0U, value) == 0;
}

}  // namespace sublet::resource_lookup
