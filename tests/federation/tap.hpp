#pragma once

#include <atomic>
#include <thread>

#include "common/os/descriptor.hpp"

namespace sublet::test {

// Stands between a home and another site, and can lose what passes. It cannot read that, but knows
// a job's order by its size.
class Tap {
 public:
  static constexpr std::size_t size_of_an_order = 8000;

  enum class Loss {
    nothing,
    the_order,        // and all that the home sends later
    after_the_order,  // all that the other site sends from then on
    from_home,
    everything,
  };

  Tap(std::string address, std::uint16_t port);

  std::uint16_t port() const;
  void lose(Loss loss) { loss_ = loss; }
  bool has_seen_the_order() const { return has_seen_the_order_; }
  // Hangs up on both, and then passes everything again.
  void break_and_mend();

 private:
  void serve(const std::stop_token& stop);
  bool pass(const os::Fd& from, const os::Fd& to, bool is_from_home);

  std::string address_;
  std::uint16_t port_;
  os::Fd listener_;
  std::atomic<Loss> loss_ = Loss::nothing;
  std::atomic<bool> has_seen_the_order_ = false;
  std::atomic<bool> must_break_ = false;
  std::jthread thread_;
};

}  // namespace sublet::test
