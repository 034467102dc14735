// A cluster as a job, and its members' jobs.
#include <gmock/gmock.h>

#include "tests/virtual_clusters/site.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class MembersJobs : public Site {
 protected:
  // Counts in the file `ticks` until the gate `end` opens.
  static constexpr const char* tick =
      "until [ -e end ]; do echo >>$(hostname).ticks; sleep 0.02; done\n";

  void await_ticks(const std::string& node) const {
    const std::size_t before = read(node + ".ticks").size();
    wait_until(node + " runs", [&] { return read(node + ".ticks").size() > before; });
  }

  std::string reclaim(const std::string& host, const std::string& script) {
    become("bob");
    std::string job = submit(script, fmt::format("-q owner -l nodes={}-owner", host));
    become("alice");
    return job;
  }
};

TEST_F(MembersJobs, SurviveAResizeAndAReclaimAndReachOutThroughNat) {
  open_site(3);
  add_web_server("web");
  shell("sublet cluster create c --image tiny --nodes 2 --nat");
  EXPECT_EQ(node_attribute("n1-guest", "slot_state"), "running-cluster");
  const std::string job =
      submit(std::string(tick) + "wget -q -O - web:8000", "-l cluster=c -l nodes=c-2");
  await_ticks("c-2");

  shell("sublet cluster resize c 3");
  EXPECT_EQ(run_in("c", "cat $PBS_NODEFILE; pbsdsh hostname | sort", "-l nodes=c-1+c-3"),
            "c-1\nc-3\nc-1\nc-3");

  // On the host of the new node, which has no job.
  reclaim(fact("c", "/nodes/2/host"), wait_at("owner"));
  await_state(job, "S");
  for (const char* node : {"0", "1", "2"})
    await_fact("c", fmt::format("/nodes/{}/state", node), "frozen");
  const std::string ticks = read("c-2.ticks");
  const std::string waiting = submit("true", "-l cluster=c");
  await_comment(waiting, "the cluster c is frozen");
  EXPECT_EQ(read("c-2.ticks"), ticks);
  open_gate("owner");
  await_ticks("c-2");
  EXPECT_EQ(exit_status(waiting), "0");

  EXPECT_THAT(shell("sublet cluster resize c 1"), HasSubstr("leaving"));
  await_fact("c", "/nodes/2", "");
  await_ticks("c-2");
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(output(job), "this is web\n");
  EXPECT_EQ(attribute(job, "start_count"), "1");
  await_fact("c", "/nodes/1", "");
  EXPECT_EQ(run_in("c", "hostname"), "c-1");
}

TEST_F(MembersJobs, FindEveryNameAllThroughAResize) {
  open_site(1);
  shell("sublet cluster create c --image tiny --nodes 2");
  const std::string job = submit(
      "until [ -e end ]; do echo >>c-1.ticks; nslookup -type=a c-2.c.internal >said || cat said; "
      "done",
      "-l cluster=c -l nodes=c-1");
  await_ticks("c-1");
  for (const std::string added : {"c-3", "c-4"}) {
    shell("sublet cluster resize c " + added.substr(2));
    EXPECT_THAT(run_in("c", fmt::format("nslookup -type=a {}.c.internal", added), "-l nodes=c-2"),
                HasSubstr("Name:\t" + added));
  }
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(output(job), "");
}

TEST_F(MembersJobs, ComeOnlyFromTheOwnerAndTheNamedGroup) {
  open_site(1);
  become("bob");
  shell("sublet cluster create bobs --image tiny --group lab");
  become("alice");
  shell("sublet cluster create alices --image tiny");
  EXPECT_EQ(run_in("bobs", "id -un"), "alice");
  EXPECT_THAT(refusal_of("sublet cluster resize bobs 2"), HasSubstr("only the owner"));
  EXPECT_THAT(refusal_of("sublet cluster member add bobs root"), HasSubstr("only the owner"));
  EXPECT_THAT(refusal_of("sublet cluster delete bobs"), HasSubstr("another user's job"));
  const std::string job = submit(wait_at("end"), "-l cluster=bobs");

  become("bob");
  EXPECT_THAT(refusal_of("echo true | qsub -l cluster=alices"),
              HasSubstr("bob is no member of the cluster alices"));
  EXPECT_THAT(shell("sublet cluster show alices"), Not(HasSubstr("10.213")));
  EXPECT_THAT(attribute(submit("true"), "exec_host"), Not(HasSubstr("alices")));
  shell("sublet cluster member remove bobs @lab");
  EXPECT_THAT(await_state(job, "C")["comment"], HasSubstr("has left the cluster"));
  become("alice");
  EXPECT_THAT(refusal_of("echo true | qsub -l cluster=bobs"), HasSubstr("no member"));
}

TEST_F(MembersJobs, QueueForTheirClustersNodesAndHaveTheirOwnLimits) {
  open_site(1);
  shell("sublet cluster create c --image tiny --memory 256mb");
  EXPECT_THAT(refusal_of("echo true | qsub -l cluster=c -l nodes=1:ppn=2"),
              HasSubstr("the largest node that would do has 1"));
  const std::string first = submit(wait_at("end"), "-l cluster=c");
  const std::string glutton = submit("workload memory 200 ready never", "-l cluster=c -l mem=32mb");
  await_comment(glutton, "c-1 has too few free CPUs");
  open_gate("end");
  EXPECT_EQ(exit_status(first), "0");
  EXPECT_EQ(exit_status(glutton), "-10");
  EXPECT_EQ(exit_status(submit("sleep 1000", "-l cluster=c -l walltime=1")), "-11");
  EXPECT_EQ(fact("c", "/state"), "up");
}

TEST_F(MembersJobs, RunAgainWhenAnOwnerRequeuesTheirCluster) {
  open_site(2, "", "preempt = 'requeue'\ngrace = '60s'");
  shell("sublet cluster create c --image tiny --nodes 2");
  const std::string job =
      submit("trap 'echo warned; exit 1' TERM; echo began\n" + std::string(tick),
             "-l cluster=c -l nodes=c-1");
  await_ticks("c-1");
  reclaim("n2", wait_at("owner"));
  await_fact("c", "/state", "queued");
  await_state(job, "Q");
  open_gate("owner");
  await_ticks("c-1");
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "2");
  EXPECT_THAT(output(job), testing::MatchesRegex("began\n.*warned\nbegan\n"));
}

TEST_F(MembersJobs, StayOffLentHostsIfTheirClusterAsksTo) {
  open_site(1);
  const std::string create = "sublet cluster create c --image tiny --never-preempted";
  EXPECT_THAT(refusal_of(create), HasSubstr("lent by its owner"));
  add_machine("own");
  join_with("own", "[[slot]]\nname = 'own'\npool = 'images'");
  shell(create);
  EXPECT_EQ(fact("c", "/nodes/0/host"), "own");
}

// As a newcomer's first try is.
TEST_F(MembersJobs, RunOnSeveralNodesOfOneMachineThatOpensNoPort) {
  up("--cpus 4");
  add_image("tiny");
  become("alice");
  EXPECT_THAT(shell("sublet cluster create demo --image tiny --nodes 3"), HasSubstr("demo-3"));
  EXPECT_EQ(run_in("demo", "pbsdsh hostname | sort", "-l nodes=3"), "demo-1\ndemo-2\ndemo-3");
  EXPECT_EQ(as_root("ss -Hltun"), "");
  EXPECT_THAT(refusal_of("sublet cluster create more --image tiny --nodes 5"),
              HasSubstr("ask for fewer"));
  EXPECT_THAT(shell("sublet cluster create next --image tiny --nodes 2 --no-wait"),
              HasSubstr("queued"));
  shell("sublet cluster resize demo 2");
  await_fact("next", "/state", "up");
  become("");
}

}  // namespace
}  // namespace sublet::test
