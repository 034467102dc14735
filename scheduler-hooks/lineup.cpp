#include "scheduler-hooks/lineup.hpp"

#include <utility>

namespace sublet::scheduler {
namespace {

// Fair share drifts so slowly that this keeps up.
constexpr std::size_t rescored_in_turn = 64;

}  // namespace

void Lineup::forget(const Lane& lane) {
  if (const auto file = files_.extract(&lane)) file.mapped().group->erase(file.mapped().standing);
}

void Lineup::refresh(const Lanes& lanes, const ClusterView& cluster, const FairShare& usage,
                     bool takes_turns) {
  std::erase_if(groups_, [](const auto& entry) { return entry.second.empty(); });
  std::size_t scored = 0;
  const Lanes::Visit score = [&](const Lane& lane, double floor) {
    file(lane, floor, cluster, usage);
    ++scored;
  };
  if (!std::exchange(is_filled_, true)) lanes.visit(cluster, usage, score);
  while (takes_turns && scored < rescored_in_turn) {
    next_user_ = lanes.visit_user(next_user_, cluster, usage, score);
    if (next_user_.empty()) break;
  }
  for (const std::string& user : std::exchange(stirred_, {}))
    lanes.visit_user(user, cluster, usage, score);
}

void Lineup::file(const Lane& lane, double floor, const ClusterView& cluster,
                  const FairShare& usage) {
  const JobNumber head = lane.head();
  const bool ages = cluster.policy.kind == Policy::Kind::standard;
  const double gain = std::chrono::duration<double>(cluster.now) / cluster.policy.ageing_time;
  const double score = std::max(floor, score_of(contender_in(lane, head, cluster, usage)));
  const Standing standing{score - (ages ? gain : 0), lane.place_of(head), &lane, floor,
                          lane.shape->duration()};
  File& file = files_[&lane];
  if (file.group == nullptr) {
    Shape need = need_of(cluster, *lane.shape);
    need.booked_for = lane.shape->booked_for;
    file.group = &groups_[need];
    file.standing = file.group->insert(standing).first;
    return;
  }
  const auto after = std::next(file.standing);
  auto node = file.group->extract(file.standing);
  node.value() = standing;
  file.standing = file.group->insert(after, std::move(node));
}

}  // namespace sublet::scheduler
