// The indices of a job array. Runs are kept as runs, so that a million cost no more than one.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sublet {

class IndexSet {
 public:
  using Index = std::uint32_t;

  // "0-9,15,20-30:2", in any order; empty for none. Throws Fault::bad_array.
  static IndexSet parse(std::string_view text);
  std::string text() const;

  bool empty() const { return runs_.empty(); }
  std::uint32_t size() const;
  bool contains(Index index) const { return from(index) == index; }
  // The least that is not below `index`.
  std::optional<Index> from(Index index) const;
  std::vector<Index> all() const;

  void erase(Index index);
  void erase(const IndexSet& others);

 private:
  struct Run {
    Index first = 0;
    Index last = 0;  // is one of them
    Index step = 1;
  };

  static Run parse_run(std::string_view text);
  static IndexSet of_ascending(const std::vector<Index>& indices);

  std::vector<Run> runs_;  // each ends before the next begins
};

// What follows `qsub -t`: indices, and after a '%' how many of them may run at once.
struct ArrayRequest {
  IndexSet indices;  // empty only in "%5"
  std::optional<std::uint32_t> limit;
};

// Throws Fault::bad_array.
ArrayRequest parse_array_request(std::string_view text);

}  // namespace sublet
