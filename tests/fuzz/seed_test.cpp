#include <gtest/gtest.h>

#include <set>

#include "tests/fuzz/seeds.hpp"

namespace sublet::fuzz {
namespace {

void replay(const Area& area) {
  std::set<std::string_view> satisfied;
  for (const Seed& seed : seeds_of(area)) {
    const Parser& parser = area.parsers[seed.parser];
    EXPECT_NO_THROW(if (accepts(parser, seed.input)) satisfied.insert(parser.name))
        << to_line(area, seed);
  }
  for (const Parser& parser : area.parsers)
    EXPECT_TRUE(satisfied.contains(parser.name)) << parser.name << " accepts none of its seeds";
}

TEST(FuzzSeeds, OfTheCommandsFindNoFault) { replay(commands_area()); }
TEST(FuzzSeeds, OfImagesFindNoFault) { replay(images_area()); }
TEST(FuzzSeeds, OfTheModelFindNoFault) { replay(model_area()); }
TEST(FuzzSeeds, OfTheProtocolsFindNoFault) { replay(protocols_area()); }
TEST(FuzzSeeds, OfTheSitesFilesFindNoFault) { replay(site_area()); }

}  // namespace
}  // namespace sublet::fuzz
