// What jobs can ask for, on a real host: arrays, terminals, staging, mail, another user.
#include "tests/torque/torque_site.hpp"

namespace sublet::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

class TorqueJobs : public TorqueSite {
 protected:
  // On a terminal of 33 rows, whose keys are a pipe and whose screen is the file `screen`.
  void start_on_terminal(const std::string& command) const {
    shell(
        fmt::format("rm -f keys screen; mkfifo keys; TERM=vt100 script -qfec {} /dev/null <>keys "
                    ">screen 2>&1 &",
                    shell_quote("stty rows 33 cols 99; " + command + "; echo qsub said $?")));
  }
  void type(const std::string& keys) const {
    shell(fmt::format("printf {} >keys", shell_quote(keys)));
  }
  void await_screen(const std::string& text) const { await_output("cat screen", text); }
  void await_no_terminal() const {
    await_screen("qsub said");
    wait_until("script has ended", [this] { return attempt("pgrep -x script").status != 0; });
  }

  void use_a_shell() const {
    start_on_terminal("qsub -I -S /bin/sh");
    await_screen("ready");
    type(R"(echo $PBS_ENVIRONMENT $TERM $(stty size) $(id -un); tty\n)");
    await_screen("PBS_INTERACTIVE vt100 33 99 alice");
    await_screen("/dev/pts/");
    // The process that is to be interrupted speaks itself, or the key could come before it. It must
    // not read the terminal, or it could take the next line.
    type(R"(echo go$((1+1)) >note; tail -f note\n)");
    await_screen("go2");
    type(R"(\003)");
    type(R"(echo back$((1+2))\n)");
    await_screen("back3");
  }
};

TEST_F(TorqueJobs, ArrayTasksHaveTheirIndexInTheirNamesFilesAndVariables) {
  REQUIRE_ROOT();
  open_site();
  write("sim.pbs",
        "#PBS -J 1-5:2%2\necho $PBS_ARRAYID $PBS_ARRAY_INDEX $PBS_JOBNAME $PBS_JOBID "
        "${PBS_NODEFILE##*/} $TORQUE_RESC_PROC\n");
  EXPECT_EQ(shell("qsub -N sim sim.pbs"), "1[].testhost");
  EXPECT_EQ(shell("qsub -t 7 -j oe -o 'log.$PBS_JOBID' -W depend=afterok:1[] sim.pbs"),
            "2[].testhost");
  shell("qsub -t 8 -j oe -o 'out.^array_index^' sim.pbs");
  for (const char* job : {"2", "3"}) await_state(job, "C");
  EXPECT_EQ(read("sim.o1-3"), "3 3 sim-3 1[3].testhost 1[3].testhost 1\n");
  EXPECT_THAT(read("log.2[7].testhost-7"), HasSubstr("7 7"));
  EXPECT_THAT(read("out.8"), HasSubstr("8 8"));
  EXPECT_EQ(attribute("'1[5]'", "exit_status"), "0");
  EXPECT_THAT(as("", "tracejob '1[3]'"),
              AllOf(HasSubstr(" S    job 1[3] starts on"), HasSubstr(" M    run 1-3.1 ended"),
                    Not(HasSubstr("1[5]"))));
}

TEST_F(TorqueJobs, ATerminalOutlastsAReclaimAndBothDaemons) {
  REQUIRE_ROOT();
  open_site();
  use_a_shell();
  reclaim();
  await_screen("Preempted");
  type(R"(echo early$((2+2))\n)");
  give_back();
  await_screen("early4");
  for (const char* daemon : {"server", "hostd"}) kill_daemon(daemon);
  type(R"(echo late$((2+3))\n)");
  as("", "until sublet up; do :; done");
  await_screen("late5");
  EXPECT_EQ(shell("grep -c '^late5\\| late5' screen"), "1");
  type(R"(exit 7\n)");
  await_no_terminal();
  EXPECT_THAT(read("screen"),
              AllOf(HasSubstr("qsub: waiting for job 1.testhost to start"),
                    HasSubstr("qsub: job 1.testhost completed"), HasSubstr("qsub said 0")));
  EXPECT_EQ(exit_status("1"), "7");
}

TEST_F(TorqueJobs, ATerminalWorksInAVirtualMachineAndLeavingDeletesItsJob) {
  REQUIRE_ROOT();
  write("host.toml", "[[slot]]\nname = 'vm'\ndriver = 'qemu'\n");
  open_site("--memory 512mb --config host.toml");
  use_a_shell();
  type(R"(\n~.)");
  await_no_terminal();
  EXPECT_THAT(await_state("1", "C")["comment"], HasSubstr("Deleted by alice"));
}

TEST_F(TorqueJobs, OneCommandNeedsNoTerminalAndLosesNoByte) {
  REQUIRE_ROOT();
  open_site();
  EXPECT_THAT(result_of("qsub -I </dev/null"),
              AllOf(HasSubstr("must be a terminal"), HasSubstr("[1]")));
  shell("seq 300000 >numbers; qsub -I -x cat <numbers | grep -v '^qsub: \\|^$' | cmp - numbers");
  start_on_terminal("qsub -I -h");
  await_screen("waiting for job 2");
  type(R"(\003)");
  await_state("2", "C");
  wait_until("script has ended", [this] { return attempt("pgrep -x script").status != 0; });
}

TEST_F(TorqueJobs, FilesAreStagedInAndOutAndNoOnlyCopyIsRemoved) {
  REQUIRE_ROOT();
  open_site();
  shell("mkdir work back; echo 21 >input; echo mine >work/kept.res");
  const std::string job =
      submit("read n <work/input; echo $((2 * n)) >work/a.res; echo b >work/b.res; echo same >same",
             R"(-W 'stagein=$PBS_O_WORKDIR/work@testhost:$PBS_O_WORKDIR/input' )"
             R"(-W "stageout=$PWD/work/*.res@localhost:$PWD/back,$PWD/same@testhost:$PWD/same")");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(shell("cat back/a.res same input; ls work back"),
            "42\nsame\n21\nback:\na.res\nb.res\nkept.res\n\nwork:\nkept.res");

  const std::string lost =
      submit("echo x >result", "-W stageout=$PWD/result@testhost:/nowhere/at/all");
  EXPECT_THAT(await_state(lost, "C")["comment"], HasSubstr("cannot stage out"));
  EXPECT_EQ(read("result"), "x\n");
  await_comment(submit("true", "-W stagein=$PWD/copy@testhost:/etc/shadow"),
                "cannot stage in /etc/shadow");
}

TEST_F(TorqueJobs, MailGoesThroughTheSitesSendmail) {
  REQUIRE_ROOT();
  open_site();
  EXPECT_THAT(shell("echo true | qsub -m e -h"), HasSubstr("no mail will be sent"));
  const std::string sendmail = (sandbox().directory / "bin/sendmail").string();
  os::replace_file(
      sendmail,
      fmt::format("#!/bin/sh\nletter=$(echo \"$*\"; cat)\necho \"$letter\" >>{}/mail\n",
                  directory().string()),
      0755);
  EXPECT_EQ(as("", fmt::format("qmgr -c 'set server sendmail_path = {}, mail_domain = example.org'",
                               sendmail)),
            "");
  shell("qdel 1");
  exit_status(submit("true"));
  exit_status(submit("exit 3", "-m be -M 'ann@example.net, -oQ/tmp,bob'"));
  await_state(submit("exit $PBS_ARRAYID", "-m f -t 0-3").substr(0, 1), "C");
  exit_status(submit("sleep 100", "-l walltime=1"));
  await_output("grep -c ^Subject mail", "4");
  EXPECT_THAT(read("mail"),
              AllOf(HasSubstr("-oi -f adm -- ann@example.net bob@example.org\n"),
                    HasSubstr("Subject: PBS JOB 3.testhost"), HasSubstr("Begun execution"),
                    HasSubstr("Exit_status=3"), HasSubstr("3 of its 4 tasks failed"),
                    HasSubstr("Aborted by PBS Server\nKilled: walltime"), Not(HasSubstr("JOB 1.")),
                    Not(HasSubstr("JOB 2."))));
  std::filesystem::remove(sendmail);
}

TEST_F(TorqueJobs, AGatewaySubmitsForOthersButNotForManagers) {
  REQUIRE_ROOT();
  open_site();
  const std::string for_alice = "echo 'id -un; id -gn' | qsub -P alice:lab -h -d . -j oe -o who";
  EXPECT_THAT(as("bob", for_alice), HasSubstr("[159]"));
  as("", "qmgr -c 'set server managers = alice'");
  EXPECT_THAT(result_of("qmgr -c 'set server acl_proxies = alice'"),
              HasSubstr("only root may set it"));
  as("", "qmgr -c 'set server acl_proxies = bob'");
  EXPECT_THAT(as("bob", for_alice), HasSubstr("only root may submit for"));
  EXPECT_THAT(as("bob", "echo true | qsub -P root"), HasSubstr("only root may submit for"));
  as("", "qmgr -c 'unset server managers'");
  EXPECT_EQ(as("bob", for_alice + " && qrls 1"), "1.testhost");
  EXPECT_EQ(await_state("1", "C")["proxy_user"], "bob");
  EXPECT_EQ(shell("cat who"), "alice\nlab");
  EXPECT_THAT(result_of("echo true | qsub -W group_list=bob"), HasSubstr("[199]"));
  EXPECT_THAT(result_of("echo true | qsub -u bob"), HasSubstr("[177]"));
}

TEST_F(TorqueJobs, ScriptsAndVariablesThatBrokeOtherSystemsArriveWhole) {
  REQUIRE_ROOT();
  open_site();
  const std::string name = std::string(200, 'n') + "%x";
  write(".command.run",
        "#!/bin/bash\r\n# \u201cquoted\u201d \xff\r\n#PBS -j oe -o said\r\necho \"$LIST $1\"; "
        "greet\r\n");
  const std::string job = shell(
      "bash -c 'greet() {\n echo hello\n echo again\n}; export -f greet; LIST=a,b qsub -V -v LIST "
      "-F one -S /bin/bash .command.run 2>/dev/null'");
  EXPECT_EQ(await_state(job, "C")["Job_Name"], ".command.run");
  EXPECT_EQ(read("said"), "a,b one\nhello\nagain\n");
  EXPECT_THAT(result_of("qsub .command.run one two"), HasSubstr("qsub -F \"one two\""));
  EXPECT_EQ(exit_status(shell(fmt::format("echo true | qsub -N {} -l mem=57.4mb", name))), "0");
  EXPECT_TRUE(exists(directory() / (name + ".o2")));
  EXPECT_THAT(result_of("echo true | qsub -t 5-1"),
              AllOf(HasSubstr("write 1-5"), HasSubstr("[235]")));
}

TEST_F(TorqueJobs, RunThoughTheirEmptyCgroupsHaveBeenRemoved) {
  REQUIRE_ROOT();
  open_site();
  EXPECT_EQ(exit_status(submit("true")), "0");
  for (const os::Cgroup::Branch& branch : sandbox().cgroup.branches())
    as("", fmt::format("find {} -mindepth 1 -depth -type d -name '*-guests' -exec find {{}} -depth "
                       "-type d -delete ';'",
                       branch.path().string()));
  const std::string job = submit("workload memory 200 full never", "-l mem=50mb");
  EXPECT_EQ(exit_status(job), "-10");
}

}  // namespace
}  // namespace sublet::test
