// A job's contents, from what the store has and what its record says.
#pragma once

#include <functional>
#include <optional>

#include "server-integration/store/store.hpp"

namespace sublet::server {

// Nothing while the job's submission is not yet committed.
using ContentsReader = std::function<std::optional<JobContents>(JobNumber)>;

ContentsReader reader_of(Store& store, bool with_script = false);

// As qsub or qalter left them. A task's name and paths are still its array's.
std::optional<JobContents> contents_as_given(const ContentsReader& read, const pb::JobRecord& job);
std::optional<JobContents> contents_of(const ContentsReader& read, const pb::JobRecord& job);

}  // namespace sublet::server
