#pragma once

#include "server-integration/batch/job.hpp"

namespace sublet::server {

// How many jobs each queue has in each Job::state(), kept up as they change. It leaves out arrays
// and their waiting tasks, whose states depend on one another.
class Census {
 public:
  using Counts = std::map<char, std::uint64_t>;

  void count(Job& job) {
    discount(job);
    if (job.is_array() || job.record.forgotten() || (is_task(job.number()) && job.is_waiting()))
      return;
    job.counted_in = &by_queue_[job.record.queue()][job.state()];
    ++*job.counted_in;
  }

  static void discount(Job& job) {
    if (job.counted_in != nullptr) --*job.counted_in;
    job.counted_in = nullptr;
  }

  const std::map<std::string, Counts>& by_queue() const { return by_queue_; }

 private:
  std::map<std::string, Counts> by_queue_;
};

}  // namespace sublet::server
