// qsub's options, taken apart into the pieces that override each other.
#pragma once

#include "cli/torque/options.hpp"

namespace sublet::torque {

struct Setting {
  char letter = 0;
  std::string name;  // of the resource in -l, or the attribute in -W
  std::string value;
  std::string place;
};

// Throws for a malformed list, and for what Sublet does not support. Values are not checked yet: a
// template's "walltime=HH:MM:SS" does no harm when the command line replaces it.
std::vector<Setting> settings_of(std::span<const Option> options);

// Of the settings for one thing, keeps the last. Variables, dependencies and staged files add up.
std::vector<Setting> in_force(std::vector<Setting> weakest_first);

}  // namespace sublet::torque
