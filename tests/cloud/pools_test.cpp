// Pools whose instances are real host daemons, by way of the command interface.
#include "tests/cloud/cloud_test.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class Pools : public CloudTest {
 protected:
  std::string local(const std::string& name, const std::string& keys) const {
    return pool(name, fmt::format("command = '{}'\n{}", command(), keys));
  }
  std::string start_on_a_worker(const std::string& options = "") const {
    std::string job = submit("touch $PBS_JOBID.started\n" + wait_at("end"), options);
    await_file(job + ".started");
    return job;
  }
};

TEST_F(Pools, GrowWithTheQueueInItsOrderAndShrinkToTheirMinimum) {
  write("setup", "echo \"it's $((1 + 1))\" >>set-up\r\n");
  configure(local("burst", fmt::format("min = 1\nmax = 3\nidle_time = 1\nsetup = '{}/setup'",
                                       directory().string())));
  await_slot("burst-1", "free");
  EXPECT_EQ(read("set-up"), "it's 2\n");
  EXPECT_EQ(node_attribute("burst-2", "power_state"), "Shutdown");

  as_root("qmgr -c 'set server scheduling = False'");
  const std::string script = "touch $PBS_JOBID.started\n" + wait_at("end");
  const std::vector jobs{submit(script, "-p -10"), submit(script), submit(script),
                         submit(script, "-p 10")};
  as_root("qmgr -c 'set server scheduling = True'");
  for (const std::string& job : std::span(jobs).subspan(1)) await_file(job + ".started");
  await_instances(3);
  EXPECT_EQ(attribute(jobs[0], "job_state"), "Q");

  open_gate("end");
  for (const std::string& job : jobs) EXPECT_EQ(exit_status(job), "0");
  await_instances(1);
  EXPECT_EQ(shell("wc -l <set-up"), "3");
}

TEST_F(Pools, StartNoWorkerWhileAHostHasRoom) {
  become("");
  add_machine("n1");
  join("n1", "--cpus 1 --driver native");
  become("alice");
  configure(local("burst", "max = 1"));
  EXPECT_EQ(attribute(start_on_a_worker(), "exec_slots"), "n1-guest");
  await_instances(0);
  EXPECT_EQ(attribute(start_on_a_worker(), "exec_slots"), "burst-1");
}

TEST_F(Pools, NeverDeleteAWorkerUnderItsJobThoughTheyAreGone) {
  configure(local("burst", "max = 1\nidle_time = 1"));
  const std::string job = start_on_a_worker();
  configure(local("other", "max = 1\nidle_time = 1"));
  kill_daemon("server");
  as_root("sublet up");
  const std::string second = submit("true");
  EXPECT_EQ(exit_status(second), "0");
  EXPECT_EQ(attribute(second, "exec_slots"), "other-1");
  await_instances(1);
  EXPECT_EQ(attribute(job, "job_state"), "R");

  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "1");
  await_instances(0);
  EXPECT_NE(attempt("pbsnodes burst-1").status, 0);
}

TEST_F(Pools, GiveUpTheJobsOfADeadWorkerAtAManagersWord) {
  as_root("qmgr -c 'set server host_timeout = 0'");
  configure(local("burst", "max = 1"));
  const std::string job = start_on_a_worker();
  as_root("kill -9 $(cat i/*/hostd.pid)");
  await_slot("burst-1", "down");
  as_root("SUBLET_DIR=$(echo $PWD/i/*) sublet down; rm -r i/*; sublet host remove --force burst-1");
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "2");
}

TEST_F(Pools, AreNotRentedWholeForAUserWhomTheyDoNotKnow) {
  become("");
  write("setup", "grep -v alice /etc/passwd >passwd-$$ && mount --bind passwd-$$ /etc/passwd\n");
  const std::string apart =
      site_script("apart", fmt::format("exec unshare --mount {} \"$@\"", command()));
  configure(pool("burst", fmt::format("max = 9\ncommand = '{}'\nsetup = '{}/setup'", apart,
                                      directory().string())));
  become("alice");
  const std::string job = submit("true");
  EXPECT_THAT(await_state(job, "H")["comment"], HasSubstr("alice"));
  await_instances(3);
}

TEST_F(Pools, OutlastARosterThatCannotBeWritten) {
  configure(local("burst", "max = 1\nidle_time = 1"));
  start_on_a_worker();
  as_root("mv cluster/server/roster kept && mkdir cluster/server/roster");
  open_gate("end");
  await_instances(0);
  const std::string next = submit("true");
  await_listed("roster");
  as_root("rmdir cluster/server/roster && sublet cloud retry burst");
  EXPECT_EQ(exit_status(next), "0");
}

TEST_F(Pools, GiveEachWorkerATokenThatWorksOnce) {
  configure(local("burst", "min = 1\nmax = 1"));
  await_slot("burst-1", "free");
  const os::Finished again =
      attempt_on(server(),
                 "SUBLET_DIR=$PWD/thief sublet host join $(grep -o 'sublet1/[^ ]*' i/*/user-data | "
                 "tr -d \\') --config i/*/host.toml");
  EXPECT_THAT(again.output, HasSubstr("the token has been used already"));
}

TEST_F(Pools, OfATenantTakeOnlyItsMembersJobsWhichOverflow) {
  configure(local("shared", "max = 2") + local("lab", "max = 1\ntenant = 'Lab'\ngroups = 'lab'"));
  become("bob");
  EXPECT_THAT(attempt("echo true | qsub -A lab").output, HasSubstr("no member of the tenant lab"));
  EXPECT_THAT(attribute(start_on_a_worker("-A other"), "exec_slots"), StartsWith("shared-"));
  become("alice");
  EXPECT_EQ(attribute(start_on_a_worker("-A LAB"), "exec_slots"), "lab-1");
  EXPECT_THAT(attribute(start_on_a_worker("-A lab"), "exec_slots"), StartsWith("shared-"));
  EXPECT_THAT(attempt("echo true | qsub -l nodes=lab-1").output, HasSubstr("-A lab"));
}

TEST_F(Pools, BootAnImageAndRunAJobWithSeveralNodes) {
  become("");
  add_image("tiny");
  configure(local("boot", "max = 1\nbootable = true\nqueue = 'images'") +
            local("plain", "max = 2"));
  become("alice");
  EXPECT_EQ(result_of(print_system, "-q images -l nodes=1:tiny"), "tiny\n");
  EXPECT_EQ(result_of("pbsdsh sh -c 'echo $PBS_NODENUM' | sort", "-l nodes=2"), "0\n1\n");
}

TEST_F(Pools, SayWhyTheirCommandFailsAndLeaveTheJobToAnother) {
  become("");
  const std::string broken =
      site_script("broken", "[ $1 = list ] || { echo 'no credit' >&2; exit 1; }");
  become("alice");
  configure(pool("broken", fmt::format("max = 1\ncommand = '{}'", broken)));
  const std::string job = submit("true");
  await_listed("no credit");
  EXPECT_THAT(attempt("sublet cloud reload").output, HasSubstr("only a manager"));
  EXPECT_THAT(attempt_on(server(), "sublet host remove broken-1").output, HasSubstr("cloud.toml"));
  configure(local("good", "max = 1") +
            pool("broken", fmt::format("max = 1\ncommand = '{}'", broken)));
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "1");
}

}  // namespace
}  // namespace sublet::test
