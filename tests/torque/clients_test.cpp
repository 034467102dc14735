// What programs that drive TORQUE send, and the rules by which they read the answers. The programs
// themselves are not run here; workflows_test.cpp runs those that can be installed.
#include "tests/torque/torque_site.hpp"

namespace sublet::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

using ClientRules = TorqueSite;

TEST_F(ClientRules, OfNextflow) {
  REQUIRE_ROOT();
  open_site();
  const std::string poll =
      R"sh(bash -c 'set -o pipefail; qstat -f -1 batch | { grep -E "(Job Id:|job_state =)" || true; }')sh";
  EXPECT_EQ(result_of(poll), "");
  shell("mkdir 'a b'");
  write(
      ".command.run",
      fmt::format(
          "#!/bin/bash\n#PBS -N nf-x\n#PBS -o \"{}/a b/.command.log\"\n#PBS -j oe\n#PBS -q batch\n"
          "#PBS -l nodes=1:ppn=2\n#PBS -l walltime=00:10:00\n#PBS -l mem=0.3gb\necho up; sleep "
          "1000\n",
          directory().string()));
  EXPECT_EQ(shell("qsub -N nf-x .command.run"), "1.testhost");
  await_output("cat 'a b/.command.log'", "up");
  EXPECT_EQ(shell(poll), "Job Id: 1.testhost\n    job_state = R");
  EXPECT_EQ(result_of("qdel 1.testhost"), "");
  await_output(poll, "job_state = C");
}

TEST_F(ClientRules, OfBatchspawnerAndBatchtoolsSurviveAReclaim) {
  REQUIRE_ROOT();
  open_site();
  write("script",
        "#!/bin/sh\n#PBS -q @testhost\n#PBS -l walltime=8:00:00\n#PBS -l nodes=1:ppn=1\n#PBS -l "
        "mem=100mb\n"
        "#PBS -N jupyterhub-singleuser\n#PBS -v TOKEN,UNSET\n#PBS \necho $TOKEN; sleep 1000\n");
  EXPECT_EQ(shell("TOKEN=secret qsub <script"), "1.testhost");
  await_output("cat jupyterhub-singleuser.o1", "secret");
  const auto is_running = ContainsRegex("<job_state>R</job_state>.*<exec_host>[-.a-z0-9]+/[0-9]");
  EXPECT_THAT(shell("qstat -x 1.testhost"), is_running);

  reclaim();
  await_state("1", "S");
  EXPECT_EQ(shell("qselect -u alice -s EHRT; qselect -u alice -s QW"), "1.testhost");
  as("", "qmgr -c 'set server show_preempted_as_running = True'");
  EXPECT_THAT(shell("qstat -x 1.testhost"), is_running);
  EXPECT_EQ(shell("qstat 1 | awk 'NR > 2 { print $5 }'; qstat -a 1 | awk 'NR > 5 { print $10 }'; "
                  "qstat -F json 1 | jq -r '.Jobs[].job_state'"),
            "R\nR\nR");
  EXPECT_THAT(attribute("1", "comment"), HasSubstr("Preempted"));
  give_back();
}

TEST_F(ClientRules, OfPsiJ) {
  REQUIRE_ROOT();
  open_site();
  write("job",
        "#!/bin/bash\n#PBS -N=\"name\"\n#PBS -V\n#PBS -V\n#PBS -l "
        "nodes=1:ppn=1:mem=104857600\n#PBS -n\n#PBS -l walltime=00:10:00\n"
        "#PBS -A project\n#PBS -q batch\n#PBS -e /dev/null\n#PBS -o /dev/null\ncd $PBS_O_WORKDIR; "
        "touch $PBS_JOBID.ec; exit 4\n");
  EXPECT_EQ(shell("qsub $PWD/job; qsub -h $PWD/job; qsub -h $PWD/job; qdel 2.testhost"),
            "1.testhost\n2.testhost\n3.testhost");
  await_state("1", "C");
  EXPECT_TRUE(exists(directory() / "1.testhost.ec"));
  EXPECT_EQ(shell("qstat -f -F json -x 1.testhost 2.testhost 3.testhost | jq -c '.Jobs | "
                  "map_values([.job_state, .Exit_status])'"),
            R"({"1.testhost":["F",4],"2.testhost":["F",265],"3.testhost":["H",null]})");
}

TEST_F(ClientRules, OfSnakemakesProfile) {
  REQUIRE_ROOT();
  open_site();
  submit("true", "-h -N rule");
  EXPECT_EQ(shell("qstat 1").find('C'), std::string::npos);
  shell("qrls 1");
  await_state("1", "C");
  EXPECT_THAT(shell("qstat -f -x 1"), HasSubstr("<exit_status>0</exit_status>"));
}

}  // namespace
}  // namespace sublet::test
