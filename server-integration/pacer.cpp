#include "server-integration/pacer.hpp"

#include <algorithm>

namespace sublet::server {
namespace {

// So passes that finish take at most a twentieth of the loop's time.
constexpr int rest_per_effort = 19;
constexpr std::chrono::milliseconds longest_rest{100};
constexpr int most_unstored = 3;

}  // namespace

void Pacer::ask_for_a_pass() {
  is_wanted_ = true;
  pass_when_rested();
}

void Pacer::pass_when_rested() {
  if (is_wanted_ && !is_passing_ && unstored_ < most_unstored && !rest_.pending())
    rest_.start(rested_at_ - Clock::now(), [this] { pass(); });
}

void Pacer::pass() {
  const Clock::time_point began = Clock::now();
  is_passing_ = true;
  ++unstored_;
  is_wanted_ = pass_([this] {
    --unstored_;
    pass_when_rested();
  });
  is_passing_ = false;
  rested_at_ = Clock::now();
  if (!is_wanted_)
    rested_at_ += std::min<Clock::duration>(rest_per_effort * (rested_at_ - began), longest_rest);
  pass_when_rested();
}

}  // namespace sublet::server
