#pragma once

#include "hostd/cgroup_tree.hpp"
#include "hostd/runs/agent_control.hpp"

namespace sublet::hostd {

// A run inside a virtual machine. The agent signals and measures it, but it is stopped and moved
// with the whole machine, which needs nothing from the guest.
class MachineControl final : public AgentControl {
 public:
  // A cluster's node stands for all that runs in the machine.
  MachineControl(wire::EventLoop& loop, CgroupTree& tree, Slot& slot, RunId run, bool is_node);

  void set_pace(driver::Pace pace, wire::Callback done) override;
  bool set_own_pace(driver::Pace pace) override;
  Milliseconds patience_for_stopping() const override { return Milliseconds(1000); }
  bool kill(bool at_any_cost) override;
  void clean_up() override;
  Footprint footprint() const override;
  void move_memory_out(const std::function<void(bool)>& done) override;

 private:
  CgroupTree& tree_;
  bool is_node_;
  wire::Timer retry_;
  CgroupTree::Wakefulness awake_;
  wire::Timer wakefulness_limit_;
  wire::Lifetime this_pace_;
};

}  // namespace sublet::hostd
