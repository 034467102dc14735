// Jobs' comments: in a sentence or two, why each is as it is.
#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// For one listing, in which the jobs of a lane share their reason.
class Comments {
 public:
  explicit Comments(const Batch& batch) : batch_(batch) {}

  std::string on(const Job& job);
  // By the latest forecast.
  std::optional<Time> expected_start(const Job& job) const;
  // How many have been worked out.
  std::size_t reasons() const { return reasons_.size(); }

 private:
  const std::string& why_waiting(const Job& job);

  const Batch& batch_;
  std::map<std::pair<const scheduler::Lane*, bool>, std::string> reasons_;
};

// What keeps a waiting job from the scheduler, other than a hold; empty if nothing does.
std::string comment_on_obstacle(const Batch& batch, const Job& job);
// The comment of a job that waits. `earlier` is what its record says.
std::string comment_on_waiting(const std::string& earlier, const std::string& reason,
                               std::optional<Time> expected_start, Time now);

}  // namespace sublet::server
