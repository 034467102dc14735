#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// One page of qstat's answer. A page is bounded, so that no listing holds up the server for long.
pb::JobPage list_jobs(const Batch& batch, const pb::ListJobs& request, const Caller& caller,
                      const ContentsReader& read);

// As Store::history().
using HistoryReader = std::function<std::vector<pb::JobRecord>(JobNumber from, std::size_t most)>;

// The same for finished jobs, also after they have left the memory. A job that is named is shown in
// any state.
pb::JobPage list_history(const Batch& batch, const pb::ListJobs& request, const Caller& caller,
                         const ContentsReader& read, const HistoryReader& read_history);

}  // namespace sublet::server
