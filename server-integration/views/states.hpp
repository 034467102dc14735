// The states that users see, which differ from Job::state() for arrays and by the server's choice.
#pragma once

#include <map>

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

char shown_state(const Batch& batch, const Job& job);

// Of one queue, or with an empty name of all. An array counts as its tasks.
std::map<char, std::uint64_t> count_states(const Batch& batch, std::string_view queue);

}  // namespace sublet::server
