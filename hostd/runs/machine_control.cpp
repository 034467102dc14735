#include "hostd/runs/machine_control.hpp"

#include <limits>

#include "common/os/log.hpp"

namespace sublet::hostd {

using namespace std::chrono_literals;

MachineControl::MachineControl(wire::EventLoop& loop, CgroupTree& tree, Slot& slot, RunId run,
                               bool is_node)
    : AgentControl(slot, run),
      tree_(tree),
      is_node_(is_node),
      retry_(loop),
      wakefulness_limit_(loop) {
  slot.enter(run);
}

void MachineControl::set_pace(driver::Pace pace, wire::Callback done) {
  this_pace_.renew();
  retry_.cancel();
  if (pace != driver::Pace::full && slot().config().priority == Priority::low) {
    // QEMU has to run in order to pause.
    awake_ = tree_.wake_guests();
    wakefulness_limit_.start(patience_for_stopping(), [this] { awake_.reset(); });
  }
  auto on_answer = [this, pace, done = std::move(done)](const std::string& error) {
    awake_.reset();
    if (error.empty()) return done();
    log::warning("slot {}: {}", slot().config().name, error);
    // Or it would run at full speed beside the owner.
    if (pace == driver::Pace::throttled) return set_pace(driver::Pace::frozen, done);
    retry_.start(1s, [this, pace, done] { set_pace(pace, done); });
  };
  slot().set_pace(pace, this_pace_.guard(std::move(on_answer)));
}

bool MachineControl::set_own_pace(driver::Pace pace) {
  if (is_node_) return false;
  AgentControl::set_pace(pace, nullptr);
  return true;
}

// A paused machine cannot end a job. And an owner is sure of the memory only once QEMU is gone.
bool MachineControl::kill(bool at_any_cost) {
  AgentControl::kill(at_any_cost);
  if (ended() || (!at_any_cost && !is_node_ && slot().pace() != driver::Pace::frozen)) return true;
  slot().condemn(run());
  if (slot().power() == Slot::Power::stopping && !awake_) awake_ = tree_.wake_guests();
  return true;
}

void MachineControl::clean_up() {
  awake_.reset();
  slot().leave(run());
}

Footprint MachineControl::footprint() const {
  const driver::VirtualMachine& machine = *slot().driver().machine();
  return {machine.resident_memory() / std::max<std::size_t>(slot().run_count(), 1),
          machine.can_move_memory_out() ? std::numeric_limits<Bytes>::max() : 0};
}

void MachineControl::move_memory_out(const std::function<void(bool)>& done) {
  slot().driver().machine()->move_memory_out(
      this_pace_.guard([this, done](const std::string& error) {
        if (!error.empty())
          log::warning("slot {} keeps its memory: {}", slot().config().name, error);
        done(error.empty());
      }));
}

}  // namespace sublet::hostd
