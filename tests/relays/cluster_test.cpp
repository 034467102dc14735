// Real host daemons as one another's relays, each in a network namespace.
#include "common/joining/files.hpp"
#include "common/joining/joining.pb.h"
#include "common/tls/certificate.hpp"
#include "common/wire/client.pb.h"
#include "hostd/dialer/dialer.hpp"
#include "tests/cluster/two_hosts.hpp"

namespace sublet::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Relays : public TwoHostsTest {
 protected:
  void start_with_third_host(const std::string& server_settings = "") {
    start(server_settings);
    become("");
    add_machine("n3");
    join("n3", "--cpus 4");
    become("alice");
  }

  void await_way(const std::string& host, const std::string& way) const {
    const auto is_so = ContainsRegex(fmt::format("\n{} +[^ ]+ +{} ", host, way));
    wait_until(fmt::format("{} is connected to {}", host, way), [&] {
      return testing::Value(shell("sublet relay list " + host), is_so) &&
             node_attribute(host + "-guest", "state") != "down";
    });
  }

  // It has run once, and nothing has held it up for good.
  void finish(const std::string& job) const {
    open_gate("end");
    EXPECT_EQ(exit_status(job), "0");
    EXPECT_EQ(attribute(job, "start_count"), "1");
  }
};

TEST_F(Relays, CarryAReclaimAndAJobsOwnCommandsThroughTwoLevels) {
  start_with_third_host();
  write("mom_hierarchy",
        "<path>\r\n<level>n1</level>\r\n<level>n2</level>\r\n<level>n3</level>\r\n</path>");
  EXPECT_EQ(as_root("sublet relay import mom_hierarchy"), "Hosts with relays: 2");
  as_root("qmgr -c 'set queue owner acl_users += alice'");
  await_way("n2", "n1");
  await_way("n3", "n2");
  EXPECT_THAT(shell("sublet relay list"), ContainsRegex("n1 +- +the server +1 of 1"));
  EXPECT_THAT(shell("sublet relay list n3 --json"), HasSubstr(R"("through": "n2")"));
  EXPECT_EQ(shell_on("n3", "ss -Htn state established dport = :15501"), "");

  const std::string guest = start_job("-l nodes=n3");
  const std::string owner =
      submit("qstat -f " + guest + "\n" + wait_at("leave"), "-q owner -l nodes=n3");
  await_state(guest, "S");
  wait_until("the owner's job has its answer",
             [&] { return output(owner).find("Job Id") != std::string::npos; });
  open_gate("leave");
  await_state(guest, "R");
  EXPECT_EQ(exit_status(submit("pbsdsh true", "-l nodes=3")), "0");
  finish(guest);
}

TEST_F(Relays, ThatDieLeaveTheirHostsToTheNextAndThenToTheServerAndGetThemBack) {
  start_with_third_host();
  as_root("sublet relay set n3 n1,n2");
  await_way("n3", "n1");
  const std::string job = start_job("-l nodes=n3");
  kill_daemon("n1", "hostd");
  await_way("n3", "n2");
  kill_daemon("n2", "hostd");
  await_way("n3", "the server");
  EXPECT_THAT(shell("sublet relay list"), ContainsRegex("n1 +- +nothing +0 of 1"));
  for (const std::string relay : {"n2", "n1"}) {
    shell_on(relay, "sublet up");
    await_way("n3", relay);
  }
  finish(job);
}

TEST_F(Relays, ThatFallSilentAreLeftWithinTheLease) {
  start("host_timeout = 8");
  as_root("sublet relay set n2 n1");
  await_way("n2", "n1");
  const std::string job = start_job("-l nodes=n2");
  cut_off("n1");
  await_way("n2", "the server");
  restore("n1");
  await_way("n2", "n1");
  finish(job);
}

TEST_F(Relays, AreRememberedByTheServerAndByAHostThatCannotReachIt) {
  start();
  as_root("sublet relay set n2 n1");
  await_way("n2", "n1");
  const std::string job = start_job("-l nodes=n2");
  shell_on("n2", fmt::format("ip route add unreachable {}", ipv4(server())));
  kill_daemon("n2", "hostd");
  kill_daemon(server(), "server");
  as_root("sublet up");
  shell_on("n2", "sublet up");
  await_way("n2", "n1");
  finish(job);
}

TEST_F(Relays, FollowAChangeOfPortAndCloseItWhenTheyAreNoneAnyMore) {
  start();
  EXPECT_EQ(shell_on("n1", "ss -Htln"), "");
  as_root("sublet relay set n2 n1; qmgr -c 'set server relay_port = 15600'");
  wait_until("n2 uses the new port",
             [&] { return !shell_on("n2", "ss -Htn state established dport = :15600").empty(); });
  await_way("n2", "n1");
  as_root("sublet relay unset n2");
  await_way("n2", "the server");
  wait_until("n1 has closed its port", [&] { return shell_on("n1", "ss -Htln").empty(); });
  EXPECT_THAT(shell("sublet relay list"), HasSubstr("There are no relays"));
}

TEST_F(Relays, AreForManagersToArrangeAndSayWhatIsAmiss) {
  start();
  EXPECT_THAT(refusal("sublet relay set n2 n1"), HasSubstr("only a manager"));
  EXPECT_THAT(refusal("sublet relay list n9"), HasSubstr("there is no host n9"));
  EXPECT_THAT(as_root("sublet relay set 'n[2-3]' n1,later"), HasSubstr("name of later, n3"));
  EXPECT_THAT(attempt_on(server(), "sublet relay set n1 n2").output, HasSubstr("its own relay"));
  await_way("n2", "n1");
  as_root("sublet host revoke n1");
  await_way("n2", "the server");
  EXPECT_THAT(shell("sublet relay list"), HasSubstr("it has been revoked"));
}

TEST_F(Relays, CarryNoHostThatIsRevoked) {
  start();
  as_root("sublet relay set n2 n1");
  await_way("n2", "n1");
  as_root("sublet host revoke n2");
  await_log("n2", "hostd", "to bring this machine back");
  EXPECT_THAT(shell("sublet relay list n2"), HasSubstr("nothing"));
}

TEST_F(Relays, SpeakOnlyForTheHostsThatTheyWereGiven) {
  start();
  kill_daemon("n1", "hostd");
  await_slot("n1-guest", "down");
  pb::Request hello;
  hello.set_version(1);
  hello.mutable_host_hello()->mutable_ping();
  hello.mutable_host_hello()->mutable_description()->set_name("n1");
  hello.mutable_host_hello()->mutable_description()->set_sharing("whole");
  pb::FromHost parcel;
  pb::Relayed::Arrival& arrival = *parcel.add_relayed()->mutable_arrival();
  arrival.set_host("n2");
  arrival.set_address(ipv4("n2"));
  const os::Path identity = os::ClusterDir(cluster_dir("n2")).host_identity();
  arrival.set_key(tls::inspect(joining::read_identity(identity, "").certificate).key_fingerprint);

  wire::EventLoop loop;
  hostd::Dialer dialer(loop, os::ClusterDir(cluster_dir("n1")));
  std::unique_ptr<wire::Channel> link;
  pb::Ruling ruling;
  const auto on_message = [&](const std::string& bytes) {
    pb::ToHost order;
    if (order.ParseFromString(bytes) && !order.relayed().empty() &&
        ruling.ParseFromString(order.relayed(0).message()))
      loop.stop();
  };
  dialer.dial([&](std::unique_ptr<wire::Channel> channel, const std::string& error) {
    if (!channel) fail("{}", error);
    link = std::move(channel);
    link->set_handlers({on_message, [&] { loop.stop(); }});
    link->send(hello);
    link->send(parcel);
  });
  loop.run();
  EXPECT_EQ(ruling.refusal(), "n1 is no relay of host n2");
  await_way("n2", "the server");
}

}  // namespace
}  // namespace sublet::test
