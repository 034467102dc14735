#include <iostream>

#include "tests/federation/sites.hpp"

namespace sublet::test {
namespace {

using ManySites = SitesTest;

// Also the benchmark of docs/performance.md.
TEST_F(ManySites, FindTheOneAmongThirtyThatHasRoom) {
  std::vector<std::string> sites{"home"};
  while (sites.size() < 30) sites.push_back(fmt::format("site{}", sites.size()));
  for (const std::string& site : sites) add_site(site);
  peer(sites);
  for (const std::string& site : std::span(sites).first(29)) occupy(site);

  std::vector<std::uint64_t> times;
  write("script", "date +%s%N; hostname\n");
  while (times.size() < 30) {
    const std::string job = shell("date +%s%N >before; qsub -S /bin/sh -o after -j oe script");
    ASSERT_EQ(exit_status(job), "0");
    const std::string after = read("after");
    ASSERT_EQ(words(after).at(1), "site29");
    times.push_back(
        (parse_unsigned(words(after)[0]).value() - parse_unsigned(trim(read("before"))).value()) /
        1000);
  }
  std::ranges::sort(times);
  std::cout << fmt::format("From qsub to the first instruction: median {} us, worst {} us\n",
                           times[15], times.back());
}

}  // namespace
}  // namespace sublet::test
