// When there are too many lanes to score them all for each pass: those of each need, best first by
// their scores of a moment ago. Where the first finds no room, the rest need no look.
#pragma once

#include "scheduler-hooks/lanes.hpp"

namespace sublet::scheduler {

class Lineup {
 public:
  struct Standing {
    double score = 0;  // without what all jobs gain alike by waiting
    std::uint64_t place = 0;
    const Lane* lane = nullptr;
    double floor = 0;
    Seconds duration{};

    bool operator<(const Standing& other) const {
      return std::tie(other.score, place, lane) < std::tie(score, other.place, other.lane);
    }
  };
  using Group = std::set<Standing>;

  // One of the user's lanes is new, or has another head.
  void stir(const std::string& user) { stirred_.insert(user); }
  // Before the lane goes.
  void forget(const Lane& lane);
  // Scores the lanes of the users who were stirred, and perhaps of the next few in turn.
  void refresh(const Lanes& lanes, const ClusterView& cluster, const FairShare& usage,
               bool takes_turns);

  // Some may be empty.
  const std::map<Shape, Group>& groups() const { return groups_; }
  double floor_of(const Lane& lane) const { return files_.at(&lane).standing->floor; }

 private:
  struct File {
    Group* group = nullptr;
    Group::iterator standing;
  };

  void file(const Lane& lane, double floor, const ClusterView& cluster, const FairShare& usage);

  std::map<Shape, Group> groups_;
  std::unordered_map<const Lane*, File> files_;
  std::set<std::string> stirred_;
  std::string next_user_;
  bool is_filled_ = false;
};

}  // namespace sublet::scheduler
