#pragma once

#include "common/wire/web.pb.h"
#include "server-integration/batch/batch.hpp"
#include "server-integration/site/notebook.hpp"

namespace sublet::server {

// The latest reclaims that have displaced guests, put together from the jobs' events. A host may
// report the owner's start before the guests' stop, or after it.
class Takebacks {
 public:
  static constexpr std::size_t most_kept = 1000;

  Takebacks(const Batch& batch, Notebook& notebook);

  // Call before the notebook's changes are taken. Returns those that are whole only now: the
  // owner's job has started, or there is none.
  std::vector<pb::Takeback> record(const std::vector<JobEvent>& events);
  pb::Takebacks shown_to(const Caller& caller) const;
  void hide_others(pb::Takeback& takeback, const Caller& caller) const;

 private:
  using Serial = std::uint64_t;

  pb::Takeback& add(Time time);
  pb::Takeback* for_job(JobNumber owners_job);
  pb::Takeback* for_claim(const std::string& host, Time time);
  bool knows_stop(const std::string& job, const Part& part) const;
  void add_guest(const JobEvent& event, const Part& part, std::set<Serial>& touched);

  const Batch& batch_;
  Notebook& notebook_;
  std::map<Serial, pb::Takeback> kept_;
  std::map<JobNumber, Serial> by_job_;  // until the owner's job ends
  Serial last_ = 0;
  std::set<Serial> unannounced_;
};

}  // namespace sublet::server
