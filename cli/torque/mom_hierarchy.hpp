// TORQUE's `mom_hierarchy` file, as a tree of relays.
#pragma once

#include "cli/torque/text_file.hpp"
#include "common/wire/client.pb.h"

namespace sublet::torque {

// A host's relays are the first few of the level above it. One that stands on several levels keeps
// the highest. Throws Fault::bad_value, with the line.
pb::RelayCommand parse_mom_hierarchy(std::string_view text, std::string_view file, Notes& notes);

}  // namespace sublet::torque
