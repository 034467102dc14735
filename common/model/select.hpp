// PBS Pro's resources `select` and `place`, in terms of TORQUE's `nodes`.
#pragma once

#include <string_view>

#include "common/model/node_spec.hpp"

namespace sublet {

struct Arrangement {
  enum class Chunks { free, pack, scatter } chunks = Chunks::free;
  bool exclusive = false;
};

// Both throw Fault::bad_value.
Arrangement parse_place(std::string_view text);
NodeSpec parse_select(std::string_view text, Arrangement arrangement = {});

}  // namespace sublet
