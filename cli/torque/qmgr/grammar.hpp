// VERB KIND [name[,name...]] [attribute [(=|+=|-=) value] [, ...]]
#pragma once

#include <map>

#include "common/wire/client.pb.h"

namespace sublet::torque {

enum class Verb { create, remove, set, unset, list, print, help, quit, active };

struct Instruction {
  Verb verb = Verb::help;
  pb::Manage::Kind kind = pb::Manage::SERVER;
  std::vector<std::string> names;  // one empty name stands for the server, or for all of a kind
  std::vector<pb::Manage::Change> changes;  // only names for unset, list and print
};

// The names that `active` has given, which stand in where a statement has none.
using Active = std::map<pb::Manage::Kind, std::vector<std::string>>;

// Throws Fault::usage.
Instruction parse_instruction(std::string_view statement, std::string_view this_host,
                              const Active& active = {});

pb::Request request_for(pb::Manage::Verb verb, pb::Manage::Kind kind, const std::string& name,
                        const std::vector<pb::Manage::Change>& changes = {});

// The value as a statement must write it.
std::string quoted_value(std::string_view value);

}  // namespace sublet::torque
