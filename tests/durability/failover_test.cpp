// The servers head1 and head2, a host, and PostgreSQL on `testhost`. Alice works on the host.
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <thread>

#include "common/model/duration.hpp"
#include "common/model/text.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/socket.hpp"
#include "common/wire/client.pb.h"
#include "common/wire/framing.hpp"
#include "tests/durability/postgres.hpp"
#include "tests/support/munge.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

class Failover : public NetworkTest {
 protected:
  void SetUp() override {
    NetworkTest::SetUp();
    if (IsSkipped()) return;
    REQUIRE(Postgres::find_programs(), "install postgresql");
    postgres.emplace(directory() / "postgres", ipv4(std::string(sandbox_host)));
    munge.emplace(directory() / "munge", 'k');
    for (const char* name : {"head1", "head2", "n1"}) add_machine(name);
  }

  void TearDown() override {
    postgres.reset();
    munge.reset();
    NetworkTest::TearDown();
  }

  std::string munge_flag() const { return "--munge-socket " + munge->socket().string(); }

  std::string pair_with(const std::string& other) const {
    return fmt::format("sublet server init {} --database {} --standby {}", munge_flag(),
                       postgres->url(), other);
  }

  // A guest is preempted, its owner runs, and a third job waits: all since before the move.
  void start_site() {
    on("head1");
    init_server(munge_flag());
    join("n1", "--cpus 2 " + munge_flag());
    shell("qmgr -c 'set queue owner acl_users = alice'");
    on("n1");
    become("alice");
    guest = submit("echo once; touch guest; " + wait_at("end"));
    await_file("guest");
    owner = submit("echo once; touch owner; " + wait_at("leave"), "-q owner");
    await_file("owner");
    queued = submit("echo once", "-l nodes=n1-guest");

    EXPECT_THAT(shell_on("head1", pair_with("head2")), HasSubstr("The server is up"));
    EXPECT_THAT(shell_on("head2", pair_with("head1")), HasSubstr("stands by"));
    wait_until("the host knows both",
               [&] { return read("cluster-n1/cluster.toml").find("head2") != std::string::npos; });
    await_state(guest, "S");
  }

  void expect_nothing_lost() {
    open_gate("leave");
    open_gate("end");
    for (const std::string& job : {guest, owner, queued}) {
      EXPECT_EQ(exit_status(job), "0");
      EXPECT_EQ(attribute(job, "start_count"), "1");
      EXPECT_EQ(output(job), "once\n");
    }
  }

  void signal_server(const std::string& machine, int number) const {
    ::kill(os::pid_file_holder(cluster_dir(machine) / "server.pid").value(), number);
  }

  void await_standing_by(const std::string& machine) const {
    wait_until(machine + " stands by", [&] {
      return read(fmt::format("cluster-{}/server/waiting", machine)).starts_with("stands by");
    });
  }

  std::optional<Postgres> postgres;
  std::optional<Munge> munge;
  std::string guest;
  std::string owner;
  std::string queued;
};

class ActiveServer : public Failover, public testing::WithParamInterface<std::string> {
 protected:
  void strike(const std::string& machine) {
    if (GetParam() == "Killed") kill_daemon(machine, "server");
    if (GetParam() == "Paused") signal_server(machine, SIGSTOP);
    if (GetParam() == "CutOff") cut_off(machine);
  }

  void mend(const std::string& machine) {
    if (GetParam() == "Killed") shell_on(machine, "sublet up");
    if (GetParam() == "Paused") signal_server(machine, SIGCONT);
    if (GetParam() == "CutOff") restore(machine);
    await_standing_by(machine);
  }
};

// There and back, under a stream of submissions and of listings.
TEST_P(ActiveServer, GivesWayToTheStandbyAndNothingIsLost) {
  start_site();
  shell(
      "(until [ -e enough ]; do echo true | qsub -h >>acknowledged 2>>complaints || echo qsub "
      ">>failures\n"
      "qstat | grep -q '^1[.]' || echo qstat >>failures; done; touch ended) >/dev/null 2>&1 &");
  const auto await_submissions = [this] {
    wait_until("more is submitted", [this, before = words(read("acknowledged")).size()] {
      return words(read("acknowledged")).size() > before + 2;
    });
  };
  for (const char* active : {"head1", "head2"}) {
    await_submissions();
    const auto struck = std::chrono::steady_clock::now();
    strike(active);
    const std::string job = submit("touch $PBS_JOBID.ran", "-q owner -b 60");
    await_file(job + ".ran");
    std::cout << "An owner's job ran "
              << std::chrono::duration_cast<Milliseconds>(std::chrono::steady_clock::now() - struck)
                     .count()
              << " ms later.\n";
    EXPECT_EQ(attribute(guest, "job_state"), "S");
    mend(active);
  }
  await_submissions();
  open_gate("enough");
  await_file("ended");
  EXPECT_EQ(read("failures"), "") << read("complaints");
  EXPECT_EQ(shell("qselect -s H"), trim(read("acknowledged")));
  expect_nothing_lost();
}

INSTANTIATE_TEST_SUITE_P(Failover, ActiveServer, testing::Values("Killed", "Paused", "CutOff"),
                         [](const auto& each) { return each.param; });

TEST_F(Failover, AServerThatWakesUpCarriesOutNothingThatItWasAsked) {
  start_site();
  const os::Fd asking = os::try_connect(cluster_dir("head1") / "server.sock");
  signal_server("head1", SIGSTOP);
  pb::Request deletion;
  deletion.set_version(1);
  deletion.mutable_change_job()->set_job(owner);
  os::write_all(asking.get(), wire::frame(deletion.SerializeAsString()));
  await_log("n1", "hostd", "the other server has taken over");

  signal_server("head1", SIGCONT);
  await_standing_by("head1");
  std::array<char, 1> answer{};
  EXPECT_LE(::read(asking.get(), answer.data(), answer.size()), 0);
  expect_nothing_lost();
}

TEST_F(Failover, ARestartOfPostgresLosesNothing) {
  start_site();
  // The server begins anew, and `sublet down` must find it at any moment of that.
  std::jthread watcher([file = cluster_dir("head1") / "server.pid"](const std::stop_token& stop) {
    while (!stop.stop_requested()) ASSERT_TRUE(os::pid_file_holder(file));
  });
  postgres->stop();
  await_log("head1", "server", "waits for PostgreSQL");
  watcher = {};
  open_gate("leave");
  shell("(echo true | qsub -h -b 60 >late 2>/dev/null; touch ended) >/dev/null 2>&1 &");
  await_log("n1", "hostd", "ended with status 0");
  postgres->start();
  await_file("ended");
  EXPECT_EQ(shell("qselect -s H"), trim(read("late")));
  expect_nothing_lost();
}

TEST_F(Failover, TheStandbyKnowsWhoHasJoinedAndWhoIsRevoked) {
  start_site();
  for (const char* host : {"n2", "n3"}) add_machine(host);
  join("n2", "--cpus 1");
  const std::string unused = token();
  shell_on("head1", "sublet host revoke n2");
  kill_daemon("head1", "server");
  await_log("head2", "server", "host n2 has been revoked");
  shell_on("n3", fmt::format("sublet host join {} --server head2 --cpus 1", unused));
  EXPECT_THAT(shell_on("head2", "sublet host list"), testing::ContainsRegex("n3 +up"));
  // A backup can be made from either machine.
  shell_on("head1", "sublet backup saved");
  const std::string restore = "sublet restore saved --dir restored";
  EXPECT_THAT(attempt_on("head1", restore).output, HasSubstr("stop both servers"));
  expect_nothing_lost();
  kill_daemon("head2", "server");
  os::Finished restored;
  wait_until("the lock is free",
             [&] { return (restored = attempt_on("head1", restore)).status == 0; });
  EXPECT_THAT(restored.output, HasSubstr("3 unfinished jobs and 3 hosts"));
  EXPECT_EQ(read("restored/server/authority.pem"), read("cluster-head1/server/authority.pem"));
}

TEST_F(Failover, SlipsInTheSettingsLoseNoSite) {
  on("head1");
  init_server();
  const auto refusal = [this](const std::string& machine, const std::string& command) {
    const os::Finished finished = attempt_on(machine, command);
    EXPECT_NE(finished.status, 0) << command;
    return finished.output;
  };
  EXPECT_THAT(refusal("head1", "sublet server init --standby head2"), HasSubstr("--database"));
  EXPECT_THAT(refusal("head1", "sublet server init --database " + postgres->url("slip")),
              HasSubstr("does not exist"));
  EXPECT_THAT(refusal("head1", "sublet server init --database postgresql://a:sesame@b/c"),
              testing::AllOf(HasSubstr(".pgpass"), testing::Not(HasSubstr("sesame"))));
  shell("qmgr -c 'set server keep_completed = 777' && sublet server init --database " +
        postgres->url());

  shell_on("head2", "sublet server init");
  EXPECT_THAT(refusal("head2", "sublet server init --database " + postgres->url()),
              HasSubstr("both the database and"));
  postgres->sql("CREATE DATABASE other");
  EXPECT_THAT(refusal("head1", "sublet server init --database " + postgres->url("other")),
              HasSubstr("is empty"));
  shell(
      "cp cluster-head1/server.toml kept && sublet down && sed -i /database/d "
      "cluster-head1/server.toml");
  EXPECT_THAT(refusal("head1", "sublet up"), HasSubstr("the site is in PostgreSQL"));
  EXPECT_THAT(shell("cp kept cluster-head1/server.toml && sublet up && qmgr -c 'list server'"),
              HasSubstr("keep_completed = 777"));
}

using Epochs = ClusterTest;

// The test stands in for the server.
TEST_F(Epochs, AHostObeysNoOlderOne) {
  up();
  shell("qterm");
  wait_until("the server has gone",
             [&] { return !os::pid_file_holder(cluster_dir() / "server.pid"); });
  shell("sublet up");
  const std::string job = submit("touch started; " + wait_at("end"));
  await_file("started");
  const std::string host = shell("sublet status --json | jq -r '.hosts[0].name'");
  kill_daemon("server");
  {
    const os::Fd listener = os::listen_on(cluster_dir() / "server.sock", 0600);
    const os::Fd link(::accept(listener.get(), nullptr, nullptr));
    pb::ToHost order;
    order.set_host(host);
    order.set_epoch(1);
    order.mutable_discard()->set_job(1);
    order.mutable_discard()->set_attempt(1);
    os::write_all(link.get(), wire::frame(order.SerializeAsString()));
    wait_until("the host has heard it",
               [&] { return read("cluster/hostd.log").find("from epoch 1") != std::string::npos; });
  }
  shell("sublet up");
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "1");
}

}  // namespace
}  // namespace sublet::test
