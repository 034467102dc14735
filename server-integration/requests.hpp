#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// Carries out a request that needs nothing from a host. Throws the reason for a refusal.
pb::Reply answer(const pb::Request& request, const Caller& caller, Batch& batch, Store& store);

// Whether it can be carried out while nothing can be stored.
bool changes_nothing(const pb::Request& request);

}  // namespace sublet::server
