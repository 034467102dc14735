#pragma once

#include <thread>

#include "common/driver/job_cgroup.hpp"
#include "common/wire/host.pb.h"
#include "common/wire/poller.hpp"
#include "hostd/cgroup_tree.hpp"
#include "hostd/limits/topology.hpp"
#include "hostd/runs/job_control.hpp"

namespace sublet::hostd {

// A run in a container or on the bare host, in a cgroup that the daemon made for it.
class CgroupControl final : public JobControl {
 public:
  CgroupControl(wire::EventLoop& loop, CgroupTree& tree, const Topology& topology,
                const pb::Start& order, bool guest);

  std::vector<os::Fd> prepare(pb::ToAgent::Launch& launch) override;
  os::Cgroup cgroup() const override { return is_node_ ? group_.child("node") : group_; }
  void pin(std::span<const unsigned> cpus) override;
  void set_pace(driver::Pace pace, wire::Callback done) override;
  Milliseconds patience_for_stopping() const override;
  void lift_memory_limit(bool lifted) override;
  void signal(int number) override;
  bool kill(bool at_any_cost) override;
  void clean_up() override;
  pb::Usage measure() override;
  Footprint footprint() const override;
  void move_memory_out(const std::function<void(bool)>& done) override;
  void on_report(const pb::AgentRun& report) override;

 private:
  void apply_pace();
  void limit_memory();
  void restore_memory_limit();
  MemoryHolder describe_memory() const;
  void start_pager();
  void kill_for_memory();

  wire::EventLoop& loop_;
  CgroupTree& tree_;
  os::Cgroup group_;
  bool guest_;
  bool is_node_;  // so it has groups beneath it
  bool has_tenant_;
  bool has_claim_;  // on memory; without one its limit is all that the host offers
  Bytes memory_limit_;
  Bytes swap_limit_;
  const Topology& topology_;

  driver::UsageMeter meter_;
  Bytes largest_process_ = 0;
  bool lifted_ = false;
  bool was_lifted_ = false;
  bool limit_is_due_ = false;  // the kernel has refused it
  bool killed_for_memory_ = false;
  bool paged_out_ = false;  // as far as that goes, since it last ran
  std::function<void(bool)> on_memory_moved_;

  driver::Pace pace_ = driver::Pace::full;
  wire::Callback on_pace_set_;
  wire::Poller freezing_;
  bool killed_ = false;
  CgroupTree::Wakefulness awake_to_die_;
  wire::Timer wakefulness_limit_;
  std::jthread pager_;
  std::shared_ptr<void> watched_;
  wire::Lifetime lifetime_;
};

}  // namespace sublet::hostd
