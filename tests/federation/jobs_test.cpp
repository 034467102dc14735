// Real sites, each in a network namespace.
#include "tests/federation/sites.hpp"

namespace sublet::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

class Sites : public SitesTest {
 protected:
  void start_two(const std::string& flags = "--cpus 1 --driver native") {
    add_site("home", flags);
    add_site("away", flags);
    peer({"home", "away"});
  }

  void await_why(const std::string& job, const std::string& text) const {
    wait_until("the reason is: " + text,
               [&] { return shell("sublet why " + job).find(text) != std::string::npos; });
  }
};

TEST_F(Sites, ShareAnOverloadAmongThree) {
  for (const char* site : {"home", "east", "west"}) add_site(site, "--cpus 2 --driver native");
  peer({"home", "east", "west"});
  std::vector<std::string> jobs(9);
  std::ranges::generate(jobs, [this] { return submit(note_run + wait_at("end")); });
  wait_until("six run", [&] { return attempt("cat *.runs | wc -l").output == "6\n"; });
  EXPECT_THAT(words(shell("cat *.runs")),
              UnorderedElementsAre("home", "home", "east", "east", "west", "west"));
  await_why(jobs.back(), "site east has no room at present; site west has no room at present");
  EXPECT_THAT(shell("sublet site list"), ContainsRegex("east +both +1 +2 +0 +2 +0 +2 +0"));
  // One hop at most: neither passes a job on, or back.
  EXPECT_EQ(listed("east", "west", "jobs_there"), "0");

  open_gate("end");
  for (const std::string& job : jobs) EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(shell("cat *.runs | wc -l"), "9");
}

TEST_F(Sites, LeaveAMovedJobItsIdItsCommandsItsDependentsAndItsOutput) {
  shell("mkdir -m 777 apart");
  add_site("home");
  add_site("away");
  make_private("away", directory() / "apart");
  peer({"home", "away"});
  occupy("home");
  write("script", fmt::format("{}echo $PBS_JOBID $PBS_O_HOST $COLOUR $PBS_NP\n"
                              "qstat -f $PBS_JOBID | grep exec_sites\necho true | qsub\n{}exit 3\n",
                              note_run, wait_at("end")));
  const std::string job =
      shell("qsub -S /bin/sh -d . -o apart/out -e apart/err -v 'COLOUR=a $b' script");
  const std::string next = submit("true", "-W depend=afternotok:" + job);
  await_file(job + ".runs");
  await_why(job, "It runs on away-guest@away");
  EXPECT_THAT(shell_on("away", "qstat -f 1"), HasSubstr("home_job_id = " + job));
  shell_on("home", "qsig -s suspend " + job);
  await_state(job, "S");
  shell_on("home", "qsig -s resume " + job);
  await_state(job, "R");
  EXPECT_EQ(attribute(next, "job_state"), "H");

  open_gate("end");
  EXPECT_EQ(exit_status(job), "3");
  EXPECT_EQ(read("apart/out"), job + " home a $b 1\n    exec_sites = away\n");
  EXPECT_THAT(read("apart/err"), HasSubstr("at another site a job has only qstat"));
  EXPECT_EQ(shell_on("away", "ls apart"), "");
  EXPECT_EQ(exit_status(next), "0");
  EXPECT_THAT(shell("sublet usage --by user"), HasSubstr("alice"));

  const std::string doomed = submit(note_run + wait_at("never"));
  await_file(doomed + ".runs");
  shell("qdel " + doomed);
  EXPECT_EQ(exit_status(doomed), "271");
}

TEST_F(Sites, MoveAnArraysTasksAndAJobThatOnlyAnotherCanHold) {
  add_site("home");
  add_site("away", "--cpus 4 --driver native");
  peer({"home", "away"});
  EXPECT_EQ(exit_status(shell(
                "echo 'test $PBS_NP = 3' | qsub -o /dev/null -j oe -l nodes=1:ppn=3 2>warning")),
            "0");
  EXPECT_THAT(read("warning"), HasSubstr("needs another site's nodes"));
  EXPECT_NE(attempt("echo true | qsub -l nodes=1:ppn=5").status, 0);
  EXPECT_NE(attempt("echo true | qsub -l nodes=1:ppn=3 -W site=home").status, 0);

  occupy("home");
  const std::string array =
      shell("echo 'echo $PBS_JOBID $PBS_ARRAYID' | qsub -d . -o task -j oe -t 1-6");
  await_state(shell_quote(array), "C");
  EXPECT_EQ(read("task-6"), "3[6].home 6\n");
}

TEST_F(Sites, LetTheReceiversOwnerTakeItsHostBack) {
  start_two();
  shell_on("away", "qmgr -c 'set queue owner acl_users += bob'");
  occupy("home");
  const std::string job = start_job();
  on("away");
  become("bob");
  submit(wait_at("leave"), "-q owner");
  go_home();
  await_state(job, "S");
  const std::string second = submit(note_run);
  await_why(second, "site away has no room");
  open_gate("leave");
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(read(job + ".runs"), "away\n");
}

TEST_F(Sites, RunAJobAsTheMappedUserAndWithinTheReceiversRules) {
  add_site("home");
  add_site("away");
  configure("away", entry_for("home", "users = 'alice=bob'"));
  configure("home", entry_for("away", "server = 'away'\nsend = 'batch'"));
  shell_on("away", "qmgr -c 'set queue batch resources_max.walltime = 1:00:00'");
  occupy("home");
  const std::string mapped = submit("id -un", "-l walltime=10:00");
  EXPECT_EQ(exit_status(mapped), "0");
  EXPECT_EQ(output(mapped), "bob\n");
  EXPECT_EQ(shell("stat -c %U " + mapped + ".out"), "alice");

  const std::string too_long = submit(note_run, "-l walltime=2:00:00");
  await_why(too_long, "It cannot move: at site away,");
  become("bob");
  const std::string stranger = submit(note_run);
  await_why(stranger, "site away takes no jobs of bob");
  open_gate("free-home");
  for (const std::string& job : {too_long, stranger}) {
    EXPECT_EQ(exit_status(job), "0");
    EXPECT_EQ(read(job + ".runs"), "home\n");
    EXPECT_EQ(attribute(job, "start_count"), "1");
  }
}

TEST_F(Sites, TalkOnlyToThoseWhoseKeysTheyHave) {
  for (const char* site : {"home", "away", "other"}) add_site(site);
  configure("home", entry_for("away", "server = 'away'\nsend = 'batch'"));
  await_log("home", "server",
            "no link to site away: it refuses: no [[site]] in its sites.toml has the key");
  configure("other", entry_for("home", "users = 'alice'"));
  configure("home", entry_for("away", "server = 'other'\nsend = 'batch'"));
  wait_until("the wrong server is refused", [&] {
    return listed("home", "away", "note").find("certificate") != std::string::npos;
  });
  EXPECT_EQ(listed("other", "home", "connected_from"), "false");
}

TEST_F(Sites, WorkAloneWhenCutOffAndSendNoJobIntoADeadLink) {
  start_two();
  occupy("home");
  const std::string job = start_job();
  cut_off("away");
  open_gate("end");
  open_gate("free-home");
  EXPECT_EQ(exit_status(submit("true", "-W site=home")), "0");
  await_comment(job, "Site away is out of reach");
  restore("away");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(read(job + ".runs"), "away\n");
}

TEST_F(Sites, RunAnMpiJobTogether) {
  const os::Path program = os::Path(SUBLET_MPI_PROGRAMS) / "mpi-openmpi";
  REQUIRE(exists(program), "install openmpi-bin and libopenmpi-dev, and configure again");
  shell(fmt::format("install {} program", shell_quote(program.string())));
  start_two("--cpus 2");
  EXPECT_NE(attempt("echo true | qsub -l nodes=2:ppn=2").status, 0);
  write("script", "mpirun.openmpi ./program\n");
  const std::string job =
      shell("qsub -d . -o answer -j oe -l nodes=2:ppn=2 -W site=span script 2>/dev/null");
  EXPECT_EQ(exit_status(job), "0") << read("answer");
  EXPECT_EQ(read("answer"), "4 20 2100\n");
  EXPECT_EQ(attribute(job, "exec_slots"), "home-guest+away-guest@away");
  EXPECT_THAT(read("rank-3"), HasSubstr("1\naway\n"));
}

TEST_F(Sites, StartAJobThatSpansThemEverywhereOrNowhere) {
  for (const char* site : {"home", "east", "west"}) add_site(site);
  peer({"home", "east", "west"});
  shell_on("west", "qmgr -c 'set queue batch resources_max.walltime = 1:00'");
  write("script", fmt::format("{}pbsdsh hostname | sort\n", note_run));
  const std::string job =
      shell("qsub -d . -o names -j oe -l nodes=3,walltime=5:00 -W site=span script 2>/dev/null");
  await_why(job, "at site west,");
  wait_until("the others have let go", [&] { return listed("east", "home", "jobs_here") == "0"; });
  EXPECT_EQ(read(job + ".runs"), "");

  shell_on("west", "qmgr -c 'unset queue batch resources_max.walltime'");
  shell_on("home", "sublet site reload");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(read("names"), "east\nhome\nwest\n");
  EXPECT_EQ(read(job + ".runs"), "home\n");
}

}  // namespace
}  // namespace sublet::test
