// Prologues, epilogues and health checks, on real daemons.
#include "common/os/script.hpp"
#include "tests/duties/site.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {
namespace {

using testing::_;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::MatchesRegex;
using testing::Not;

class Scripts : public SiteWithDuties {
 protected:
  // Both leave a line in the file `calls` first.
  std::string prologue(const std::string& body = "") const {
    return script("prologue", "echo prologue \"$4\" >> calls\n" + body);
  }
  std::string epilogue(const std::string& body = "") const {
    return script("epilogue", "echo epilogue $4 ${10} >> calls\n" + body);
  }

  std::vector<std::string> lines_of(const std::string& file) const {
    const std::string text = read(file);
    const auto lines = split(text, '\n');
    return {lines.begin(), lines.end() - 1};
  }

  std::string refusal(const std::string& host_keys) const {
    write("bad.toml", config(host_keys));
    const os::Finished finished = attempt("sublet up --config bad.toml");
    EXPECT_NE(finished.status, 0) << host_keys;
    return finished.output;
  }
};

TEST_F(Scripts, GetTorquesArgumentsAndUsersTextStaysText) {
  up_with(config(prologue("printf '%s\\n' \"$@\" > before; cat \"$8\" $PBS_NODEFILE > files") +
                 epilogue("printf '%s\\n' \"$@\" > after")));
  become("alice");
  const std::string name = "$(touch${IFS}x);`id`|*&'\"";
  const std::string job =
      submit("cat calls; exit 7", "-A 'a b' -l nodes=1:ppn=2,walltime=60 -N " + shell_quote(name));
  EXPECT_EQ(exit_status(job), "7");
  EXPECT_EQ(output(job), "prologue " + name + "\n");
  const auto resources = MatchesRegex("(nodect=1,)?nodes=1:ppn=2,walltime=00:01:00");
  EXPECT_THAT(lines_of("before"),
              ElementsAre(job, "alice", "alice", name, resources, "batch", "a b", _));
  EXPECT_THAT(
      lines_of("after"),
      ElementsAre(job, "alice", "alice", name, attribute(job, "session_id"), resources,
                  MatchesRegex("cput=[0-9:]{8},mem=[0-9]+kb,vmem=[0-9]+kb,walltime=[0-9:]{8}"),
                  "batch", "a b", "7", lines_of("before").back()));
  EXPECT_THAT(lines_of("files"), ElementsAre("#!/bin/sh", "cat calls; exit 7", _, _));
  EXPECT_FALSE(exists(directory() / "x"));
  EXPECT_FALSE(exists(os::Path(lines_of("before").back())));
}

TEST_F(Scripts, RunAsRootOutsideTheJobAndWithNoneOfItsEnvironment) {
  up_with(config(prologue("echo $# $(id -u) \"[$7]\" > who; cat /proc/$$/cgroup > cgroup\n"
                          "tr '\\0' '\\n' < /proc/$$/environ | sort > environment") +
                 epilogue("echo $# $(id -u) \"[$9]\" >> who; cat /proc/$$/cgroup >> cgroup")));
  become("alice");
  const std::string job = submit("true", "-v LD_PRELOAD=evil,PBS_NP=9 -l nodes=1:ppn=2");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(read("who"), "8 0 []\n11 0 []\n");
  const std::string daemons = shell("cat /proc/$(pgrep -x sublet-hostd)/cgroup") + "\n";
  EXPECT_EQ(read("cgroup"), daemons + daemons);
  EXPECT_THAT(
      lines_of("environment"),
      ElementsAre(testing::StartsWith("PATH=/usr/local/sbin:"), "PBS_JOBID=" + job,
                  testing::StartsWith("PBS_NODEFILE="), "PBS_NODENUM=0", "PBS_NP=2",
                  "PBS_NUM_NODES=1", "PBS_NUM_PPN=2", "PBS_O_WORKDIR=" + directory().string(),
                  "PBS_RESOURCE_NODES=1:ppn=2", "SUBLET_CPUS=0-1", "SUBLET_SLOT=lent"));
}

TEST_F(Scripts, AProloguesExitCodeOneEndsTheJob) {
  up_with(config(prologue("echo first; echo 'no quota left' >&2; echo; exit 1") + epilogue()));
  const std::string job = submit("touch ran", "-N j");
  EXPECT_EQ(exit_status(job), "-2");
  EXPECT_THAT(attribute(job, "comment"), HasSubstr("the prologue exited with 1: no quota left"));
  EXPECT_EQ(read("calls"), "prologue j\nepilogue j -2\n");
  EXPECT_THAT(log(), HasSubstr("said: first\\nno quota left"));
  EXPECT_FALSE(exists(directory() / "ran"));
}

TEST_F(Scripts, AnyOtherFailureIsTriedAgainAndThenHeld) {
  up_with(config(prologue("[ -e mended ] && exit; [ -e once ] && kill -9 $$; touch once; exit 2") +
                 epilogue()));
  const std::string job = submit("echo ran", "-N j");
  EXPECT_THAT(await_state(job, "H")["comment"], HasSubstr("the prologue died of signal 9"));
  open_gate("mended");
  shell("qrls " + job);
  EXPECT_EQ(exit_status(job), "0");
  const std::string failed = "prologue j\nepilogue j -3\n";
  EXPECT_EQ(read("calls"), failed + failed + failed + "prologue j\nepilogue j 0\n");
  EXPECT_EQ(output(job), "ran\n");
}

TEST_F(Scripts, AreKilledWithTheirChildrenAtTheTimeLimitAndTheLogStaysShort) {
  const std::string hang =
      "trap '' TERM; yes noise | head -c 3000000; echo; echo stuck\n"
      "sleep 987 & sleep 987";
  up_with(config(prologue("[ -e once ] && exit; touch once\n" + hang) +
                 epilogue("[ ${10} = 5 ] || exit 1\n" + hang) +
                 fmt::format("prologue_timeout = {}", slowdown())));
  const std::string job = submit("exit 5");
  EXPECT_EQ(exit_status(job), "5");
  EXPECT_EQ(attribute(job, "start_count"), "2");
  EXPECT_THAT(read("cluster/server.log"), HasSubstr("its time limit: stuck"));
  EXPECT_THAT(log(), AllOf(HasSubstr("prologue of job " + job + " was killed after"),
                           HasSubstr("epilogue of job " + job + " exited with 1"),
                           HasSubstr("epilogue of job " + job + " was killed after")));
  EXPECT_LT(log().size(), 10'000);
  await_end_of("sleep 987");
}

TEST_F(Scripts, DeletingAJobEndsItsPrologueBeforeItsEpilogue) {
  up_with(config(prologue("echo $$ > pid; exec sleep 987") +
                 epilogue("kill -0 $(cat pid) && touch overlap")));
  const std::string job = submit("touch ran", "-N j");
  const std::string never_started = submit("touch ran", "-h");
  await_text("pid", "\n");
  shell("qdel " + never_started + " " + job);
  await_state(job, "C");
  EXPECT_EQ(read("calls"), "prologue j\nepilogue j -3\n");
  EXPECT_FALSE(exists(directory() / "overlap"));
  EXPECT_FALSE(exists(directory() / "ran"));
}

TEST_F(Scripts, DieWithTheDaemonAndAreRunAgainByTheNext) {
  const auto hang_once = [](const std::string& mark) {
    return fmt::format("[ -e {0} ] && exit; sleep 987 & touch {0}; wait", mark);
  };
  up_with(config(prologue(hang_once("a")) + epilogue(hang_once("b"))));
  const std::string job = submit("echo once; touch c; " + wait_at("go") + "exit 6", "-N j");
  for (const std::string step : {"a", "c", "b"}) {
    await_file(step);
    kill_daemon("hostd");
    await_end_of("sleep 987");
    shell("sublet up");
    if (step == "c") open_gate("go");
  }
  EXPECT_EQ(exit_status(job), "6");
  EXPECT_EQ(output(job), "once\n");
  EXPECT_EQ(read("calls"), "prologue j\nprologue j\nepilogue j 6\nepilogue j 6\n");
}

TEST_F(Scripts, AfterARebootTheEpilogueComesBeforeTheJobsNextPrologue) {
  up_with(config(prologue() + epilogue(wait_at("go") + "echo done >> calls")));
  const std::string job = submit("[ -e once ] && exit; touch once; sleep 987", "-N j");
  await_file("once");
  lose_power();
  shell("sublet up");
  wait_until("the job is placed again", [&] { return attribute(job, "start_count") == "2"; });
  await_state(job, "R");
  open_gate("go");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(read("calls"), "prologue j\nepilogue j -4\ndone\nprologue j\nepilogue j 0\ndone\n");
}

TEST_F(Scripts, DownEndsThemAndRunsTheEpilogues) {
  up_with(config(prologue("[ $4 = early ] || exit 0; touch a; sleep 987") + epilogue() +
                 script("health_check", "[ -e b ] || exit 0; touch c; sleep 987") +
                 "health_interval = 1"));
  submit("sleep 987", "-N early");
  await_file("a");
  submit("touch b; sleep 987", "-N late");
  await_file("c");
  shell("sublet down");
  EXPECT_THAT(lines_of("calls"),
              testing::UnorderedElementsAre("prologue early", "prologue late", "epilogue early -3",
                                            testing::StartsWith("epilogue late ")));
  EXPECT_FALSE(runs("sleep 987"));
}

class ScriptsAndOwners : public Scripts, public testing::WithParamInterface<std::string> {};

TEST_P(ScriptsAndOwners, AnOwnerWaitsForNoScriptOfAGuest) {
  const auto hold_guest = [](const std::string& gate) {
    return fmt::format("[ $4 = guest ] || exit 0; touch at-{}\n{}", gate, wait_at(gate));
  };
  up_with(config(prologue(hold_guest("a")) + epilogue("[ ${10} = 0 ] || exit\n" + hold_guest("b")),
                 fmt::format("preempt = '{}'", GetParam())));
  const std::string guest = submit("echo once", "-N guest -l nodes=1:ppn=2,mem=20mb");
  for (const std::string gate : {"a", "b"}) {
    await_file("at-" + gate);
    const std::string owner = submit("touch owner-" + gate + "; " + wait_at("end-" + gate),
                                     "-q owner -l nodes=1:ppn=2,mem=20mb");
    await_file("owner-" + gate);
    open_gate(gate);
    EXPECT_EQ(output(guest), gate == "a" ? "" : "once\n");
    open_gate("end-" + gate);
    EXPECT_EQ(exit_status(owner), "0");
  }
  EXPECT_EQ(exit_status(guest), "0");
  EXPECT_EQ(output(guest), "once\n");
}

INSTANTIATE_TEST_SUITE_P(With, ScriptsAndOwners, testing::Values("freeze", "requeue"),
                         [](const auto& mode) { return mode.param; });

TEST_F(Scripts, TheEpilogueFollowsARequeue) {
  up_with(config(epilogue(), "preempt = 'requeue'"));
  const std::string guest = submit("[ -e once ] && exit; touch once; sleep 987", "-N guest");
  await_file("once");
  EXPECT_EQ(exit_status(submit("true", "-q owner -N owner")), "0");
  EXPECT_EQ(exit_status(guest), "0");
  EXPECT_EQ(shell("grep guest calls"), "epilogue guest 265\nepilogue guest 0");
}

TEST_F(Scripts, ThatOthersCouldChangeAreRefused) {
  EXPECT_THAT(refusal("prologue = 'none'"), HasSubstr("prologue: cannot find"));
  const std::string key = epilogue();
  const std::vector<std::pair<std::string, std::string>> faults{
      {"chmod 644 epilogue", "chmod +x"},
      {"chmod 775 epilogue", "chmod go-w"},
      {"chmod 755 epilogue; chown alice epilogue", "belongs to another user"},
      {"chown root epilogue; mkdir -m 777 open; mv epilogue open; ln -s open/epilogue",
       "open, and"},
      {"chmod 755 open; chown bob open", "open belongs to another user"},
      {"rm epilogue; ln -s epilogue epilogue", "loop"},
      {"rm epilogue; mkdir epilogue", "is not a file"}};
  for (const auto& [change, complaint] : faults) {
    shell(change);
    EXPECT_THAT(refusal(key), AllOf(HasSubstr("epilogue: "), HasSubstr(complaint))) << change;
  }
  EXPECT_THAT(refusal("health_interval = 5"), HasSubstr("there is no health_check"));
  EXPECT_THAT(refusal(prologue() + "prologue_timeout = 0"), HasSubstr("at least one second"));

  up_with(config(prologue()));
  shell("chmod 777 prologue");
  await_comment(submit("true"), "the prologue was not run: others can write");
  EXPECT_EQ(read("calls"), "");
}

TEST_F(Scripts, AReloadBringsThemIn) {
  up_with(config(""));
  const std::string earlier = submit("touch started; " + wait_at("go"), "-N earlier");
  await_file("started");
  write("next.toml", config(prologue() + epilogue()));
  shell("sublet host reload --config next.toml");
  open_gate("go");
  EXPECT_EQ(exit_status(earlier), "0");
  EXPECT_EQ(exit_status(submit("true", "-N later")), "0");
  EXPECT_EQ(read("calls"), "prologue later\nepilogue later 0\n");
}

TEST_F(Scripts, TheHealthCheckClosesAndOpensTheHostAndSparesItsJobs) {
  write("verdict", wait_at("first"));
  up_with(config(script("health_check", ". ./verdict") +
                 fmt::format("health_interval = 1\nhealth_timeout = {}", 2 * slowdown())));
  const auto await_note = [&](const std::string& text) {
    wait_until("the node says: " + text,
               [&] { return node_attribute("lent", "note").find(text) != std::string::npos; });
  };
  const std::string running = submit("touch started; " + wait_at("go"));
  await_note("health check");
  EXPECT_EQ(attribute(running, "job_state"), "Q");
  open_gate("first");
  await_file("started");

  write("verdict", "echo warning >&2; printf 'ERROR disk \\033is full\\nmore\\n'");
  await_note("ERROR disk \\x1bis full");
  const std::string waiting = submit("true");
  write("verdict", "echo no fan >&2; exit 3");
  await_note("it exited with 3: no fan");
  write("verdict", "yes flood");
  await_note("it was killed after");
  EXPECT_EQ(attribute(waiting, "job_state"), "Q");
  EXPECT_EQ(attribute(running, "job_state"), "R");

  write("verdict", "echo no ERROR here");
  EXPECT_EQ(exit_status(waiting), "0");
  EXPECT_THAT(node_attribute("lent", "note"), Not(HasSubstr("health")));
  open_gate("go");
  EXPECT_EQ(exit_status(running), "0");
}

TEST_F(Scripts, OneSavedOnWindowsGetsAHint) {
  os::replace_file(directory() / "crlf", "#!/bin/sh\r\ntrue\r\n", 0755);
  const os::ScriptResult result =
      os::run_script({.arguments = {directory() / "crlf"}, .limit = patience()}, {});
  EXPECT_THAT(result.failure, HasSubstr("Windows line ends"));
  EXPECT_EQ(result.exit_code, std::nullopt);
}

using ParallelDuties = NetworkTest;

TEST_F(ParallelDuties, EveryNodeRunsTheScriptsAndHasTheSameScratchPath) {
  shell("chmod +t .; mkdir scratch");
  os::replace_file(
      directory() / "script",
      fmt::format("#!/bin/sh\necho $# $PBS_NODENUM/$PBS_NUM_NODES >> {}/calls.$(hostname)\n"
                  "[ $#$4$PBS_NODENUM != 8bad1 ]\n",
                  directory().string()),
      0755);
  init_server();
  for (const std::string host : {"n1", "n2"}) {
    add_machine(host);
    make_private(host, directory() / "scratch");
    join_with(host, fmt::format("[host]\nprologue = '{0}/script'\nepilogue = '{0}/script'\n"
                                "scratch = '{0}/scratch'\n[[slot]]\nname = '{1}'",
                                directory().string(), host));
    await_slot(host, "free");
  }
  become("alice");
  const std::string job =
      submit("pbsdsh -u mkdir $SCRATCHDIR/own && pbsdsh -u sh -c 'ls $SCRATCHDIR' | sort | xargs",
             "-l nodes=n1+n2,scratch=1mb");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(output(job), "own own tmp tmp\n");
  EXPECT_EQ(read("calls.n1"), "8 0/2\n11 0/2\n");
  EXPECT_EQ(read("calls.n2"), "8 1/2\n11 1/2\n");

  const std::string bad = submit("touch ran", "-N bad -l nodes=n1+n2");
  EXPECT_EQ(exit_status(bad), "-2");
  EXPECT_THAT(attribute(bad, "comment"), HasSubstr("on node n2, the prologue exited with 1"));
  EXPECT_FALSE(exists(directory() / "ran"));
}

TEST_F(Scripts, CannotBeKeptFromRunningByAnArgumentThatIsTooLong) {
  up_with(config(epilogue()));
  become("alice");
  write("word", std::string(100'000, 'a'));
  EXPECT_EQ(exit_status(submit("true", "-N long -l other=$(cat word) -l software=$(cat word)")),
            "0");
  EXPECT_EQ(read("calls"), "epilogue long 0\n");
}

}  // namespace
}  // namespace sublet::test
