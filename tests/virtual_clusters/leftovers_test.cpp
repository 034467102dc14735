// However a cluster ends, nothing of it is left; and no daemon's death ends it.
#include <gmock/gmock.h>

#include "tests/virtual_clusters/site.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;

class Leftovers : public Site {
 protected:
  // Each step of a creation on n2 waits while the file `hold-STEP` exists, and fails while
  // `break-STEP` does. The hook notes its calls.
  void open_site_with_steps() {
    const auto step = [](const std::string& name) {
      return fmt::format(
          "touch at-{0}; while [ -e hold-{0} ]; do sleep 0.02; done\n"
          "[ ! -e break-{0} ] || {{ echo the {0} is broken; exit 3; }}",
          name);
    };
    const std::string hook =
        site_script("hook", "echo $* >>calls; [ $1-$5 = attach-n2 ] || exit 0\n" + step("switch"));
    const std::string boot =
        site_script("boot", "[ $(hostname) = c-2 ] || exit 0\n" + step("boot"));
    open_site(2, fmt::format("network_hook = '{}'", hook),
              fmt::format("boot_scripts = ['{}']", boot));
  }

  void restart(const std::string& machine, const std::string& daemon) {
    kill_daemon(machine, daemon);
    shell_on(machine, "sublet up");
  }

  static constexpr const char* create = "sublet cluster create c --image tiny --nodes 2 --nat";
};

TEST_F(Leftovers, AreNoneAfterADeletion) {
  open_site_with_steps();
  shell(fmt::format("{0}; sublet cluster vpn c; sublet cluster vpn c --openvpn --device second",
                    create));
  const std::string running = submit(
      "trap 'echo goodbye; exit' TERM; touch began; sleep 1000 & wait", "-l cluster=c -l nodes=2");
  const std::string waiting = submit("true", "-l cluster=c");
  await_file("began");
  shell("sublet cluster delete c");
  expect_nothing_left();
  for (const std::string& job : {running, waiting})
    EXPECT_EQ(await_state(job, "C")["comment"], "Ended with the cluster c: Deleted by alice");
  EXPECT_THAT(output(running), HasSubstr("goodbye"));
  EXPECT_EQ(shell("sort calls"),
            "attach vxlan 3000 c n1\nattach vxlan 3000 c n2\ndetach vxlan 3000 c n1\ndetach vxlan "
            "3000 c n2");
}

TEST_F(Leftovers, AreNoneAfterTheWalltime) {
  open_site(2);
  const std::string cluster =
      shell("qsub -h -N c -l cluster=create,nodes=2:tiny,walltime=2,net=private:nat");
  const std::string first = submit("sleep 1000", "-l cluster=c");
  const std::string second = submit("sleep 1000", "-l cluster=c");
  shell("qrls " + cluster);
  EXPECT_EQ(exit_status(cluster), "-11");
  expect_nothing_left();
  for (const std::string& job : {first, second})
    EXPECT_THAT(await_state(job, "C")["comment"], HasSubstr("walltime"));
}

TEST_F(Leftovers, AreNoneAfterAFailureAtAnyStep) {
  open_site_with_steps();
  for (const std::string step : {"switch", "boot"}) {
    write("break-" + step, "");
    EXPECT_THAT(refusal_of(create), HasSubstr(fmt::format("the {} is broken", step)));
    expect_nothing_left();
    shell("rm break-" + step);
    as_root("sublet image retry tiny");
  }

  shell_on("n2", "ip link add other type vxlan id 3002 dstport 4789");
  EXPECT_THAT(refusal_of(create), HasSubstr("something else on the host uses the VXLAN id 3002"));
  shell_on("n2", "ip link delete other");
  expect_nothing_left();

  shell_on("n1", "mount --bind /bin/false /usr/sbin/dnsmasq");
  EXPECT_THAT(refusal_of(create), HasSubstr("dnsmasq exited with 1"));
  shell_on("n1", "umount /usr/sbin/dnsmasq");
  expect_nothing_left();

  EXPECT_THAT(refusal_of("ssh-keygen -q -t ed25519 -N '' -f key; sublet cluster create c --image "
                         "tiny --login --ssh-key key.pub"),
              HasSubstr("build it with --package openssh-server"));
  expect_nothing_left();
  shell(create);
}

TEST_F(Leftovers, AreNoneAfterADaemonIsKilledMidway) {
  open_site_with_steps();
  for (const std::string step : {"switch", "boot"}) {
    for (const bool is_deleted : {false, true}) {
      SCOPED_TRACE(fmt::format("at the {}, deleted: {}", step, is_deleted));
      shell(fmt::format("rm -f at-*; touch hold-{}; {} --no-wait", step, create));
      await_file("at-" + step);
      kill_daemon("n2", "hostd");
      restart("n1", "hostd");
      restart(server(), "server");
      if (is_deleted) shell("sublet cluster delete c --no-wait");
      shell("rm hold-" + step);
      shell_on("n2", "sublet up");
      if (!is_deleted) {
        EXPECT_EQ(run_in("c", "pbsdsh hostname | sort", "-l nodes=2"), "c-1\nc-2");
        // In the middle of the deletion, too.
        shell("sublet cluster delete c --no-wait");
        restart("n1", "hostd");
      }
      expect_nothing_left(true);
    }
  }
}

TEST_F(Leftovers, DoNotIncludeAClusterThatWasUpWhenTheDaemonsDied) {
  open_site(2);
  add_web_server("web");
  shell(create);
  const std::string founder = fact("c", "/job");
  const std::string reach = "sublet-rsh c-2 wget -q -O - web:8000\n";
  const std::string job = submit("touch began\n" + wait_at("dead") + reach + "touch reached\n" +
                                     wait_at("back") + "until " + reach + "do sleep 0.05; done",
                                 "-l cluster=c -l nodes=2");
  await_file("began");
  kill_daemon(server(), "server");
  for (const char* host : {"n1", "n2"}) kill_daemon(host, "hostd");
  open_gate("dead");
  await_file("reached");
  for (const std::string& machine : std::vector<std::string>{server(), "n1", "n2"})
    shell_on(machine, "sublet up");
  // The gateway's programs are started again if they die.
  as_root("pkill -KILL -x slirp4netns; pkill -KILL -x dnsmasq");
  wait_until("they are back", [this] {
    return attempt("pgrep -r S -x dnsmasq && pgrep -r S -x slirp4netns").status == 0;
  });
  open_gate("back");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_THAT(output(job), testing::AllOf(testing::StartsWith("this is web\n"),
                                          testing::EndsWith("\nthis is web\n")));
  EXPECT_EQ(attribute(founder, "start_count"), "1");
  EXPECT_EQ(run_in("c", "hostname", "-l nodes=c-2"), "c-2");
}

}  // namespace
}  // namespace sublet::test
