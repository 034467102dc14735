// The value of `-W depend`: TYPE:JOB[:JOB...][,TYPE:JOB...]
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sublet {

// What one job waits for in another. The numbers are stored.
enum class Condition { started, succeeded, failed, ended, gathered };

struct DependencyWish {
  Condition condition = Condition::started;
  bool is_before = false;  // the named job is the one that waits
  bool needs_array = false;
  std::string job;
  std::uint32_t count = 0;  // of an array's tasks; 0 for all
};

struct DependencyWishes {
  std::vector<DependencyWish> links;
  std::uint32_t awaited = 0;  // by `on` or `synccount`: jobs that are yet to name this one
  bool gathers = false;       // by `synccount`
};

// Throws Fault::bad_dependency.
DependencyWishes parse_dependencies(std::string_view text);
// As in "afterok", "beforeok" or "afterokarray".
std::string dependency_type(Condition condition, bool is_before, bool of_array);

}  // namespace sublet
