#pragma once

#include <memory>
#include <set>

#include "common/driver/slot_driver.hpp"
#include "common/model/job.hpp"
#include "common/wire/agent.pb.h"
#include "common/wire/channel.hpp"
#include "common/wire/versions.hpp"
#include "hostd/config/config.hpp"

namespace sublet::hostd {

// Keeps one slot up, and keeps the link to its agent: adopts it, boots it, and boots it again when
// it dies. Orders sent while the agent is out of reach are dropped; the snapshot that follows each
// new link lets the runs repeat what is missing.
class Slot {
 public:
  enum class Power { off, starting, up, stopping };
  // One that boots on demand does so once for each call of boot().
  enum class Boots { by_itself, on_demand };

  struct Events {
    wire::Callback on_change;  // of power(), note() or may_boot()
    std::function<void(const pb::FromAgent&)> on_report;
    // Nothing runs in the slot any more, and no report will come.
    std::function<void(const std::string& why)> on_lost;
  };

  Slot(wire::EventLoop& loop, SlotConfig config, const os::Path& directory,
       std::unique_ptr<driver::SlotDriver> driver, Events events, Boots boots);

  const SlotConfig& config() const { return config_; }
  driver::SlotDriver& driver() const { return *driver_; }
  Power power() const { return power_; }
  // Why it is not up, or else the driver's remark.
  std::string note() const;
  // Why its last boot failed; empty if it did not.
  const std::string& failure() const { return failure_; }
  // Whether that was before any of the slot's own software ran.
  bool host_is_to_blame() const { return host_is_to_blame_; }
  void forget_failure() { failure_.clear(); }
  // By an administrator, or for a reload.
  bool is_withdrawn() const { return retiring_ || exists(disabled_marker_); }
  bool may_boot() const;
  // If it may. The driver replaces the one before, so this is not for that one's callbacks to call.
  void boot(std::unique_ptr<driver::SlotDriver> driver);
  // Null unless it is a virtual machine whose driver will stay to answer.
  driver::VirtualMachine* lasting_machine() const;

  // Adopts the slot if it runs, and otherwise boots it if it should.
  void start();
  // Stops it for `why`, which is empty if that is no news; it boots again unless something below
  // keeps it off.
  void restart(const std::string& why);
  // Keeps a slot that is off from booting, for this reason; an empty one lets it.
  void hold_off(const std::string& why);
  // Stops it for a reload and keeps it off, or lets it boot again if the reload is given up.
  void set_retiring(bool retiring);

  // An administrator's and a user's wishes, which outlast the daemon.
  void set_enabled(bool enabled);
  bool parked() const;
  void set_parked(bool parked);

  // Of the agent that answered last.
  std::uint64_t agent_instance() const { return agent_instance_; }
  std::uint32_t agent_protocol() const { return agent_protocol_; }
  // So that a restart would bring a newer one.
  bool has_outdated_agent() const {
    return answered_ && !booted_by_us_ && agent_protocol_ < wire::latest_protocol;
  }
  void send(const pb::ToAgent& order, std::vector<os::Fd> descriptors = {});

  // For a virtual machine, whose runs all share one pace and one fate.
  void set_pace(driver::Pace pace, driver::Done done);
  driver::Pace pace() const { return pace_; }
  void enter(RunId run);
  void leave(RunId run);
  std::size_t run_count() const { return runs_.size(); }
  // The run can be ended only with the machine, which is done once that is true of all its runs.
  void condemn(RunId run);
  bool awaits_switching_off() const { return !condemned_.empty() && pace_ == driver::Pace::frozen; }

 private:
  void take_driver(std::unique_ptr<driver::SlotDriver> driver);
  void adopt();
  void boot_if_due();
  void begin_boot();
  void on_contact(driver::Contact contact);
  void on_agentless_contact();
  void greet();
  void on_message(const std::string& bytes);
  void on_snapshot(const pb::FromAgent::Snapshot& snapshot);
  void await_agent();
  void set_clock();
  void fail_boot(const std::string& why);
  void set_power(Power power);
  void drop_link();

  wire::EventLoop& loop_;
  SlotConfig config_;
  os::Path disabled_marker_;
  os::Path parked_marker_;
  std::unique_ptr<driver::SlotDriver> driver_;
  Events events_;
  Boots boots_;

  Power power_ = Power::off;
  bool booted_by_us_ = false;
  bool host_is_to_blame_ = false;
  bool retiring_ = false;
  std::string failure_;
  std::string held_off_;
  Seconds next_backoff_;
  wire::Timer backoff_;
  wire::Timer deadline_;
  wire::Lifetime this_boot_;  // renewed when the slot stops, to drop the driver's late answers

  std::optional<wire::Channel> link_;
  wire::Timer link_retry_;
  std::uint64_t nonce_ = 0;
  bool answered_ = false;
  std::uint64_t agent_instance_ = 0;
  std::uint32_t agent_protocol_ = wire::latest_protocol;

  driver::Pace pace_ = driver::Pace::full;
  std::set<RunId> runs_;
  std::set<RunId> condemned_;
  wire::Lifetime lifetime_;
};

}  // namespace sublet::hostd
