#pragma once

#include <set>
#include <vector>

#include "common/model/job.hpp"
#include "common/model/size.hpp"
#include "tests/faults/timeline.hpp"

namespace sublet::faults {

// What really happens on a host, whatever its daemon believes.
class Machine {
 public:
  struct Process {
    // One that is dying runs none of its own code.
    enum class State { running, frozen, dying, dead } state = State::frozen;
    enum class Memory { resident, leaving, out } memory_is = Memory::resident;
    std::size_t slot = 0;
    bool is_script = false;
    bool needs_lease = false;
    bool has_finished = false;  // by itself
    Milliseconds work{};        // that is left
    Bytes memory = 0;
    std::vector<unsigned> cpus;
    std::vector<unsigned> cards;
    std::uint32_t network_id = 0;
    std::uint64_t network = 0;
    Time running_since{};
    wire::Lifetime this_stretch;
  };
  // Of all machines, by job.
  struct Tally {
    std::map<JobNumber, unsigned> launches;
    std::set<RunId> started;  // the attempts whose scripts were launched
    std::set<JobNumber> finished;
  };

  Machine(Timeline& time, Tally& tally, std::function<void(RunId)> on_death)
      : time_(time), tally_(tally), on_death_(std::move(on_death)) {}

  // The dead stay until they are forgotten, as in an agent.
  const std::map<RunId, Process>& processes() const { return processes_; }
  Process* find(RunId run);
  Process& launch(RunId run, Process process);
  void set_running(RunId run, bool running);
  void kill(RunId run);
  void forget(RunId run) { processes_.erase(run); }
  void wipe_slot(std::size_t slot);
  // What the agents do when the lease has run out.
  void brake();

 private:
  Timeline& time_;
  Tally& tally_;
  std::function<void(RunId)> on_death_;
  std::map<RunId, Process> processes_;
};

}  // namespace sublet::faults
