// `sublet host` and `sublet owner`, and what a host may say.
#include "common/wire/client.pb.h"
#include "common/wire/convert.hpp"
#include "common/wire/versions.hpp"
#include "hostd/dialer/dialer.hpp"
#include "tests/cluster/two_hosts.hpp"

namespace sublet::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

using Administration = TwoHostsTest;

TEST_F(Administration, LetsEachOwnerPreemptOnlyGuestsAndOnlyOnItsOwnHosts) {
  start();
  as_root("sublet owner add lab n1 && sublet owner add bob 'n[2]' --queue chem");
  EXPECT_THAT(shell("sublet owner list"), ContainsRegex("bob +chem +n2\nlab +lab +n1"));
  EXPECT_THAT(refusal("echo true | qsub -q chem"), HasSubstr("it is for the groups bob"));
  EXPECT_THAT(refusal("echo true | qsub -q lab -l nodes=n2"),
              HasSubstr("no node of the queue lab"));

  const std::string alice_as_guest = start_job("-l nodes=n2:ppn=4");
  become("bob");
  const std::string bob_as_guest = start_job("-l nodes=n1:ppn=4");
  become("alice");
  const std::string first = start_job("-q lab -l nodes=1:ppn=4", "first");
  await_state(bob_as_guest, "S");
  const std::string second = submit("true", "-q lab -p 1000");
  EXPECT_THAT(attribute(second, "comment"), HasSubstr("n1-owner has too few free CPUs"));
  EXPECT_EQ(attribute(alice_as_guest, "job_state") + attribute(first, "job_state"), "RR");

  become("bob");
  EXPECT_EQ(exit_status(submit("true", "-q chem")), "0");
  open_gate("first");
  EXPECT_EQ(exit_status(second), "0");
  open_gate("end");
  EXPECT_EQ(exit_status(alice_as_guest) + exit_status(bob_as_guest), "00");
  EXPECT_EQ(attribute(alice_as_guest, "preempt_count"), "1");
  EXPECT_EQ(attribute(first, "preempt_count"), "");
}

TEST_F(Administration, LetsAnOwnerStopAndResumeLendingWithoutRoot) {
  start();
  as_root("sublet owner add lab n1");
  const std::string running = start_job("-l nodes=n1");
  EXPECT_THAT(refusal("sublet owner stop-lending 'n[1-2]'"),
              HasSubstr("alice is not an owner of host n2"));
  const std::string guest = submit("true", "-l nodes=n1");
  EXPECT_THAT(attribute(guest, "comment"), HasSubstr("owner has stopped lending"));
  EXPECT_THAT(shell("sublet host list"), ContainsRegex("n1 +not-lent .* @lab"));
  EXPECT_EQ(exit_status(submit("true", "-q lab")), "0");
  await_state(running, "R");
  shell("sublet owner resume-lending n1");
  EXPECT_EQ(exit_status(guest), "0");

  EXPECT_THAT(attempt_on(server(), "sublet owner add labs n2").output,
              HasSubstr("no Unix group 'labs'"));
  as_root("sublet owner remove lab");
  EXPECT_THAT(refusal("echo true | qsub -q lab"), HasSubstr("Queue is not enabled"));
}

TEST_F(Administration, DrainsResumesAndRemovesHosts) {
  start();
  const std::string running = start_job("-l nodes=n1");
  EXPECT_THAT(refusal("sublet host drain n1"), HasSubstr("only an operator or a manager"));
  as_root("sublet host drain 'n[1-2]' --reason 'new disks'");
  const std::string waiting = submit("hostname");
  kill_daemon(server(), "server");
  as_root("sublet up");
  await_slot("n1-guest", "running-preemptible");
  await_slot("n2-guest", "free");
  EXPECT_THAT(shell("sublet host list"),
              ContainsRegex("n1 +draining .*by root: new disks\nn2 +drained"));
  EXPECT_THAT(shell("pbsnodes -ln n2"), ContainsRegex("n2-guest +offline +drained by root"));
  EXPECT_THAT(attempt_on(server(), "sublet host remove --force n1").output, HasSubstr("has 1 job"));

  as_root("sublet host resume n2");
  EXPECT_EQ(exit_status(waiting), "0");
  EXPECT_EQ(output(waiting), "n2\n");
  open_gate("end");
  EXPECT_EQ(exit_status(running), "0");
  as_root("sublet host remove n1");
  await_log("n1", "hostd", "host n1 has been removed");
  EXPECT_THAT(shell("sublet host list --json; pbsnodes"), Not(HasSubstr("n1")));
}

TEST_F(Administration, RequeuesADeadHostsJobsAtOnceOnlyWhenTold) {
  start("host_timeout = 0");
  const std::string job = start_job("");
  shell_on("n1", "sublet down");
  await_slot("n1-guest", "down");
  EXPECT_THAT(attempt_on(server(), "sublet host remove n1").output, HasSubstr("add --force"));
  as_root("sublet host remove --force n1");
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "exec_host"), "n2/0");
}

// The test speaks with n2's certificate.
TEST_F(Administration, RefusesAHostThatSpeaksForAnothersJob) {
  start();
  const std::string job = start_job("-l nodes=n1");
  kill_daemon("n2", "hostd");
  pb::Request hello;
  hello.set_version(wire::base_protocol);
  pb::FromHost& snapshot = *hello.mutable_host_hello();
  snapshot.mutable_ping();
  snapshot.mutable_description()->set_sharing("whole");
  *snapshot.add_runs()->mutable_run() = wire::to_message(RunId{1, 1});
  snapshot.mutable_runs(0)->set_phase(pb::RunReport::ENDED);
  const auto refusal_as = [&](const std::string& name) {
    snapshot.mutable_description()->set_name(name);
    snapshot.mutable_description()->set_incarnation("another");
    wire::EventLoop loop;
    hostd::Dialer dialer(loop, os::ClusterDir(cluster_dir("n2")));
    std::unique_ptr<wire::Channel> link;
    pb::ToHost order;
    dialer.dial([&](std::unique_ptr<wire::Channel> channel, const std::string& error) {
      if (!channel) fail("{}", error);
      link = std::move(channel);
      link->set_handlers({[&](const std::string& bytes) {
                            if (!order.has_refusal() && order.ParseFromString(bytes) &&
                                order.has_refusal())
                              loop.stop();
                          },
                          [&] { loop.stop(); }});
      link->send(hello);
    });
    loop.run();
    return order.refusal();
  };

  await_slot("n2-guest", "down");
  EXPECT_THAT(refusal_as("n1"), HasSubstr("its certificate is for host n2"));
  EXPECT_THAT(refusal_as("n2"), HasSubstr("job 1 does not run on host n2"));
  await_log(server(), "server", "refused a report of host n2");
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "1");
}

}  // namespace
}  // namespace sublet::test
