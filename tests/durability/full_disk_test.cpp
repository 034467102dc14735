#include <gmock/gmock.h>

#include "tests/cluster/two_hosts.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using FullDisk = TwoHostsTest;

TEST_F(FullDisk, RefusesNewJobsHarmsNoRunningOneAndHeals) {
  shell("mkdir cluster && mount -t tmpfs -o size=16m,mode=755 tmpfs cluster");
  remember_mounts();
  start(fmt::format("host_timeout = {}", 3 * slowdown()));
  const std::string lasting = start_job("-l nodes=n1-guest");
  const std::string ending = start_job("-l nodes=n2-guest:ppn=4", "early");
  const std::string queued = submit("true", "-l nodes=n2-guest");
  attempt_on(server(), "cat /dev/zero >cluster/filler");

  // A few may still fit into files that have grown before.
  const std::string said = shell(
      "while echo 'touch $PBS_JOBID.ran' | qsub -d . -j oe -o /dev/null >>acknowledged 2>said; do "
      ":; done; cat said");
  EXPECT_THAT(said, HasSubstr("the server's disk is full"));
  EXPECT_THAT(refusal("echo true | qsub"), HasSubstr("the server's disk is full"));
  EXPECT_THAT(refusal("qdel " + lasting), HasSubstr("the server's disk is full"));
  EXPECT_THAT(shell("sublet status"), HasSubstr("the server's disk is full"));

  open_gate("early");
  EXPECT_EQ(exit_status(ending), "0");
  EXPECT_EQ(attribute(queued, "job_state"), "Q");
  // Hosts keep their leases, also one whose daemon is new, and owners get their machines back.
  kill_daemon("n1", "hostd");
  shell_on("n1", "sublet up");
  const auto lease_end = [this] {
    return std::stoll(std::string(words(read("cluster-n1/host/lease")).at(2)));
  };
  wait_until("a whole lease has passed",
             [&, first = lease_end()] { return lease_end() > first + 3500LL * slowdown(); });
  as_root("sublet host reclaim n1");
  await_state(lasting, "S");
  as_root("sublet host release n1");
  await_state(lasting, "R");

  as_root("rm cluster/filler");
  wait_until("it has healed", [&] {
    return attempt("echo 'touch $PBS_JOBID.ran' | qsub -d . -j oe -o /dev/null >>acknowledged")
               .status == 0;
  });
  kill_daemon(server(), "server");
  as_root("sublet up");
  open_gate("end");
  wait_until("all jobs have ended", [&] { return shell("qselect -s EQRS").empty(); });
  for (const std::string& job : {lasting, ending, queued}) {
    EXPECT_EQ(exit_status(job), "0");
    EXPECT_EQ(attribute(job, "start_count"), "1");
  }
  EXPECT_EQ(shell("ls *.ran | sed s/.ran$// | sort"), shell("sort acknowledged"));
  EXPECT_THAT(log_of("n1", "hostd"), Not(HasSubstr("stands still")));
}

}  // namespace
}  // namespace sublet::test
