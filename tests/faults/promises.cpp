// What must hold after each step, and at the end. It is judged by the disk and by the machines,
// and never by what a daemon believes.
#include "tests/faults/world.hpp"

namespace sublet::faults {
namespace {

using Process = Machine::Process;

// The deadline for a stop, after which the same guest can resume.
constexpr Milliseconds time_to_resume = 10ms;

void take(std::uint64_t& taken, const std::vector<unsigned>& units, std::string_view what,
          const Host& host) {
  for (const unsigned unit : units) {
    insist((taken >> unit & 1) == 0, "{} {} of {} has two holders", what, unit, host.name());
    taken |= std::uint64_t{1} << unit;
  }
}

void check_hardware(const Host& host) {
  std::uint64_t cpus = 0;
  std::uint64_t cards = 0;
  Bytes memory = 0;
  for (const auto& [run, process] : host.machine().processes()) {
    if (process.state >= Process::State::dying) continue;
    if (process.state == Process::State::running) take(cpus, process.cpus, "CPU", host);
    take(cards, process.cards, "GPU", host);
    if (process.memory_is == Process::Memory::resident) memory += process.memory;
  }
  insist(memory <= Host::memory, "some memory of {} has two holders", host.name());
}

}  // namespace

const pb::JobRecord* World::stored(JobNumber job) const {
  for (const auto* table : {&server_.disk().jobs, &server_.disk().history}) {
    if (const auto found = table->find(job); found != table->end()) return &found->second;
  }
  return nullptr;
}

void World::check_step() {
  for (const Host& host : hosts_) check_hardware(host);
  check_nothing_runs_twice();
  check_networks();
  check_victims();
  // Replies leave in the step of a commit, or repeat what an earlier one has stored.
  if (std::exchange(checked_commits_, commits()) != commits()) check_jobs_are_stored();
}

void World::check_jobs_are_stored() const {
  for (const auto& [request, job] : acknowledged_)
    insist(stored(job) != nullptr && stored(job)->request_id() == request,
           "the acknowledged job {} is lost", job);
}

void World::check_nothing_runs_twice() const {
  std::vector<std::pair<RunId, bool>> running;
  for (const Host& host : hosts_) {
    for (const auto& [run, process] : host.machine().processes()) {
      // A task server runs nothing of the job until the script does.
      const bool is_idle = process.network == 0 && !tally_.started.contains(run);
      if (process.state != Process::State::running || is_idle) continue;
      for (const auto& [other, is_script] : running) {
        insist(other.job != run.job ||
                   (other.attempt == run.attempt && !(is_script && process.is_script)),
               "job {} runs twice at once", run.job);
      }
      running.emplace_back(run, process.is_script);
    }
  }
}

void World::check_networks() const {
  std::map<std::uint32_t, std::uint64_t> holders;
  for (const Host& host : hosts_) {
    for (const auto& [run, process] : host.machine().processes()) {
      if (process.network == 0 || process.state != Process::State::running) continue;
      insist(holders.emplace(process.network_id, process.network).first->second == process.network,
             "the network id {} has two holders", process.network_id);
    }
  }
}

void World::check_victims() {
  const std::map<RunId, Time> before = std::exchange(forgotten_since_, {});
  for (const Host& host : hosts_) {
    const auto victim = host.forgotten_victim();
    if (!victim) continue;
    const Time since = forgotten_since_[*victim] =
        before.contains(*victim) ? before.at(*victim) : time_.now();
    insist(time_.now() - since <= time_to_resume, "the victim {} does not resume",
           job_label(victim->job));
  }
}

void World::check_end() const {
  check_jobs_are_stored();
  std::set<std::uint64_t> requests;
  for (const auto* table : {&server_.disk().jobs, &server_.disk().history}) {
    for (const auto& [number, job] : *table) {
      const std::string id = job_label(number);
      insist(job.stage() == pb::JobRecord::COMPLETE, "job {} never ends", id);
      insist(is_task(number) || requests.insert(job.request_id()).second,
             "job {} repeats another's request", id);
      if (job.has_array() || job.has_cluster()) continue;
      const auto launches = tally_.launches.find(number);
      insist(job.rerunnable() || launches == tally_.launches.end() || launches->second == 1,
             "job {} was run again, and is not rerunnable", id);
      const bool has_succeeded = job.has_exit_status() && job.exit_status() == 0;
      insist(!has_succeeded || tally_.finished.contains(number),
             "job {} has succeeded without having run", id);
      insist(has_succeeded || job.deleted() || !job.rerunnable(), "job {} is lost: {}", id,
             job.comment());
    }
  }
  for (const Host& host : hosts_) insist(host.is_clean(), "{} keeps a run for ever", host.name());
}

}  // namespace sublet::faults
