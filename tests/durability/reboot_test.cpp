// The hosts' reboot command only leaves a note, and the test then plays the reboot.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "tests/cluster/two_hosts.hpp"

namespace sublet::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

class Reboots : public TwoHostsTest {
 protected:
  void start_hosts() {
    ::chmod(directory().c_str(), 01777);  // or no script in it would be trusted
    const std::string prelude = fmt::format("#!/bin/sh\ncd {}\n", directory().string());
    os::replace_file(
        directory() / "reboot",
        prelude + "[ ! -e stuck ] || { echo no way; exit 1; }\ntouch $(hostname).reboots\n", 0755);
    os::replace_file(directory() / "health",
                     prelude + "[ ! -e $(hostname).ill ] || echo ERROR bad kernel\n", 0755);
    init_server();
    for (const char* host : {"n1", "n2"}) {
      add_machine(host);
      join_with(host,
                "[host]\ncpus = 2\nreboot_command = 'reboot'\nhealth_check = "
                "'health'\n[[slot]]\nname = '" +
                    std::string(host) + "-slot'\n");
    }
    become("alice");
  }

  // Nothing is shut down: the machine's processes and cgroups are just gone, and its boot is
  // another.
  void cut_power(const std::string& host) {
    kill_daemon(host, "hostd");
    const std::string network = shell_on(host, "readlink /proc/self/ns/net");
    const std::string tag = as_root(fmt::format("sed -n 2p cluster-{}/host/incarnation", host));
    wait_until("the machine is off", [&] {
      return as_root(
                 fmt::format("for p in /proc/[0-9]*; do [ \"$(readlink $p/ns/net)\" != '{}' ] || "
                             "kill -9 ${{p#/proc/}}; done\n"
                             "find /sys/fs/cgroup -depth -type d -path '*{}*' -print -delete; true",
                             network, tag))
          .empty();
    });
    shell_on(host,
             fmt::format(
                 "sed -i 1s/.*/earlier/ cluster-{0}/host/incarnation; rm -f {0}.reboots; sublet up",
                 host));
  }

  void play_reboot(const std::string& host) {
    await_file(host + ".reboots");
    cut_power(host);
  }

  void await_stages(const std::string& stages) const {
    wait_until("the stages are " + stages, [&] {
      return shell("sublet host reboot --json | jq -r '[.hosts[].stage] | join(\" \")'") == stages;
    });
  }
};

TEST_F(Reboots, GoHostByHostAfterTheJobsAndOutlastTheServer) {
  start_hosts();
  const std::string job = start_job("-l nodes=n1-slot");
  EXPECT_THAT(refusal("sublet host reboot n1"), HasSubstr("only a manager"));
  as_root("(sublet host reboot 'n[1-2]' --wait; echo status $?) >report 2>&1 &");
  await_stages("draining waiting");
  const std::string later = submit("true", "-l nodes=n1-slot");
  EXPECT_EQ(exit_status(submit("true", "-l nodes=n2-slot")), "0");
  EXPECT_FALSE(exists(directory() / "n1.reboots"));

  open_gate("end");
  await_stages("rebooting waiting");
  kill_daemon(server(), "server");
  as_root("sublet up");
  EXPECT_EQ(attribute(later, "job_state"), "Q");
  play_reboot("n1");
  EXPECT_EQ(exit_status(later), "0");
  play_reboot("n2");
  wait_until("the command has ended",
             [&] { return read("report").find("status") != std::string::npos; });
  EXPECT_THAT(read("report"), ContainsRegex("n1: done.*n2: done\nstatus 0"));
  EXPECT_EQ(attribute(job, "start_count"), "1");
  EXPECT_FALSE(exists(directory() / "n1.reboots"));
  EXPECT_EQ(shell("pbsnodes -l"), "");
}

TEST_F(Reboots, StopAtAHostThatComesBackIll) {
  start_hosts();
  write("n1.ill", "");
  as_root(fmt::format("sublet host reboot n1,n2 --timeout {}s", 10 * slowdown()));
  play_reboot("n1");
  await_stages("failed waiting");
  EXPECT_THAT(shell("sublet host list"), HasSubstr("its reboot has failed"));
  EXPECT_THAT(shell("sublet host reboot"), HasSubstr("ERROR bad kernel"));
  EXPECT_THAT(refusal("sublet host reboot --wait"), HasSubstr("1 failed, and 1 not begun"));
  as_root("sublet host resume n1");
  await_stages("done rebooting");
}

TEST_F(Reboots, SayWhyACommandFailsCanBeCancelledAndKeepADrain) {
  start_hosts();
  write("stuck", "");
  start_job("-l nodes=n2-slot");
  as_root("sublet host reboot n1,n2 --at-once 2");
  await_stages("failed draining");
  EXPECT_THAT(shell("sublet host reboot"), HasSubstr("exited with 1: no way"));
  EXPECT_THAT(as_root("rm stuck; sublet host reboot --cancel"), HasSubstr("No hosts"));
  EXPECT_THAT(shell("pbsnodes -l"), testing::MatchesRegex("n1-slot +offline"));

  as_root("sublet host reboot n1");
  play_reboot("n1");
  await_stages("done");
  EXPECT_EQ(shell("pbsnodes -l"), "");

  as_root("sublet host drain n1 --reason 'bad fan'; sublet host reboot n1");
  play_reboot("n1");
  await_stages("done");
  EXPECT_THAT(shell("pbsnodes -l"), testing::MatchesRegex("n1-slot +offline"));
  EXPECT_THAT(attempt_on(server(), "sublet host reboot n1,n3").output,
              HasSubstr("there is no host n3"));
}

TEST_F(Reboots, AfterAPowerCutTheSlotsReturnAndLostJobsAreRequeuedWithTheReason) {
  start_hosts();
  const std::string rerunnable = start_job("-l nodes=n1-slot");
  const std::string once = start_job("-l nodes=n1-slot -r n");
  cut_power("n1");
  open_gate("end");
  EXPECT_EQ(exit_status(rerunnable), "0");
  EXPECT_EQ(attribute(rerunnable, "requeue_reason.1"), "host n1 was restarted");
  EXPECT_THAT(await_state(once, "C")["comment"],
              HasSubstr("not rerunnable: host n1 was restarted"));
}

}  // namespace
}  // namespace sublet::test
