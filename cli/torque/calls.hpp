// The requests that several commands make.
#pragma once

#include <functional>
#include <span>

#include "common/wire/client.hpp"

namespace sublet::torque {

// Rides out a restart of the server for that long. Only for a request that can be repeated.
pb::Reply call_patiently(wire::Client& client, const pb::Request& request,
                         std::chrono::seconds patience);

// The value of -b. Throws Fault::usage.
std::chrono::seconds parse_patience(std::string_view text);

// A job's id, a queue, or with an empty text all jobs. Throws for what is neither.
void aim_at(pb::ListJobs& query, const std::string& operand);
void for_each_page(wire::Client& client, const pb::ListJobs& query,
                   const std::function<void(const pb::JobPage&)>& take);

// With an empty name, all of that kind.
pb::Objects list_objects(wire::Client& client, pb::Manage::Kind kind, const std::string& name);

struct Assignment {
  std::string attribute;
  std::string value;
  pb::Manage::Change::Operator op = pb::Manage::Change::ASSIGN;
};
void set_attributes(wire::Client& client, pb::Manage::Kind kind, const std::string& name,
                    std::span<const Assignment> assignments);

}  // namespace sublet::torque
