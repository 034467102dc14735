// The commands' layouts and exit codes, and a site's move.
#include "tests/torque/torque_site.hpp"

namespace sublet::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

using TorqueCommands = TorqueSite;

TEST_F(TorqueCommands, QstatHasTorquesColumns) {
  REQUIRE_ROOT();
  open_site();
  as("",
     "qmgr -c 'set queue batch resources_max.walltime = 48:00:00; delete queue owner; create queue "
     "closed'");
  submit(wait_at("go"),
         "-N running_job_with_a_long_name -l nodes=1:ppn=2,walltime=2:00:00,mem=200mb");
  submit("true", "-N later -a 209901010000");
  submit(wait_at("go"), "-N arr -t 0-4%1");
  await_output("qstat -f 1", "session_id");
  EXPECT_THAT(
      attempt("qstat -n -s -u alice").output,
      AllOf(testing::StartsWith("\ntesthost: \n" + std::string(82, ' ') +
                                "Req'd       Req'd       Elap\nJob ID   "),
            ContainsRegex(
                "\n1.testhost              alice       batch    running_job_with [ 0-9]{6}     1   "
                "   2     200mb  02:00:00 R  00:00:[0-9]{2}\n   testhost[-a-z]*/0-1\n"),
            HasSubstr("\n2.testhost              alice       batch    later               --      "
                      "1      1       --   48:00:00 W       -- \n    -- \n   It may start")));
  EXPECT_EQ(shell("qstat -r | tail -n +6 | cut -c1-4 | xargs; qstat -i -t | tail -n +6 | cut -c1-4 "
                  "| xargs"),
            "1.te 3[].\n2.te 3[1] 3[2] 3[3] 3[4]");
  EXPECT_EQ(
      shell("qstat -Q | tail -n 2; qstat -B | tail -n 1; echo ."),
      "batch                0      7   yes   yes     0     2     4     1     0     0 E     0\n"
      "closed               0      0    no    no     0     0     0     0     0     0 E     0\n"
      "testhost             0     7     0     2     4     1     0     0     0 Active    \n.");
  EXPECT_EQ(shell("qstat -q | tail -n 4"),
            "batch              --      --    48:00:00   --    2   5 --   E R\n"
            "closed             --      --       --      --    0   0 --   D S\n"
            "                                               ----- -----\n"
            "                                                   2     5");
  EXPECT_THAT(shell("qstat -Qf batch; qstat -Bf"),
              AllOf(HasSubstr("Queue: batch\n    queue_type = Execution\n"),
                    HasSubstr("Server: testhost\n    server_state = Active\n")));
  EXPECT_EQ(shell("qselect -l walltime.lt.3:00:00 -N running_job_with_a_long_name; qselect -a "
                  ".gt.209801010000 -h n -r y -p 0"),
            "1.testhost\n2.testhost");
}

TEST_F(TorqueCommands, DocumentsAreWellFormedWhateverTheyHold) {
  REQUIRE_ROOT();
  open_site();
  EXPECT_EQ(shell("qstat -x; qstat -f -F json | jq -c .Jobs"),
            "<?xml version=\"1.0\"?>\n<Data></Data>\n{}");
  shell(R"sh(echo true | X=$(printf 'a\001\377\n"]]>') qsub -h -N '<b>&amp;' -v X -l mem=5mb)sh");
  EXPECT_EQ(shell("qstat -x | xmllint --xpath 'concat(//Job_Name, //Resource_List/mem)' -"),
            "<b>&amp;5mb");
  EXPECT_EQ(shell("qstat -F json | jq -r '.Jobs[] | .Job_Name + .Resource_List.mem'"),
            "<b>&amp;5mb");
  EXPECT_EQ(shell("pbsnodes -x | xmllint --xpath 'string(/Data/Node[1]/np)' -"), "4");
}

TEST_F(TorqueCommands, FailWithTorquesCodes) {
  REQUIRE_ROOT();
  open_site();
  await_output("qstat -f " + submit(wait_at("go")), "session_id");
  submit("true", "-h");
  const std::vector<std::pair<std::string, std::string>> cases{
      {"echo x | qsub -W depend=afterok:9999", "qsub: submit error \\(Invalid Job Dependency.*208"},
      {"echo x | qsub -a 2500", "illegal -a value.*2"},
      {"qstat -f -x 9999", "^qstat: Unknown Job Id Error 9999.testhost .153"},
      {"qstat -Q nosuch", "^qstat: Unknown queue MSG=.*172"},
      {"qstat -Y", "^qstat: invalid option -- 'Y'.*2"},
      {"qalter -l nodes=1:ppn=4 1",
       "^qalter: Cannot modify attribute while job running  Resource_List.nodes 1 .169"},
      {"qsig -s USR1 2", "^qsig: Request invalid for state of job.*170"},
      {"qsig -s NOPE 1", "167"},
      {"qrun 2", "^qrun: Unauthorized Request .* .2"},
      {"qrerun 1", "159"},
      {"qmove nosuch 2", "172"},
      {"qstop batch", "159"},
      {"qterm", "159"},
      {"qselect -s X", "illegal -s value.*2"},
      {"pbsnodes nosuch", "^pbsnodes: Unknown node  MSG=cannot locate specified node.*1"},
      {"pbsnodes -o testhost", "Unauthorized Request.*1"}};
  for (const auto& [command, pattern] : cases)
    EXPECT_THAT(result_of(command), ContainsRegex(pattern + "]$")) << command;
}

TEST_F(TorqueCommands, ChangeARunningJob) {
  REQUIRE_ROOT();
  open_site();
  const std::string job =
      submit("trap 'echo got USR1' USR1; echo start; while :; do sleep 0.02; done 2>/dev/null");
  await_output("cat *.out", "start");
  shell("qsig -s usr1 1 && qalter -N renamed 1");
  await_output("cat *.out", "got USR1");
  as("", "qsig -s suspend 1");
  EXPECT_THAT(await_state(job, "S")["comment"], HasSubstr("Suspended by root"));
  as("", "qsig -s resume 1");
  await_state(job, "R");
  as("", "qrerun 1");
  await_output("grep -c start *.out", "2");
  shell("qalter -l walltime=1 1");
  EXPECT_EQ(exit_status(job), "-11");
  EXPECT_EQ(attribute(job, "Job_Name"), "renamed");

  const std::string stubborn = submit("trap '' TERM; echo up; exec sleep 1000", "-K 300");
  await_output("cat 2.*.out", "up");
  shell("qdel -W 0 -m 'wrong input' 2");
  EXPECT_EQ(await_state(stubborn, "C")["comment"], "Deleted by alice: wrong input");
  EXPECT_EQ(as("", "qdel -c; qstat"), "");
}

TEST_F(TorqueCommands, TakeNodesQueuesAndTheServerOutOfService) {
  REQUIRE_ROOT();
  open_site();
  EXPECT_EQ(as("",
               "pbsnodes -o -N 'bad disk' testhost-guest; pbsnodes -A fan testhost-guest; pbsnodes "
               "-l -n"),
            "testhost-guest       offline                    bad disk - fan");
  const std::string job = submit(wait_at("go"));
  as("", "qstop batch; pbsnodes -c -N '' testhost");
  EXPECT_EQ(shell("pbsnodes -l") + attribute(job, "job_state"), "Q");
  EXPECT_THAT(as("", "qdisable @testhost; echo true | qsub"), HasSubstr("[175]"));
  EXPECT_EQ(as("", "qenable batch; qrun -H testhost-guest 1"), "");
  await_output("qstat -f 1", "session_id");
  EXPECT_EQ(as("", "qstart batch && qterm -t quick"), "");
  await_output("qstat", "cannot connect");
  open_gate("go");
  as("", "until sublet up; do :; done");
  EXPECT_EQ(exit_status(job), "0");
}

TEST_F(TorqueCommands, RunAnOldSitesFirstStepsAsTheyAreTyped) {
  REQUIRE_ROOT();
  up();
  write("input", R"(create queue dque
set queue dque queue_type = Execution
set queue dque enabled = True
set queue dque started = True
set server scheduling = True
set server acl_hosts = xcat1
set server default_queue = dque
set server query_other_jobs = True
set server scheduler_iteration = 60
create node xcat2
set node xcat2 properties = centos5
)");
  EXPECT_THAT(shell("qmgr <input"), HasSubstr("scheduler_iteration has no effect here"));
  EXPECT_EQ(node_attribute("xcat2", "state"), "down");
  shell(
      fmt::format("sublet image import {} --name fedora10", make_busybox_root("fedora").string()));
  write("uname.pbs", "#!/bin/sh\nuname -s; cat /etc/os-release\n");
  become("alice");
  EXPECT_EQ(exit_status(shell("qsub -l nodes=fedora10 uname.pbs 2>/dev/null")), "0");
  EXPECT_THAT(shell("cat uname.pbs.o1"), AllOf(HasSubstr("Linux"), HasSubstr("fedora")));

  const std::string waiting = submit("true", "-l nodes=1:centos5");
  become("");
  shell("qmgr -c 'set node xcat2 np = 1'; sublet down");
  up_with("[host]\ncpus = 2\n[[slot]]\nname = 'xcat2'\n");
  EXPECT_EQ(exit_status(waiting), "0");
  EXPECT_EQ(node_attribute("xcat2", "np"), "1");
}

TEST_F(TorqueCommands, ImportASiteAndSayWhatHasNoEffect) {
  REQUIRE_ROOT();
  up("--cpus 4");
  write("dump",
        "\xef\xbb\xbf#\r\n# Create queues and set their attributes.\r\n"
        R"(create queue feed
set queue feed queue_type = Route
set queue feed route_destinations = batch
set queue feed route_destinations += big
set queue feed enabled = True
set queue feed started = True
create queue batch
set queue batch resources_default.neednodes = fast
set queue batch resources_max.procct = 3
set queue batch keep_completed = 60
set server default_queue = feed
set server log_events = 511
set server submit_hosts = login1
set server submit_hosts += login2
set server next_job_number = 4711
set server frobnication = True
set node testhost status += uname=Linux testhost 3.10 #1 SMP
)");
  write("nodes",
        "# the machines\r\ntesthost np=3 fast\r\n\r\nn[01-02]:ts np=16 gpus=2 big  # new\r\n");
  EXPECT_THAT(result_of("echo >failed; sublet import failed nodes"),
              AllOf(HasSubstr("failed is empty"), HasSubstr("[1]")));
  for (int round = 0; round < 2; ++round) {
    EXPECT_THAT(result_of("sublet import dump nodes"),
                AllOf(HasSubstr("dump:12: keep_completed has no effect here"),
                      HasSubstr("dump:14: log_events"), HasSubstr("query_other_jobs = False"),
                      HasSubstr("dump:15: submit_hosts"),
                      HasSubstr("Not taken over:\n  dump:18: set server frobnication"),
                      Not(HasSubstr("nodes:")), HasSubstr("[1]")));
  }
  EXPECT_EQ(shell("pbsnodes -l | xargs"), "n01 down n02 down");
  EXPECT_EQ(await_state(submit("true"), "C")["queue"], "batch");
  EXPECT_EQ(shell("qselect"), "4711.testhost");
  EXPECT_EQ(node_attribute("testhost-guest", "np"), "3");

  shell(
      "qmgr -c 'active node n01,n02; set node note = new; unset node gpus; set queue @default "
      "max_running = 9'");
  const std::string print = "qmgr -c 'print server; print node @default'";
  const std::string before = shell(print + " | tee printed");
  EXPECT_THAT(before, AllOf(HasSubstr("set node n02 note = new"),
                            HasSubstr("set queue feed max_running = 9"), Not(HasSubstr("gpus"))));
  shell("sublet down && rm -r cluster && sublet up --cpus 4 && sublet import printed");
  EXPECT_EQ(shell(print), before);
}

TEST_F(TorqueCommands, HaveManualPagesAndCompletion) {
  REQUIRE_ROOT();
  open_site();
  submit("true", "-h");
  become("");
  const std::string share = SUBLET_BIN "/../share";
  shell(
      fmt::format("for c in {0}/q* {0}/pbsnodes {0}/tracejob; do grep -q SYNOPSIS "
                  "{1}/man/man1/${{c##*/}}.1 || exit; done",
                  SUBLET_BIN, share));
  const auto completed = [&](const std::string& words) {
    return shell(fmt::format(
        "cp {}/bash-completion/completions/sublet completion; setpriv --reuid alice bash -c '. "
        "./completion; COMP_WORDS=({}); "
        "COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _sublet_complete; echo ${{COMPREPLY[*]}}'",
        share, words));
  };
  EXPECT_EQ(completed("qrls \"\""), "1.testhost");
  EXPECT_EQ(completed("qsub -q b"), "batch");
  EXPECT_EQ(completed("qhold -"), "-h -t");
  EXPECT_EQ(completed("sublet cluster res"), "resize");
  EXPECT_EQ(completed("sublet cluster create --ima"), "--image");
  EXPECT_EQ(shell(fmt::format("zsh -fc 'fpath=({}/zsh/site-functions); autoload _sublet; compadd() "
                              "{{ print $candidates; }}; "
                              "words=(pbsnodes); CURRENT=2; _sublet'",
                              share)),
            "testhost-owner testhost-guest");
}

}  // namespace
}  // namespace sublet::test
