// The hosts, as the web page needs them.
#pragma once

#include "common/wire/web.pb.h"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// One page, which takes about a millisecond.
pb::Survey survey(const Batch& batch, const pb::Survey::Query& query);
pb::HostDetails host_details(const Batch& batch, const pb::HostDetails::Query& query,
                             const Caller& caller);

// The queue of its high slot; empty if it has none.
std::string owner_of(const Batch& batch, const HostState& host);

}  // namespace sublet::server
