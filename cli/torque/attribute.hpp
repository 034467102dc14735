#pragma once

#include <string>

#include "common/wire/client.pb.h"

namespace sublet::torque {

using Attributes = google::protobuf::RepeatedPtrField<pb::Attribute>;

// Safe for a terminal, and a time in the local zone.
std::string shown_value(const pb::Attribute& attribute);
// For programs: as it is, and a time in seconds since the epoch.
std::string raw_value(const pb::Attribute& attribute);
// Raw; empty if there is none of that name.
std::string value_in(const Attributes& attributes, std::string_view name);

}  // namespace sublet::torque
