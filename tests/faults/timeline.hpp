// The simulation's true time, and its only source of chance.
#pragma once

#include <fmt/format.h>

#include <functional>
#include <iostream>
#include <map>
#include <random>
#include <stdexcept>

#include "common/model/duration.hpp"
#include "common/wire/event_loop.hpp"

namespace sublet::faults {

using namespace std::chrono_literals;

// A promise has been broken.
class Violation : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

template <class... Args>
void insist(bool holds, fmt::format_string<Args...> otherwise, Args&&... args) {
  if (!holds) throw Violation(fmt::format(otherwise, std::forward<Args>(args)...));
}

class Timeline {
 public:
  Timeline(std::uint64_t seed, bool is_traced) : random_(seed), is_traced_(is_traced) {}

  Time now() const { return now_; }
  void after(Milliseconds delay, wire::Callback event) {
    events_.emplace(now_ + delay, std::move(event));
  }
  // Unless `owner` has ended, or been renewed, by then.
  void after(Milliseconds delay, const wire::Lifetime& owner, wire::Callback event) {
    after(delay, owner.guard(std::move(event)));
  }
  void step() {
    const auto event = events_.extract(events_.begin());
    now_ = event.key();
    event.mapped()();
  }

  // The standard's distributions differ between libraries, and a seed must not.
  unsigned below(unsigned count) { return static_cast<unsigned>(random_() % count); }
  bool one_in(unsigned count) { return below(count) == 0; }
  Milliseconds between(Milliseconds least, Milliseconds most) {
    return least + Milliseconds(below(static_cast<unsigned>((most - least).count()) + 1));
  }
  // As one_in(), until the faults are over.
  bool fault_in(unsigned count) { return has_faults_ && one_in(count); }
  bool has_faults() const { return has_faults_; }
  void end_faults() { has_faults_ = false; }

  template <class... Args>
  void trace(fmt::format_string<Args...> line, Args&&... args) const {
    if (is_traced_)
      std::cout << now_.count() << ' ' << fmt::format(line, std::forward<Args>(args)...) << '\n';
  }

 private:
  std::mt19937_64 random_;
  bool is_traced_;
  bool has_faults_ = true;
  Time now_{};
  std::multimap<Time, wire::Callback> events_;
};

}  // namespace sublet::faults
