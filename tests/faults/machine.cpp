#include "tests/faults/machine.hpp"

namespace sublet::faults {

using State = Machine::Process::State;

Machine::Process* Machine::find(RunId run) {
  const auto found = processes_.find(run);
  return found == processes_.end() ? nullptr : &found->second;
}

Machine::Process& Machine::launch(RunId run, Process process) {
  if (process.is_script) {
    ++tally_.launches[run.job];
    tally_.started.insert(run);
  }
  return processes_[run] = std::move(process);
}

void Machine::set_running(RunId run, bool running) {
  Process& process = processes_.at(run);
  if (process.state != (running ? State::frozen : State::running)) return;
  time_.trace("process {} {}", to_string(run), running ? "runs" : "is frozen");
  process.state = running ? State::running : State::frozen;
  process.this_stretch.renew();
  if (!running) {
    process.work -= time_.now() - process.running_since;
    return;
  }
  process.running_since = time_.now();
  if (!process.is_script) return;
  time_.after(process.work, process.this_stretch, [this, run, &process] {
    time_.trace("process {} finishes", to_string(run));
    process.state = State::dead;
    process.has_finished = true;
    tally_.finished.insert(run.job);
    on_death_(run);
  });
}

void Machine::kill(RunId run) {
  Process& process = processes_.at(run);
  if (process.state >= State::dying) return;
  process.state = State::dying;
  process.this_stretch.renew();
  time_.after(time_.between(0ms, time_.fault_in(10) ? 20s : 5ms), process.this_stretch,
              [this, run, &process] {
                process.state = State::dead;
                on_death_(run);
              });
}

void Machine::wipe_slot(std::size_t slot) {
  std::erase_if(processes_, [slot](const auto& entry) { return entry.second.slot == slot; });
}

void Machine::brake() {
  for (const auto& [run, process] : processes_) {
    if (process.needs_lease) set_running(run, false);
  }
}

}  // namespace sublet::faults
