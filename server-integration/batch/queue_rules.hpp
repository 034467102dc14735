// What a queue demands of the jobs that enter it, and what it gives them.
#pragma once

#include "server-integration/batch/access.hpp"

namespace sublet::server {

enum class Arrival {
  direct,
  routed,       // so it may be from_route_only; and it can wait for one that is disabled
  by_operator,  // who need not be on its lists
};

inline bool is_routing(const Attributes& queue) { return queue.text("queue_type") == "Route"; }

// The one that the options name, or the default. Throws if there is none.
std::string queue_named_in(const pb::JobOptions& options, const Settings& settings);
// Sets that in the options. Throws unless the caller may send such a job there.
const Attributes& enter_queue(pb::JobOptions& options, const Caller& caller,
                              const Settings& settings, Arrival arrival);
// The same for a routing queue, whose defaults it adds and whose limits it checks.
void pass_through(pb::JobOptions& options, const Caller& caller, const Settings& settings,
                  Arrival arrival);

// Throws for one of its disallowed_types.
void check_type(const pb::JobOptions& options, const Attributes& queue);

// Checked, and in their canonical form.
ResourceList wished_resources(const pb::JobOptions& options, const Settings& settings);
void set_resources(pb::JobOptions& options, const ResourceList& resources);
// These two take the server's too, for an ordinary execution queue.
void add_defaults(ResourceList& resources, const std::string& queue, const Settings& settings);
void check_limits(const ResourceList& resources, const std::string& queue,
                  const Settings& settings);

}  // namespace sublet::server
