#pragma once

#include <memory>
#include <set>

#include "common/driver/slot_driver.hpp"
#include "common/model/job.hpp"
#include "common/wire/host.pb.h"
#include "hostd/config/config.hpp"

namespace sublet::hostd {

// The site's scripts and the scratch space of one host. Nothing here blocks the event loop.
class HostDuties {
 public:
  // `on_change` is called, in a later turn, when the gauges have changed.
  HostDuties(wire::EventLoop& loop, const os::Path& state, const HostConfig& config,
             wire::Callback on_change);
  ~HostDuties();

  // Begins to watch the host, and clears away what belongs to none of these runs.
  void start(const std::set<RunId>& runs);
  // Instead of start(): only clears away, and makes haste with that and with the runs' epilogues.
  void tear_down(const std::set<RunId>& runs);
  // Whether nothing is being cleared away, or what is left is for the next start.
  bool is_idle() const;

  // `done` gets the reason for a failure or nothing, if the machine lasts that long.
  void reboot(const std::function<void(const std::string&)>& done);

  void add_to(driver::SlotSpec& spec) const;
  void add_to(pb::HostDescription& description) const;
  void add_to(pb::Gauges& gauges) const;

 private:
  friend class RunDuties;
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sublet::hostd
