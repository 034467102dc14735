#include "tests/faults/planted.hpp"

#include <gmock/gmock.h>

#include "tests/faults/world.hpp"

namespace sublet::faults {
namespace {

using testing::ContainsRegex;

std::string first_violation(Bug bug, std::uint64_t seeds = 300) {
  planted() = bug;
  std::string violation;
  for (std::uint64_t seed = 1; seed <= seeds && violation.empty(); ++seed)
    violation = World(seed).run();
  return violation;
}

TEST(PlantedBugs, DoNothingWhileTheyAreOff) { EXPECT_EQ(first_violation(Bug::none, 30), ""); }

TEST(PlantedBugs, ThatLoseAJobAreCaught) {
  EXPECT_THAT(first_violation(Bug::number_not_stored),
              ContainsRegex("acknowledged job [0-9]+ is lost"));
}

TEST(PlantedBugs, ThatGiveACpuTwoHoldersAreCaught) {
  EXPECT_THAT(first_violation(Bug::cpu_taken_early), ContainsRegex("CPU . of n. has two holders"));
}

TEST(PlantedBugs, ThatForgetAVictimAreCaught) {
  EXPECT_THAT(first_violation(Bug::victim_left_out), ContainsRegex("victim .* does not resume"));
}

}  // namespace
}  // namespace sublet::faults
