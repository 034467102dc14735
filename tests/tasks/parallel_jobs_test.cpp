// Jobs with several nodes, on real daemons.
#include "common/model/duration.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class ParallelJobs : public NetworkTest {
 protected:
  // Hosts n1, n2... with two CPUs each; the last has the property `bigmem`. Alice submits.
  void start_cluster(int hosts, std::string_view driver = "lxc") {
    init_server();
    for (int number = 1; number <= hosts; ++number) {
      const std::string host = fmt::format("n{}", number);
      add_machine(host);
      join_with(host, fmt::format(R"(
          [host]
          cpus = 2
          [[slot]]
          name = "{0}-owner"
          priority = "high"
          [[slot]]
          name = "{0}-guest"
          priority = "low"
          driver = "{2}"
          properties = [{1}])",
                                  host, number == hosts ? "'bigmem'" : "", driver));
      await_slot(host + "-guest", "free");
    }
    shell("qmgr -c 'set queue owner acl_users += bob'");
    become("alice");
  }

  std::string result_of(const std::string& script, const std::string& options) {
    const std::string job = submit(script, options);
    EXPECT_EQ(exit_status(job), "0") << attribute(job, "comment") << output(job);
    return output(job);
  }
};

TEST_F(ParallelJobs, TheJobKnowsItsNodes) {
  start_cluster(3);
  EXPECT_EQ(
      result_of(R"(echo $PBS_NUM_NODES $PBS_NUM_PPN $PBS_NP $PBS_NODENUM $PBS_VNODENUM $PBS_TASKNUM
                         xargs < $PBS_NODEFILE
                         sublet-rsh -n n3 'xargs < $PBS_NODEFILE; id -un; qstat -f $PBS_JOBID | grep job_state'
                         where='echo $(hostname)/$PBS_NODENUM/$PBS_VNODENUM'
                         pbsdsh -s sh -c "$where" | xargs
                         for choice in -u '-c 3' '-n 3' '-h n3'; do pbsdsh $choice sh -c "$where" | sort | xargs; done)",
                "-l nodes=2:ppn=2+1:bigmem"),
      "3 2 5 0 0 1\n"
      "n1 n1 n2 n2 n3\n"
      "n1 n1 n2 n2 n3\nalice\n    job_state = R\n"
      "n1/0/0 n1/0/1 n2/1/2 n2/1/3 n3/2/4\n"
      "n1/0/0 n2/1/2 n3/2/4\n"
      "n1/0/0 n1/0/1 n2/1/2\n"
      "n2/1/3\n"
      "n3/2/4\n");
}

TEST_F(ParallelJobs, TasksAreInsideTheJobsLimitsAndAccounts) {
  start_cluster(2);
  // As an owner, because a guest gets no CPU time on a busy machine.
  become("bob");
  const std::string burner =
      submit("pbsdsh -n 1 sh -c 'ulimit -t 2; while :; do :; done'", "-q owner -l nodes=2");
  EXPECT_GE(parse_duration(await_state(burner, "C")["resources_used.cput"]), Seconds(1));

  const std::string hog =
      submit("pbsdsh -n 1 workload memory 300 filled filled; sleep 1006", "-l nodes=2,mem=200mb");
  EXPECT_NE(exit_status(hog), "0");
  EXPECT_THAT(attribute(hog, "comment"), HasSubstr("kb exceeded limit"));
  EXPECT_FALSE(exists(directory() / "filled"));
}

TEST_F(ParallelJobs, NothingOutlivesTheJobOnAnyNode) {
  start_cluster(2);
  const std::string leave_daemons = "pbsdsh sh -c 'trap \"\" TERM; setsid sleep 1003 &'\n";
  EXPECT_EQ(result_of(leave_daemons, "-l nodes=2"), "");
  EXPECT_FALSE(runs("sleep 1003"));

  const std::string deleted =
      submit(leave_daemons + "touch started; pbsdsh sleep 1004", "-l nodes=2");
  await_file("started");
  shell("qdel " + deleted);
  await_state(deleted, "C");
  EXPECT_FALSE(runs("sleep 1003") || runs("sleep 1004"));
}

TEST_F(ParallelJobs, TheJobEndsWithAnyOfItsTaskServers) {
  start_cluster(2);
  for (const std::string node : {"n1", "n2"}) {
    const std::string job = submit(
        fmt::format("sublet-rsh {} 'kill -KILL $PPID'; sleep 1005", node), "-l nodes=2 -r n");
    EXPECT_NE(exit_status(job), "0");
    EXPECT_FALSE(runs("sleep 1005"));
  }
}

TEST_F(ParallelJobs, TheScriptDoesNotStartUnlessTheNodesReachEachOther) {
  start_cluster(2);
  shell_on("n1",
           fmt::format("nft 'table inet wall {{ chain in {{ type filter hook input priority 0;"
                       " ip saddr {} tcp flags == syn reject with tcp reset; }}; }}'",
                       ipv4("n2")));
  const std::string job = submit("touch started", "-l nodes=2");
  wait_until("the job says why",
             [&] { return attribute(job, "comment").find("did not join") != std::string::npos; });
  EXPECT_THAT(attribute(job, "comment"), AllOf(HasSubstr("node n1"), HasSubstr("firewall")));
  EXPECT_FALSE(exists(directory() / "started"));
}

// The parameter is Debian's name for the library.
class Mpi : public ParallelJobs, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    ParallelJobs::SetUp();
    if (IsSkipped() || HasFailure()) return;
    const os::Path program = os::Path(SUBLET_MPI_PROGRAMS) / ("mpi-" + GetParam());
    const auto mpirun = os::find_program("mpirun." + GetParam());
    REQUIRE(mpirun && exists(program),
            "install openmpi-bin, libopenmpi-dev, mpich and libmpich-dev, and configure again");
    // As an environment module would have it. Hydra looks for its proxy beside mpirun.
    shell(fmt::format(
        "mkdir module && ln -s {} module/mpirun && ln -s {} module && install {} program",
        mpirun->string(), (mpirun->parent_path() / "hydra_pmi_proxy").string(),
        shell_quote(program.string())));
  }

  static std::string script(const std::string& line) {
    return "export PATH=$PWD/module:$PATH LOADED_BY_MODULE=yes\n" + line;
  }

  static void expect_right_answer(std::string answer, std::uint64_t ranks) {
    // Open MPI warns when its own child is quicker to execute than it is to set that one's group.
    while (answer.substr(0, answer.find('\n')).find("Warning: setpgid") != std::string::npos)
      answer.erase(0, answer.find('\n')).erase(0, 1);
    const auto numbers = words(answer);
    ASSERT_EQ(numbers.size(), 3) << answer;
    const std::uint64_t rounds = parse_unsigned(numbers[1]).value_or(0);
    EXPECT_EQ(answer, fmt::format("{} {} {}\n", ranks, rounds,
                                  ranks * (ranks + 1) / 2 * rounds * (rounds + 1) / 2));
  }

  void expect_rank(int rank, int node, const std::string& host) {
    EXPECT_EQ(read(fmt::format("rank-{}", rank)), fmt::format("{}\n{}\nyes\n", node, host));
  }

  void await_progress() {
    const std::string before = read("beat-3");
    wait_until("the ranks compute", [&] { return read("beat-3") != before; });
  }
};
INSTANTIATE_TEST_SUITE_P(With, Mpi, testing::Values("openmpi", "mpich"),
                         [](const auto& test) { return test.param; });

TEST_P(Mpi, OutlastsAReclaimAndTheDaemons) {
  start_cluster(2);
  const std::string guest = submit(script("mpirun ./program stop"), "-l nodes=2:ppn=2");
  await_progress();
  for (const int rank : {0, 1, 2, 3}) expect_rank(rank, rank / 2, rank < 2 ? "n1" : "n2");

  EXPECT_EQ(shell("pgrep -cx program"), "4");

  become("bob");
  const std::string owner = submit(wait_at("go"), "-q owner -l nodes=n2-owner");
  await_state(owner, "R");
  await_state(guest, "S");
  // Ranks that only waited for the others would still be woken by their timers.
  const std::string wakings =
      "for rank in $(pgrep -x program); do grep ctxt /proc/$rank/status; done";
  wait_until("the ranks of both hosts have stopped", [&] {
    const std::string before = shell(wakings);
    return attempt("workload watch beat-0 beat-1 beat-2 beat-3").status == 0 &&
           shell(wakings) == before;
  });
  open_gate("go");
  await_state(guest, "R");
  await_progress();

  kill_daemon(server(), "server");
  kill_daemon("n2", "hostd");
  await_progress();
  shell_on(server(), "sublet up");
  shell_on("n2", "sublet up");
  await_slot("n2-guest", "running-preemptible");
  await_progress();

  open_gate("stop");
  ASSERT_EQ(exit_status(guest), "0") << output(guest);
  expect_right_answer(output(guest), 4);
  EXPECT_EQ(attribute(guest, "start_count"), "1");
}

// With this radix, Open MPI's daemon on the second host starts the one on the fourth.
TEST_P(Mpi, StartsThroughATreeWithOneRankForEachSlot) {
  start_cluster(4, "native");
  expect_right_answer(result_of(script("mpirun ./program"), "-l nodes=4 -W job_radix=2"), 4);
  for (const int rank : {0, 1, 2, 3}) expect_rank(rank, rank, fmt::format("n{}", rank + 1));
}

// Debian's sets PATH afresh.
TEST_P(Mpi, NeedsNothingOfTheProfile) {
  start_cluster(2);
  shell_on(server(), "qmgr -c 'set server login_shell = True'");
  result_of(script("mpirun ./program > answer && pbsdsh true && qstat"), "-l nodes=2");
  expect_right_answer(read("answer"), 2);
  expect_rank(1, 1, "n2");
}

TEST_P(Mpi, KeepsToTheCpusOfAJobWithOneNode) {
  REQUIRE(os::usable_cpus().size() >= 2, "two jobs need two CPUs");
  start_cluster(1);
  const std::string cpus = "grep Cpus_allowed_list /proc/self/status\n";
  await_state(submit(wait_at("never")), "R");
  const std::string both = result_of(script(cpus + "mpirun " + cpus), "");
  EXPECT_EQ(both.substr(0, both.size() / 2), both.substr(both.size() / 2));
  expect_right_answer(result_of(script("mpirun ./program"), ""), 1);
}

TEST_P(Mpi, RunsMoreRanksThanThereAreRealCpus) {
  const std::size_t ranks = os::usable_cpus().size() + 1;
  up(fmt::format("--cpus {}", ranks));
  become("alice");
  expect_right_answer(
      result_of(script("mpirun ./program"), fmt::format("-l nodes=1:ppn={}", ranks)), ranks);
}

}  // namespace
}  // namespace sublet::test
