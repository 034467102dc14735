// Looks ahead for `sublet why` and the jobs' comments, off the event loop.
#pragma once

#include "common/wire/errand.hpp"
#include "server-integration/links/clients.hpp"
#include "server-integration/views/why.hpp"

namespace sublet::server {

class Forecaster {
 public:
  using OnEvent = std::function<void(const wire::Callback& change)>;

  Forecaster(wire::EventLoop& loop, Batch& batch, OnEvent on_event);

  // For `why` and `dry_run`. May throw the reason for a refusal.
  void explain(const Caller& caller, const pb::Request& request, const Respond& respond);
  // Call after each event.
  void review();

 private:
  struct Question {
    Caller caller;
    pb::Request request;
    Respond respond;
  };

  void answer_next();
  void look_ahead();
  void flag_jobs_from(JobNumber first);

  Batch& batch_;
  OnEvent on_event_;

  std::deque<Question> questions_;
  wire::Errand answering_;

  wire::Errand forecasting_;
  wire::Timer pause_;
  wire::Timer ageing_;
  Milliseconds next_pause_;
  std::optional<std::uint64_t> forecast_version_;  // of the scheduler
};

}  // namespace sublet::server
