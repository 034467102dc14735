// A real server with more simulated hosts than the scheduler weighs one by one.
#include <fcntl.h>

#include "common/model/text.hpp"
#include "common/os/socket.hpp"
#include "common/wire/client.pb.h"
#include "common/wire/framing.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

class SimulatedHosts : public NetworkTest {
 protected:
  void TearDown() override {
    if (std::exchange(commands_, {})) {
      wait_until("the load has ended", [this] { return !runs(command_); });
    }
    NetworkTest::TearDown();
  }

  void start(unsigned hosts) {
    init_server();
    kill_daemon("server");
    command_ = fmt::format("sublet-load {} 3 {} 2 {}", hosts, alice_uid, alice_uid);
    shell("mkfifo commands");
    commands_ = os::open_file(directory() / "commands", O_RDWR);
    shell(fmt::format("exec {} <commands >answers 2>&1 &", command_));
    ask("enrol");
    shell("sublet up");
    ask("connect");
    shell("qmgr -c 'set queue owner acl_users += alice'");
  }

  std::string ask(const std::string& command) const {
    const std::size_t before = read("answers").size();
    os::write_all(commands_.get(), command + "\n");
    wait_until("the load has done: " + command, [&] { return read("answers").size() > before; });
    std::string answer = read("answers").substr(before);
    if (!answer.starts_with('{')) fail("{}", answer);
    return answer;
  }

  std::uint64_t count(const std::string& command) const {
    return parse_unsigned(shell(command + " | wc -l")).value();
  }

 private:
  std::string command_;
  os::Fd commands_;
};

TEST_F(SimulatedHosts, AreAllListedOnceAndFilledAndTakenBack) {
  start(1100);
  EXPECT_EQ(count("pbsnodes -l all"), 2200);
  EXPECT_EQ(count("pbsnodes -l all | sort -u"), 2200);
  EXPECT_EQ(count("sublet host list"), 1101);
  EXPECT_EQ(count("pbsnodes sim000700 | grep ^sim"), 2);

  ask("queue 2000");
  EXPECT_THAT(ask("reclaim 1 200"), HasSubstr(R"("orders": )"));
  shell("qmgr -c 'set server scheduling = False'");
  const std::uint64_t queued = count("qstat | grep ' Q '");
  EXPECT_GT(queued, 1000);
  EXPECT_THAT(shell("qstat -B -f -1"), HasSubstr(fmt::format("Queued:{} ", queued)));
  EXPECT_EQ(count("qstat -f | grep 'job_state = Q'"), queued);
  EXPECT_EQ(count("grep -i -e 'not started' -e refus $SUBLET_DIR/server.log"), 0);
}

TEST_F(SimulatedHosts, KeepTheirJobsThroughACrashOfTheServer) {
  start(1100);
  ask("queue 100");
  shell("qmgr -c 'set server scheduling = False'");
  const std::string before = shell("qstat | awk '{ print $1, $5 }' | cksum");
  kill_daemon("server");
  shell("sublet up");
  ask("connect");
  EXPECT_EQ(shell("qstat | awk '{ print $1, $5 }' | cksum"), before);
  EXPECT_EQ(count("pbsnodes -l"), 0);
}

TEST_F(SimulatedHosts, AreReclaimedWhileAListingGoesUnread) {
  start(40);
  ask("queue 3000");
  pb::Request listing;
  listing.set_version(1);
  listing.mutable_list_jobs()->set_full(true);
  const os::Fd deaf = os::try_connect(cluster_dir() / "server.sock");
  ASSERT_TRUE(os::write_all(deaf.get(), wire::frame(listing.SerializeAsString())));
  shell(
      "(qstat -f | (read -r line; touch reading; until [ -e read ]; do sleep 0.05; done; "
      "grep -c '^Job Id' >count; touch counted)) >/dev/null 2>&1 &");
  await_file("reading");
  EXPECT_THAT(ask("reclaim 1 10"), HasSubstr(R"("orders": )"));
  open_gate("read");
  await_file("counted");
  EXPECT_GE(parse_unsigned(trim(read("count"))).value(), 3000);
}

// So many that no copy of the scheduler is made.
TEST_F(SimulatedHosts, StillSayWhyAJobWaits) {
  start(13'000);
  shell("sublet host drain sim000009");
  become("alice");
  const std::string job = submit("true", "-l nodes=sim000009");
  EXPECT_THAT(shell("sublet why " + job),
              HasSubstr("sim000009-guest is on a host that is drained"));
  EXPECT_THAT(attempt("echo true | qsub --dry-run -l nodes=1:ppn=33").output,
              HasSubstr("the largest node that would do has 32"));
  become("");
  shell("sublet host resume sim000009");
  EXPECT_EQ(await_state(job, "R")["exec_slots"], "sim000009-guest");
}

}  // namespace
}  // namespace sublet::test
