#include "server-integration/forecaster.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>

#include "common/os/machine.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;

constexpr Milliseconds time_for_an_answer = 2s;
constexpr Milliseconds time_for_a_forecast = 1s;
// Forecasts take no more than this part of one CPU.
constexpr int pause_per_effort = 20;
constexpr Milliseconds shortest_pause = 200ms;
// A wait can become too long while nothing happens.
constexpr Milliseconds longest_pause = 1min;
constexpr Milliseconds pause_between_flags = 50ms;
constexpr std::ptrdiff_t most_questions_per_user = 8;
constexpr int niceness = 10;

// For the calling thread.
scheduler::GivesUp work_for(Milliseconds time, const std::stop_token& stop) {
  ::setpriority(PRIO_PROCESS, ::gettid(), niceness);
  return [deadline = os::uptime() + time, stop] {
    return stop.stop_requested() || os::uptime() > deadline;
  };
}

struct Prospects {
  scheduler::Forecast forecast;
  std::map<JobNumber, scheduler::Flag> flags;
};

}  // namespace

Forecaster::Forecaster(wire::EventLoop& loop, Batch& batch, OnEvent on_event)
    : batch_(batch),
      on_event_(std::move(on_event)),
      answering_(loop),
      forecasting_(loop),
      pause_(loop),
      ageing_(loop),
      next_pause_(shortest_pause) {}

void Forecaster::explain(const Caller& caller, const pb::Request& request, const Respond& respond) {
  const auto is_theirs = [&caller](const Question& each) { return each.caller.uid == caller.uid; };
  if (std::ranges::count_if(questions_, is_theirs) >= most_questions_per_user)
    fail(Fault::bad_state,
         "{} of your questions are waiting already; ask again when they have been answered",
         most_questions_per_user);
  questions_.push_back({caller, request, respond});
  if (!answering_.pending()) answer_next();
}

// One at a time, each from the state at its own turn.
void Forecaster::answer_next() {
  while (!questions_.empty()) {
    const Question question = std::move(questions_.front());
    questions_.pop_front();
    std::shared_ptr<Inquiry> inquiry;
    try {
      inquiry = std::make_shared<Inquiry>(batch_, question.request, question.caller);
    } catch (const Error& error) {
      question.respond(refusal(error.fault(), error.what()));
      continue;
    }
    if (!inquiry->is_slow()) {
      question.respond(inquiry->answer({}));
      continue;
    }
    answering_.start<pb::Reply>(
        [inquiry](const std::stop_token& stop) {
          return inquiry->answer(work_for(time_for_an_answer, stop));
        },
        [this, respond = question.respond](const std::optional<pb::Reply>& reply) {
          respond(reply.value_or(refusal(Fault::other, "the server is too busy to look ahead")));
          if (!answering_.pending()) answer_next();
        });
    return;
  }
}

void Forecaster::review() {
  if (forecast_version_ == batch_.scheduler().version() || batch_.scheduler().lanes().empty() ||
      pause_.pending() || forecasting_.pending())
    return;
  pause_.start(next_pause_, [this] { on_event_([this] { look_ahead(); }); });
}

void Forecaster::flag_jobs_from(JobNumber first) {
  const JobNumber next = batch_.flag_jobs_from(first);
  if (next == 0) return pause_.start(longest_pause, [this] { review(); });
  pause_.start(pause_between_flags, [this, next] { on_event_([&] { flag_jobs_from(next); }); });
}

void Forecaster::look_ahead() {
  if (batch_.scheduler().is_too_large_to_copy()) return flag_jobs_from(0);
  forecast_version_ = batch_.scheduler().version();
  const Milliseconds began = os::uptime();
  forecasting_.start<Prospects>(
      [copy = std::make_shared<scheduler::Scheduler>(batch_.scheduler()),
       too_long = Seconds(batch_.settings().server.number("flag_wait_after"))](
          const std::stop_token& stop) {
        Prospects prospects{forecast(*copy, work_for(time_for_a_forecast, stop))};
        prospects.flags = find_flags(*copy, prospects.forecast, too_long);
        return prospects;
      },
      [this, began](std::optional<Prospects> prospects) {
        next_pause_ = std::max(shortest_pause, pause_per_effort * (os::uptime() - began));
        const Milliseconds too_long = Seconds(batch_.settings().server.number("flag_wait_after"));
        ageing_.start(too_long > 0s ? std::min(too_long, longest_pause) : longest_pause, [this] {
          forecast_version_.reset();
          review();
        });
        on_event_([&] {
          if (prospects) batch_.set_forecast(std::move(prospects->forecast), prospects->flags);
        });
      });
}

}  // namespace sublet::server
