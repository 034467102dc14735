#pragma once

#include "common/wire/event_loop.hpp"

namespace sublet::server {

// Spaces out the passes of a crowded scheduler, so that many events share one, and so that an
// owner's job finds no long line before it, on the loop or at the store.
class Pacer {
 public:
  // Returns whether it has left work for the next.
  using Pass = std::function<bool(wire::Callback on_stored)>;

  Pacer(wire::EventLoop& loop, Pass pass) : pass_(std::move(pass)), rest_(loop) {}

  void ask_for_a_pass();

 private:
  using Clock = std::chrono::steady_clock;

  void pass();
  void pass_when_rested();

  Pass pass_;
  wire::Timer rest_;
  Clock::time_point rested_at_;
  bool is_wanted_ = false;
  bool is_passing_ = false;
  int unstored_ = 0;
};

}  // namespace sublet::server
