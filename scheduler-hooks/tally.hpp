// Sums over a set of jobs, kept up to date as each comes and goes, and the limits on them.
#pragma once

#include <unordered_map>

#include "common/model/resources.hpp"

namespace sublet::scheduler {

struct Shape;

struct Amounts {
  std::uint64_t jobs = 0;
  std::uint64_t cpus = 0;
  std::uint64_t gpus = 0;

  bool operator==(const Amounts&) const = default;
};

constexpr std::uint64_t no_limit = UINT64_MAX;

// Of the server, or of one queue.
struct Limits {
  Amounts all{no_limit, no_limit, no_limit};
  Amounts per_user = all;
  Amounts per_group = all;

  bool operator==(const Limits&) const = default;
};

enum class Scope { all, user, group };

// Of one job.
Amounts amounts_of(const Shape& shape);

class Tally {
 public:
  void add(const Shape& shape, int jobs = 1) { count(shape, jobs); }
  void remove(const Shape& shape, int jobs = 1) { count(shape, -jobs); }

  // In one queue, or with an empty name in all but the admin queues. `who` is empty for Scope::all.
  Amounts of(const std::string& queue, Scope scope, const std::string& who = "") const;
  std::uint64_t of_licence(const std::string& name) const;

 private:
  using ByName = std::unordered_map<std::string, Amounts>;

  struct Sums {
    Amounts all;
    ByName users;
    ByName groups;
  };

  void count(const Shape& shape, int jobs);

  std::unordered_map<std::string, Sums> by_queue_;
  Licences licences_;
};

}  // namespace sublet::scheduler
