// Whether a job may start in a slot now. The scheduler proposes by this rule and the host's arbiter
// grants by it, so they disagree only while a report is on its way.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <vector>

#include "common/model/size.hpp"
#include "common/model/slot.hpp"

namespace sublet {

// What a job claims of a host.
struct Demand {
  unsigned cpus = 1;
  Bytes memory = 0;        // 0 claims none
  bool exclusive = false;  // shares the host with no other running job
  unsigned gpus = 0;
  Bytes scratch = 0;
  Bytes swap = 0;      // a limit, and no claim
  bool admin = false;  // takes its slot's one extra place, and nothing else

  auto operator<=>(const Demand&) const = default;
};

enum class Obstacle {
  down,
  drained,
  not_lent,
  unhealthy,
  parked,
  owner,
  sibling,
  preempted_jobs,
  exclusive,
  cpus,
  memory,
  gpus,
  scratch,
  admin_job
};

// The sum of a slot's claims, those of preempted jobs included.
struct SlotLoad {
  Priority priority = Priority::normal;
  bool up = false;
  bool parked = false;  // frozen at its user's request
  unsigned jobs = 0;
  unsigned exclusive_jobs = 0;
  unsigned preempted_jobs = 0;
  unsigned cpus = 0;
  Bytes memory = 0;
  unsigned gpus = 0;
  Bytes scratch = 0;
  unsigned admin_jobs = 0;         // which count nowhere else
  std::optional<Obstacle> closed;  // to new jobs; only the server knows this

  void add(const Demand& demand);
  void remove(const Demand& demand);
};

struct HostLoad {
  Sharing sharing = Sharing::whole;
  unsigned cpus = 0;
  Bytes memory = 0;
  std::vector<SlotLoad> slots;
  bool reclaimed = false;  // by an owner who has no job there
  unsigned gpus = 0;       // in service
  Bytes scratch = 0;
};

std::optional<Obstacle> obstacle(const HostLoad& host, std::size_t slot, const Demand& demand);

// The most CPUs, memory and GPUs that one more job could have, where obstacle() would admit one.
Demand headroom(const HostLoad& host, std::size_t slot);

// Completes "the slot ...".
std::string_view describe(Obstacle obstacle);

// Whether starting the job would take a guest's CPUs or GPUs.
bool would_preempt(const HostLoad& host, std::size_t slot, const Demand& demand);

// The published state of a slot that is up.
SlotState state_of(const HostLoad& host, std::size_t slot);

}  // namespace sublet
