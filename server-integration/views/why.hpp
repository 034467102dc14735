// The answer to `sublet why` and to qsub's dry run.
#pragma once

#include "scheduler-hooks/explanation.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// It owns all that it needs, so that the slow part can run on another thread.
class Inquiry {
 public:
  // Throws the reason for a refusal.
  Inquiry(Batch& batch, const pb::Request& request, const Caller& caller);

  bool is_slow() const { return scheduler_.has_value(); }
  // Once only.
  pb::Reply answer(const scheduler::GivesUp& gives_up);

 private:
  void look_ahead_for(Batch& batch, const pb::JobRecord& record, Time since);
  void show(const scheduler::Explanation& found, Time now);

  pb::Reply reply_;
  std::optional<scheduler::Scheduler> scheduler_;  // with the job in one of its lanes
  JobNumber job_ = 0;
  std::string server_;
  std::string earlier_comment_;
  std::string only_user_;  // whose jobs may be named, if not everybody's
  Seconds too_long_{};
};

}  // namespace sublet::server
