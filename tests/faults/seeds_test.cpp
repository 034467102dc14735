#include <gmock/gmock.h>

#include <cstdlib>

#include "tests/faults/world.hpp"

namespace sublet::faults {
namespace {

void expect_no_violation(std::uint64_t first, std::uint64_t count) {
  int failures = 0;
  for (std::uint64_t seed = first; seed < first + count && failures < 10; ++seed) {
    const std::string violation = World(seed).run();
    EXPECT_EQ(violation, "") << "to see its steps: SUBLET_SEED=" << seed
                             << " fault_tests --gtest_filter=*Replays*";
    failures += violation.empty() ? 0 : 1;
  }
}

TEST(Faults, BreakNoPromise) { expect_no_violation(1, 300); }

TEST(Faults, SlowlyBreakNoPromiseInTenThousandSeeds) { expect_no_violation(1, 10'000); }

TEST(Faults, BreakNoPromiseAtAnyCommit) {
  World whole(1);
  ASSERT_EQ(whole.run(), "");
  ASSERT_GT(whole.commits(), 50);
  for (unsigned commit = 1; commit <= whole.commits(); ++commit) {
    for (const bool is_stored : {false, true})
      ASSERT_EQ(World(1, {commit, is_stored}).run(), "")
          << "commit " << commit << (is_stored ? ", stored" : "");
  }
}

TEST(Faults, ASeedReplaysItself) {
  const char* chosen = std::getenv("SUBLET_SEED");
  const std::uint64_t seed = chosen == nullptr ? 7 : std::stoull(chosen);
  World first(seed);
  World second(seed, {}, chosen != nullptr);
  const std::string violation = first.run();
  EXPECT_EQ(second.run(), violation);
  EXPECT_EQ(first.duration(), second.duration());
  EXPECT_EQ(first.tally().launches, second.tally().launches);
  EXPECT_THAT(first.tally().launches, testing::Not(testing::IsEmpty()));
  EXPECT_EQ(violation, "");
}

}  // namespace
}  // namespace sublet::faults
