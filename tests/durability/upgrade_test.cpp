// From the programs of an earlier commit to these.
#include <gmock/gmock.h>

#include "common/model/text.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

class Upgrade : public NetworkTest {
 protected:
  static std::string earlier(const std::string& command) {
    return "PATH=$PWD/earlier:$PATH; " + command;
  }

  std::string submit_earlier(const std::string& script, const std::string& options) const {
    return shell(earlier(
        fmt::format("printf '%s\\n' {} | qsub -d . -j oe -o '$PBS_JOBID.out' -W umask=022 {}",
                    shell_quote("#!/bin/sh\n" + script), options)));
  }

  void upgrade(const std::string& machine, const std::string& daemon) {
    shell_on(machine, fmt::format("pid=$(cat $SUBLET_DIR/{}.pid); kill $pid; while kill -0 $pid "
                                  "2>/dev/null; do sleep 0.01; done; sublet up",
                                  daemon));
  }

  // Old commands and new ones each get a job through each host.
  void expect_all_is_well() const {
    for (const char* host : {"n1", "n2"}) {
      const std::string options = fmt::format("-q owner -l nodes={}-owner", host);
      EXPECT_EQ(exit_status(submit_earlier("exit 3", options)), "3");
      EXPECT_EQ(exit_status(submit("exit 4", options)), "4");
      EXPECT_EQ(attribute(jobs.at(fmt::format("{}-guest", host)), "job_state"), "S");
    }
    EXPECT_EQ(shell(earlier("qstat | grep -c '^[0-9].* [RS] '")), "4");
  }

  std::map<std::string, std::string> jobs;  // by slot
};

TEST_F(Upgrade, SlowlyGoesPieceByPieceUnderRunningAndPreemptedJobs) {
  REQUIRE(std::filesystem::exists(SUBLET_EARLIER), "build-release has not run");
  shell("cp -a " SUBLET_EARLIER " earlier");
  shell(earlier("sublet server init && qmgr -c 'set server login_shell = False'"));
  for (const std::string host : {"n1", "n2"}) {
    add_machine(host);
    shell_on(host, earlier(fmt::format("sublet host join {} --cpus 2", token())));
  }
  shell("qmgr -c 'set queue owner acl_users = alice'");
  become("alice");
  for (const std::string slot : {"n1-guest", "n2-guest", "n1-owner", "n2-owner"}) {
    jobs[slot] = submit_earlier(
        fmt::format("echo once; touch {}; {}", slot, wait_at("end")),
        fmt::format("-l nodes={} -q {}", slot, slot.ends_with("owner") ? "owner" : "batch"));
    await_file(slot);
  }
  const std::string held = submit_earlier("echo once", "-h");
  expect_all_is_well();
  EXPECT_THAT(attempt("echo true | qsub -t 1-3").output, HasSubstr("the server is too old"));

  upgrade("n1", "hostd");
  expect_all_is_well();
  shell_on(server(), "sublet backup before");
  upgrade(server(), "server");
  expect_all_is_well();

  // What an older part would pass over is refused.
  EXPECT_THAT(attempt("qsig -s USR1 " + jobs["n2-owner"]).output, HasSubstr("host n2 is too old"));
  const std::string staging =
      fmt::format("-W stageout={0}/result@localhost:{0}/staged", directory().string());
  for (const char* host : {"n1", "n2"}) {
    const std::string job =
        submit("true", fmt::format("-q owner -l nodes={}-owner {}", host, staging));
    await_comment(job, "too old for this job");
    shell("qdel " + job);
  }
  upgrade("n2", "hostd");
  expect_all_is_well();

  open_gate("end");
  shell(earlier("qrls " + held));
  jobs["none"] = held;
  for (const auto& [slot, job] : jobs) {
    EXPECT_EQ(exit_status(job), "0");
    EXPECT_EQ(output(job), "once\n");
  }
  // Idle slots get new agents by themselves.
  wait_until("no earlier program is left", [&] {
    return shell_on(server(),
                    "find -L /proc/[0-9]*/exe -maxdepth 0 -samefile earlier/sublet-agent "
                    "2>/dev/null; true")
        .empty();
  });
  EXPECT_THAT(log_of("n1", "hostd"), HasSubstr("to upgrade its agent"));
  EXPECT_EQ(exit_status(submit("echo staged >result", "-l nodes=n1-guest " + staging)), "0");
  EXPECT_EQ(read("staged"), "staged\n");

  // The way back is the backup, since the earlier server leaves the new store alone.
  EXPECT_THAT(attempt_on(server(), earlier("sublet down; sublet up")).output,
              HasSubstr("upgrade Sublet"));
  shell_on(server(),
           earlier("rm -r cluster/server; cp -a before/server cluster/server; sublet up; qstat " +
                   held));
}

}  // namespace
}  // namespace sublet::test
