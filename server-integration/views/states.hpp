// The states that users see, which differ from Job::state() for arrays and by the server's choice.
#pragma once

#include <map>

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

char shown_state(const Batch& batch, const Job& job);

// An array counts as its tasks, and a stopped job always as S.
class StateCounts {
 public:
  explicit StateCounts(const Batch& batch);

  // With an empty name, of all queues.
  Census::Counts of(const std::string& queue) const;

 private:
  std::map<std::string, Census::Counts> by_queue_;
};

}  // namespace sublet::server
