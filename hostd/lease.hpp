#pragma once

#include "common/os/file.hpp"
#include "common/wire/event_loop.hpp"
#include "common/wire/heartbeat.hpp"
#include "common/wire/host.pb.h"

namespace sublet::hostd {

// For how long the server has promised not to start this host's jobs elsewhere. It outlasts the
// daemon. A host that was never given one, such as that of `sublet up`, needs none.
class Lease {
 public:
  // `on_change` is called when it runs out, and at each renewal.
  Lease(wire::EventLoop& loop, os::Path file, std::string incarnation, wire::Callback on_change);

  // Unlike os::uptime(), it runs on while the machine is suspended.
  static Milliseconds clock();

  void renew(const pb::ToHost::Lease& lease);

  bool applies() const { return length_ > Milliseconds::zero(); }
  Milliseconds length() const { return length_; }
  // Between reports that say nothing but what runs have used. A large cluster asks for longer.
  Seconds usage_interval() const { return std::max(Seconds(5), usage_interval_); }
  // Negative once it has run out.
  Milliseconds left() const { return applies() ? end_ - clock() : wire::endless_lease; }
  bool has_run_out() const { return left() <= Milliseconds::zero(); }

 private:
  void watch();

  os::Path file_;
  std::string incarnation_;
  wire::Callback on_change_;
  Milliseconds length_{};
  Milliseconds end_{};
  Seconds usage_interval_{};
  wire::Timer timer_;
};

}  // namespace sublet::hostd
