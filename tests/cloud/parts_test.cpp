// What needs no cloud.
#include <gmock/gmock.h>

#include "common/model/error.hpp"
#include "server-integration/cloud/config.hpp"
#include "server-integration/cloud/instances.hpp"

namespace sublet::server {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(CloudFile, IsReadAsPeopleSaveIt) {
  const auto config = parse_cloud(
      "\xef\xbb\xbf[[Pool]]\r\nName = 'Burst'\r\n\r\nMAX = '2'\r\ncommand = 'make --fast'\r\ncpus "
      "= 4\r\n"
      "memory = '8GB'\r\nIdle-Time = 'Never'\r\nimage = 'a, b'\r\n",
      "/etc/sublet/cloud.toml");
  const CloudPool& pool = config.pools(0);
  EXPECT_THAT(workers_of(pool), testing::ElementsAre("burst-1", "burst-2"));
  EXPECT_THAT(pool.workers().account().command(),
              testing::ElementsAre("/etc/sublet/make", "--fast"));
  EXPECT_THAT(pool.workers().environment(), testing::Contains("SUBLET_IMAGE=a, b"));
  EXPECT_EQ(pool.workers().spec().idle_time_s(), 0);
}

TEST(CloudFile, SaysWhatIsWrongAndWhere) {
  const std::string start = "[[pool]]\nname = 'a'\ncommand = '/bin/a'\n";
  const std::string whole = start + "max = 2\ncpus = 1\nmemory = '1gb'\n";
  for (const auto& [text, error] : std::map<std::string, std::string>{
           {whole + "min = 3", "cloud.toml:7: min: it is above max"},
           {whole + "users = 'ann'", "only a tenant has members"},
           {whole + "tenant = 'lab'", "a tenant needs users or groups"},
           {whole + "setup = '/dev/zero'", "/dev/zero is not a file"},
           {whole + whole, "another pool has this name"},
           {start + "max = 2", "give cpus and memory"},
           {start, "needs a max"}})
    EXPECT_THAT([&text = text] { parse_cloud(text, "cloud.toml"); },
                ThrowsMessage<Error>(HasSubstr(error)));
}

TEST(Listing, HasOnlyThisClustersInstances) {
  const auto instances = parse_instances(
      "1 ours-a ALIVE\r\n\r\n2 theirs paused\n3  ours-b failed no \x1b host\n", "ours-");
  ASSERT_EQ(instances.size(), 2);
  EXPECT_EQ(instances[1].id, "3");
  EXPECT_EQ(instances[1].state, Instance::State::failed);
  EXPECT_EQ(instances[1].detail, "no \\x1b host");
  EXPECT_THROW(parse_instances("ours-a alive\n", "ours-"), Error);
  EXPECT_THROW(parse_instances("1 ours-a running\n", "ours-"), Error);
}

}  // namespace
}  // namespace sublet::server
