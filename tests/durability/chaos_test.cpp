// Real daemons, killed at random under steady submissions and reclaims.
#include <gmock/gmock.h>

#include <random>
#include <thread>

#include "common/model/text.hpp"
#include "common/os/pid_file.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {
namespace {

using namespace std::chrono_literals;

class Chaos : public NetworkTest {
 protected:
  struct Size {
    std::size_t descriptors = 0;
    std::uint64_t memory_kb = 0;
  };

  // The third host's daemon is spared, to show what a long life does to it.
  void start_site() {
    init_server();
    shell("qmgr -c 'set server keep_completed = 0' && qmgr -c 'set server acl_roots = root'");
    for (const char* host : {"n1", "n2", "n3"}) {
      add_machine(host);
      join(host, "--cpus 2");
    }
    write(
        "job",
        "#!/bin/sh\necho $PBS_JOBID >>started; sleep 0.$(($$ % 4)); echo $PBS_JOBID >>finished\n");
    shell("touch started finished acknowledged");
  }

  // Of each eight jobs, two are an owner's and one has two nodes.
  void submit_until(const std::string& gate) const {
    shell(fmt::format(R"((
      while [ ! -e {0} ]; do
        for options in '' '' '-q owner' '-l nodes=2' '' '-r n' '-q owner' ''; do
          qsub -b 120 -d . -j oe -o /dev/null $options job >>acknowledged 2>>complaints || echo qsub >>failures
          while [ $(($(wc -l <acknowledged) - $(wc -l <finished))) -gt 10 ] && [ ! -e {0} ]; do sleep 0.1; done
        done
      done; touch {0}.ended) >/dev/null 2>&1 &)",
                      gate));
  }

  std::size_t finished() const { return words(read("finished")).size(); }

  void come_to_rest(const std::string& gate) const {
    open_gate(gate);
    await_file(gate + ".ended");
    wait_until("all jobs have ended", [&] { return shell("qstat").empty(); });
  }

  void work_calmly(std::size_t jobs) {
    const std::string gate = fmt::format("calm{}", ++stretches_);
    submit_until(gate);
    for (const std::size_t goal = finished() + jobs; finished() < goal;)
      wait_until("another job has finished",
                 [this, before = finished()] { return finished() > before; });
    come_to_rest(gate);
  }

  void kill_at_random(int kills, std::chrono::milliseconds mean_pause) {
    std::mt19937 random(testing::UnitTest::GetInstance()->random_seed());
    submit_until("enough");
    for (; kills > 0; --kills) {
      // This waits for nothing: it is the chance.
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % (2 * mean_pause.count())));
      const std::string machine =
          std::array<std::string, 4>{server(), server(), "n1", "n2"}.at(random() % 4);
      kill_daemon(machine, machine == server() ? "server" : "hostd");
      shell_on(machine, "sublet up");
    }
    come_to_rest("enough");
  }

  // Connections that have just ended may still be open.
  Size size_of(const std::string& machine, const std::string& daemon,
               std::size_t most_descriptors = SIZE_MAX) const {
    const os::Path process = fmt::format(
        "/proc/{}", os::pid_file_holder(cluster_dir(machine) / (daemon + ".pid")).value());
    Size size;
    wait_until(
        fmt::format("{} on {} has at most {} descriptors", daemon, machine, most_descriptors), [&] {
          size = {static_cast<std::size_t>(
                      std::distance(std::filesystem::directory_iterator(process / "fd"), {})),
                  os::number_after(os::read_file(process / "status"), "RssAnon:").value()};
          return size.descriptors <= most_descriptors;
        });
    std::cout << fmt::format("After {} jobs, {} on {}: {} descriptors, {} kB\n", finished(), daemon,
                             machine, size.descriptors, size.memory_kb);
    return size;
  }

  void expect_each_job_ran_once() const {
    EXPECT_EQ(read("failures"), "") << read("complaints");
    EXPECT_EQ(shell("sort started"), shell("sort acknowledged"));
    EXPECT_EQ(shell("sort finished"), shell("sort acknowledged"));
    EXPECT_EQ(shell("qstat -H -f >history; grep -c 'exit_status = 0$' history"),
              shell("wc -l <acknowledged"));
    EXPECT_EQ(attempt("grep requeue_reason history").output, "");
    std::cout << shell("grep -c preempt_count history") << " of " << finished()
              << " jobs were preempted.\n";
  }

 private:
  int stretches_ = 0;
};

TEST_F(Chaos, LosesNoJobAndRepeatsNone) {
  start_site();
  work_calmly(16);
  const Size server_before = size_of(server(), "server");
  const Size host_before = size_of("n3", "hostd");
  kill_at_random(20, 300ms);
  expect_each_job_ran_once();
  size_of(server(), "server", server_before.descriptors);
  size_of("n3", "hostd", host_before.descriptors);
}

TEST_F(Chaos, SlowlyLosesNoJobAndGrowsNothingInTenMinutes) {
  constexpr std::uint64_t slack_kb = 512;
  start_site();
  work_calmly(300);
  const Size host_before = size_of("n3", "hostd");
  kill_at_random(200, 3s);
  // SQLite's caches fill first.
  work_calmly(600);
  const Size server_before = size_of(server(), "server");
  work_calmly(600);
  EXPECT_LT(size_of(server(), "server", server_before.descriptors).memory_kb,
            server_before.memory_kb + slack_kb);
  EXPECT_LT(size_of("n3", "hostd", host_before.descriptors).memory_kb,
            host_before.memory_kb + slack_kb);
  expect_each_job_ran_once();
}

}  // namespace
}  // namespace sublet::test
