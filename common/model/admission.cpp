#include "common/model/admission.hpp"

#include <algorithm>

namespace sublet {
namespace {

// Whether a job for `slot` has to fit beside the claims of `other`. An owner looks through guests,
// and a guest through a parked slot.
bool counts_against(const SlotLoad& slot, const SlotLoad& other) {
  if (slot.priority == Priority::high) return other.priority != Priority::low;
  return slot.priority == Priority::normal || !other.parked;
}

// The sum of the claims that a job for `slot` has to fit beside.
SlotLoad rivals_of(const SlotLoad& slot, const HostLoad& host) {
  SlotLoad rivals;
  for (const SlotLoad& other : host.slots) {
    if (other.jobs == 0) continue;
    // A parked slot lends its CPUs, and keeps the rest.
    if (counts_against(slot, other) || other.parked) {
      rivals.memory += other.memory;
      rivals.gpus += other.gpus;
      rivals.scratch += other.scratch;
    }
    if (!counts_against(slot, other)) continue;
    rivals.jobs += other.jobs;
    rivals.exclusive_jobs += other.exclusive_jobs;
    rivals.preempted_jobs += other.priority == Priority::low ? other.preempted_jobs : 0;
    rivals.cpus += other.cpus;
  }
  return rivals;
}

}  // namespace

void SlotLoad::add(const Demand& demand) {
  if (demand.admin) {
    ++admin_jobs;
    return;
  }
  ++jobs;
  exclusive_jobs += demand.exclusive ? 1 : 0;
  cpus += demand.cpus;
  memory += demand.memory;
  gpus += demand.gpus;
  scratch += demand.scratch;
}

void SlotLoad::remove(const Demand& demand) {
  if (demand.admin) {
    --admin_jobs;
    return;
  }
  --jobs;
  exclusive_jobs -= demand.exclusive ? 1 : 0;
  cpus -= demand.cpus;
  memory -= demand.memory;
  gpus -= demand.gpus;
  scratch -= demand.scratch;
}

std::optional<Obstacle> obstacle(const HostLoad& host, std::size_t slot, const Demand& demand) {
  const SlotLoad& wanted = host.slots[slot];
  if (!wanted.up) return Obstacle::down;
  if (demand.admin)
    return wanted.admin_jobs > 0 ? std::optional(Obstacle::admin_job) : std::nullopt;
  if (wanted.closed) return wanted.closed;
  if (wanted.parked) return Obstacle::parked;
  if (host.reclaimed && wanted.priority == Priority::low) return Obstacle::owner;

  for (const SlotLoad& other : host.slots) {
    if (host.sharing != Sharing::whole || &other == &wanted || other.jobs == 0 ||
        !counts_against(wanted, other))
      continue;
    const bool lent = wanted.priority == Priority::low && other.priority == Priority::high;
    return lent ? Obstacle::owner : Obstacle::sibling;
  }
  const SlotLoad rivals = rivals_of(wanted, host);
  if (rivals.preempted_jobs > 0) return Obstacle::preempted_jobs;
  if (rivals.exclusive_jobs > 0 || (demand.exclusive && rivals.jobs > 0))
    return Obstacle::exclusive;
  if (rivals.cpus + demand.cpus > host.cpus) return Obstacle::cpus;
  if (demand.memory > 0 && rivals.memory + demand.memory > host.memory) return Obstacle::memory;
  if (demand.gpus > 0 && rivals.gpus + demand.gpus > host.gpus) return Obstacle::gpus;
  if (demand.scratch > 0 && rivals.scratch + demand.scratch > host.scratch)
    return Obstacle::scratch;
  return std::nullopt;
}

Demand headroom(const HostLoad& host, std::size_t slot) {
  const SlotLoad rivals = rivals_of(host.slots[slot], host);
  return {.cpus = host.cpus - std::min(host.cpus, rivals.cpus),
          .memory = host.memory - std::min(host.memory, rivals.memory),
          .gpus = host.gpus - std::min(host.gpus, rivals.gpus)};
}

std::string_view describe(Obstacle obstacle) {
  switch (obstacle) {
    case Obstacle::down:
      return "is not up";
    case Obstacle::drained:
      return "is on a host that is drained";
    case Obstacle::not_lent:
      return "is on a host whose owner has stopped lending it";
    case Obstacle::unhealthy:
      return "is on a host that fails its health check";
    case Obstacle::gpus:
      return "has too few free GPUs";
    case Obstacle::scratch:
      return "has too little free scratch space";
    case Obstacle::admin_job:
      return "has an admin job already";
    case Obstacle::parked:
      return "is frozen at its user's request";
    case Obstacle::owner:
      return "is on a host that its owner is using";
    case Obstacle::sibling:
      return "is on a host that another slot holds";
    case Obstacle::preempted_jobs:
      return "is on a host whose preempted jobs resume first";
    case Obstacle::exclusive:
      return "is in use, and one of the jobs wants the host to itself";
    case Obstacle::cpus:
      return "has too few free CPUs";
    case Obstacle::memory:
      return "has too little free memory";
  }
  return "";
}

bool would_preempt(const HostLoad& host, std::size_t slot, const Demand& demand) {
  if (host.slots[slot].priority != Priority::high || demand.admin) return false;
  unsigned gpus = demand.gpus;
  for (const SlotLoad& other : host.slots) gpus += other.gpus;
  if (demand.gpus > 0 && gpus > host.gpus) return true;
  bool guests_run = false;
  bool alone = host.sharing == Sharing::whole || demand.exclusive;
  unsigned cpus = demand.cpus;
  for (const SlotLoad& other : host.slots) {
    if (other.parked) continue;
    guests_run |= other.priority == Priority::low && other.jobs > other.preempted_jobs;
    alone |= other.exclusive_jobs > 0;
    cpus += other.cpus;
  }
  return guests_run && (alone || cpus > host.cpus);
}

SlotState state_of(const HostLoad& host, std::size_t slot) {
  const SlotLoad& load = host.slots[slot];
  if (load.parked) return SlotState::frozen;
  if (load.jobs == 0) {
    if (obstacle(host, slot, Demand{})) return SlotState::occupied;
    return would_preempt(host, slot, Demand{}) ? SlotState::occupied_would_preempt
                                               : SlotState::free;
  }
  if (load.priority == Priority::high) return SlotState::running_priority;
  if (load.priority == Priority::normal) return SlotState::running;
  return load.preempted_jobs == load.jobs ? SlotState::preempted : SlotState::running_preemptible;
}

}  // namespace sublet
