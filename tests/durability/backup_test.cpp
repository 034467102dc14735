#include <gmock/gmock.h>

#include "common/model/text.hpp"
#include "tests/cluster/two_hosts.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using Backup = TwoHostsTest;

TEST_F(Backup, BringsASiteBackAfterItsDiskHasDied) {
  start("keep_completed = 777");
  const std::string running = start_job("");
  const std::string held = submit("echo from the backup", "-h");
  EXPECT_THAT(refusal("sublet backup mine"), HasSubstr("run this as the server's user"));
  shell("(until [ -e enough ]; do echo true | qsub -h; done; touch ended) >more 2>&1 &");
  wait_until("more is submitted", [&] { return !read("more").empty(); });
  const std::size_t before = words(read("more")).size();
  as_root("sublet backup saved");
  open_gate("enough");
  await_file("ended");
  // The hosts have seen later epochs than the backup's.
  for (int restart = 0; restart < 2; ++restart) {
    kill_daemon(server(), "server");
    as_root("sublet up");
    EXPECT_EQ(exit_status(submit("true")), "0");
  }

  kill_daemon(server(), "server");
  EXPECT_THAT(as_root("rm -r cluster && sublet restore saved && sublet up"),
              HasSubstr("scheduling is off"));
  EXPECT_THAT(shell("qmgr -c 'list server'"), HasSubstr("keep_completed = 777"));
  EXPECT_GT(std::stoul(shell("qselect -s H | wc -l")), before);
  as_root("qmgr -c 'set server scheduling = True'");
  shell("qrls " + held);
  open_gate("end");
  EXPECT_EQ(exit_status(held), "0");
  EXPECT_EQ(output(held), "from the backup\n");
  EXPECT_EQ(exit_status(running), "0");
  EXPECT_EQ(attribute(running, "start_count"), "1");
  EXPECT_GT(std::stoul(submit("true")), 1'000'000);
}

TEST_F(Backup, OverwritesNothingAndLeavesNothingHalfDone) {
  init_server();
  shell(
      "sublet backup saved/ && qmgr -c 'set server keep_completed = 777' && mkdir small && mount "
      "-t tmpfs -o size=8k tmpfs small");
  EXPECT_THAT(refusal("sublet backup small/saved"), HasSubstr("full"));
  EXPECT_EQ(shell("ls -A small; umount small; stat -c %a saved"), "700");
  EXPECT_THAT(refusal("sublet backup saved"), HasSubstr("exists"));
  EXPECT_THAT(refusal("sublet restore small"), HasSubstr("is no backup"));
  EXPECT_THAT(refusal("sublet restore --force saved"), HasSubstr("a server runs"));
  shell("sublet down && cp -a saved damaged && truncate -s 5000 damaged/server/store.db");
  EXPECT_THAT(refusal("sublet restore saved"), HasSubstr("--force"));
  EXPECT_THAT(refusal("sublet restore --force damaged"), HasSubstr("malformed"));
  EXPECT_THAT(shell("sublet up && qmgr -c 'list server' && sublet down"),
              HasSubstr("keep_completed = 777"));
  EXPECT_THAT(shell("sublet restore --force saved && sublet up && qmgr -c 'list server'"),
              HasSubstr("keep_completed = 300"));
  EXPECT_EQ(shell("ls cluster/server.before-*/store.db | wc -l"), "1");
}

TEST_F(Backup, RestoredTwiceUsesNoNumberTwice) {
  init_server();
  shell("sublet backup saved");
  const auto next_number = [this] {
    shell("sublet down && sublet restore --force saved && sublet up");
    return std::stoul(shell("qmgr -c 'list server' | sed -n 's/.*next_job_number = //p'"));
  };
  const std::size_t first = next_number();
  EXPECT_GT(next_number(), first);
}

TEST_F(Backup, ANewSiteDoesNotBeginOnAnotherOnesImages) {
  const std::string image = "cluster/server/images/" + std::string(64, 'a');
  shell("mkdir -p cluster/server/images && touch " + image);
  EXPECT_THAT(refusal("sublet server init"), HasSubstr("holds the images of a site"));
  EXPECT_TRUE(exists(directory() / image));
}

}  // namespace
}  // namespace sublet::test
