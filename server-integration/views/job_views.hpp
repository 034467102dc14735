#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// One page of qstat's answer. A page is bounded, so that no listing holds up the server for long.
pb::JobPage list_jobs(const Batch& batch, const pb::ListJobs& request, const Caller& caller,
                      const ContentsReader& read);

}  // namespace sublet::server
