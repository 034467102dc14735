// Nodes that are virtual machines: whole disks with no agent, and batch images.
#include <fcntl.h>
#include <gmock/gmock.h>

#include "common/model/text.hpp"
#include "common/os/socket.hpp"
#include "tests/virtual_clusters/site.hpp"

namespace sublet::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class Disks : public Site {
 protected:
  void SetUp() override {
    Site::SetUp();
    if (IsSkipped()) return;
    REQUIRE(os::find_program("syslinux") && os::find_program("mcopy"),
            "install syslinux and mtools");
    open_site(1);
    add_host("vm", "", "driver = 'qemu'");
    as_root("qmgr -c 'set server user_images = all'");
  }

  void import_disk(const std::string& flags) {
    as_root(shell_quote(SUBLET_MAKE_DISK) +
            " box.raw && qemu-img convert -O qcow2 box.raw box.qcow2");
    shell("sublet image import box.qcow2 --whole-disk --cloud-init " + flags);
    shell(
        "ssh-keygen -q -t ed25519 -N '' -f key; printf '#cloud-config\\r\\nruncmd: [date]\\r\\n' "
        ">user-data");
  }

  // From the container c-2.
  std::string fetch(const std::string& pages) {
    return run_in("c", fmt::format("for page in {}; do until timeout 2 wget -q -O - c-1/$page "
                                   "2>/dev/null; do sleep 0.2; done; done",
                                   pages));
  }

  static constexpr const char* create =
      "sublet cluster create c --nodes 1:box+1:tiny:n1 --memory 256mb --ssh-key key.pub "
      "--user-data user-data";
};

TEST_F(Disks, BootWithNoAgentAndAreReachedThroughWireGuardAndTheirConsoles) {
  import_disk("");
  EXPECT_THAT(refusal_of("echo true | qsub -l nodes=1:box"),
              HasSubstr("a whole disk, which runs only in a cluster"));
  EXPECT_THAT(refusal_of("sublet cluster create c --image box --nodes n1"),
              HasSubstr("with the driver kvm or qemu"));
  shell(create);
  EXPECT_EQ(fetch("lease firmware card"),
            "c-1 10.213.0.2/22 10.213.0.1 10.213.0.1 1450 c.internal\nbios\nvirtio_net");
  EXPECT_THAT(
      fetch("seed/meta-data seed/user-data"),
      AllOf(HasSubstr(std::string(words(read("key.pub"))[1])), HasSubstr("#cloud-config\nruncmd")));
  EXPECT_THAT(as_root("cat /proc/$(pgrep qemu-system)/status"),
              AllOf(HasSubstr("Uid:\t65534\t65534\t65534"), HasSubstr("CapPrm:\t0000000000000000"),
                    HasSubstr("NoNewPrivs:\t1"), HasSubstr("Seccomp:\t2")));

  add_machine("laptop");
  shell("umask 077; sublet cluster vpn c >c.conf");
  shell_on("laptop", "wg-quick up ./c.conf >wg.log 2>&1");
  EXPECT_EQ(shell_on("laptop", "busybox wget -q -O - 10.213.0.2/firmware"), "bios");
  shell_on("laptop",
           "wg-quick down ./c.conf; while pgrep -f 'wireguard-go c$'; do sleep 0.05; done");

  // Its owner gets it back as it was, from a new daemon too.
  become("bob");
  submit(wait_at("owner"), "-q owner -l nodes=vm-owner");
  become("alice");
  await_fact("c", "/nodes/1/state", "frozen");
  kill_daemon("vm", "hostd");
  shell_on("vm", "sublet up");
  open_gate("owner");
  await_fact("c", "/state", "up");
  EXPECT_THAT(
      shell("echo 'echo $((6 * 7)) >/www/answer; cat /www/answer' | sublet cluster console c"),
      HasSubstr("\n42"));
  EXPECT_EQ(fetch("answer"), "42");

  start_on(server(), "setpriv --reuid alice sublet cluster console c 1 --vnc screen", "vnc.log");
  await_text("vnc.log", "waiting for a viewer");
  const os::Fd viewer = os::try_connect(directory() / "screen");
  ::fcntl(viewer.get(), F_SETFL, 0);
  std::string said(12, '\0');
  ASSERT_EQ(::read(viewer.get(), said.data(), said.size()), 12);
  EXPECT_EQ(said, "RFB 003.008\n");
  os::write_all(viewer.get(), said);
  EXPECT_EQ(::read(viewer.get(), said.data(), 2), 2);

  shell("sublet cluster member add c bob");
  become("bob");
  EXPECT_THAT(refusal_of("sublet cluster console c </dev/null"), HasSubstr("only the owner"));
  EXPECT_THAT(refusal_of("sublet cluster console c --vnc mine"), HasSubstr("only the owner"));
  EXPECT_THAT(attempt_on(server(), "sublet cluster console c </dev/null").output,
              HasSubstr("only the owner"));
  become("alice");
  shell("sublet cluster delete c");
  expect_nothing_left();
}

TEST_F(Disks, ShareANetworkWithContainersAsBatchImagesToo) {
  shell("sublet cluster create c --nodes n1+vm --image tiny --memory 128mb");
  const std::string job = submit(
      "pbsdsh /bin/sh -c 'echo $(hostname) $(nslookup c-1 | grep -c 10.213.0.2)' | sort; touch "
      "began\n" +
          wait_at("end"),
      "-l cluster=c -l nodes=c-2+c-1");
  await_file("began");
  become("bob");
  submit(wait_at("owner"), "-q owner -l nodes=n1-owner");
  become("alice");
  await_fact("c", "/nodes/1/state", "frozen");
  open_gate("owner");
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(output(job), "c-1 1\nc-2 1\n");
  shell("sublet cluster delete c");
  expect_nothing_left();
}

using SlowDisks = Disks;

TEST_F(SlowDisks, BootByUefiWithEmulatedDevicesAndComeBackWhenSwitchedOff) {
  import_disk("--uefi --emulated-devices");
  shell(create);
  EXPECT_EQ(fetch("firmware card"), "uefi\ne1000e");
  shell("echo 'touch /www/old; poweroff -f' | sublet cluster console c");
  EXPECT_EQ(fetch("firmware"), "uefi");
  EXPECT_THAT(run_in("c", "! wget -q -O - c-1/old"), HasSubstr("404"));
  EXPECT_EQ(attribute(fact("c", "/job"), "start_count"), "1");
}

}  // namespace
}  // namespace sublet::test
