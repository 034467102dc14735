// Jobs and nodes for programs to read: TORQUE's XML, and PBS Pro's JSON. Both are well formed
// whatever bytes a user has put into a value.
#pragma once

#include "cli/torque/attribute.hpp"

namespace sublet::torque {

// <KIND><KEY>name</KEY>...</KIND>, in which "a.b" is an element b within a.
std::string as_xml(std::string_view kind, std::string_view key, std::string_view name,
                   const Attributes& attributes);

// One member of the object "Jobs": its id, a colon, and its attributes.
std::string as_json_member(const pb::JobSummary& job);

}  // namespace sublet::torque
