// The value of the resource `nodes`, in TORQUE's grammar with MetaCentrum's additions:
//   part ("+" part)* ("#" global)*
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "common/model/size.hpp"

namespace sublet {

struct NodePart {
  unsigned count = 1;
  unsigned cpus = 1;  // this and the next two are per node
  unsigned gpus = 0;
  Bytes memory = 0;
  std::vector<std::string> required;  // properties or node names
  std::vector<std::string> excluded;
  Bytes virtual_memory = 0;  // memory and swap together; like the next, per node
  Bytes scratch = 0;
  // Only `select` has these.
  unsigned ranks = 0;  // its lines in the node file; 0 for one per CPU
  unsigned threads = 0;

  bool operator==(const NodePart&) const = default;
};

struct NodeSpec {
  std::vector<NodePart> parts;
  bool exclusive = false;
  bool divisible = false;  // its one part may be spread over any number of nodes

  unsigned node_count() const;
};

// Throws Fault::bad_value.
NodeSpec parse_node_spec(std::string_view text);

// SIZE or SIZE:local. Throws Fault::bad_value.
Bytes parse_scratch(std::string_view text);

// A count of nodes, CPUs or GPUs named `what`, at least `least`. Throws Fault::bad_value.
unsigned parse_count(std::string_view what, std::string_view text, unsigned least = 1);

}  // namespace sublet
