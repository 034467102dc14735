// What the common suite does not ask of a driver, against a real libvirtd and QEMU. A boot takes
// seconds, so most tests tell a story of several steps.
#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include <csignal>

#include "common/model/text.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/process.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/vm/guest.hpp"
#include "vm-slots/guest/boot_plan.hpp"
#include "vm-slots/libvirt/private_daemon.hpp"

namespace sublet::vm {
namespace {

using driver::Pace;
using testing::HasSubstr;

constexpr Bytes job_memory = 300 * mebibyte;

std::string shell(const std::string& command) {
  const os::Finished finished = os::run({{"/bin/sh", "-c", command}});
  if (finished.status != 0) fail("{}: {}", command, finished.output);
  return finished.output;
}

Bytes in_page_cache(const os::Path& file) {
  return std::stoull(
      shell("fincore --bytes --noheadings --output RES " + shell_quote(file.native())));
}

class Qemu : public test::SandboxTest {
 protected:
  void SetUp() override {
    SandboxTest::SetUp();
    const auto obstacle = obstacle_to_guests(Hypervisor::qemu);
    REQUIRE(!obstacle, obstacle.value_or(""));
    guest.emplace(directory(), test::sandbox().cgroup.child("slot"));
    guest->patience = 2 * test::patience();
  }

  void TearDown() override {
    guest.reset();
    if (!disk_.empty()) shell("umount " + shell_quote(disk_.native()));
    SandboxTest::TearDown();
  }

  // Moves the slot to a file system of its own.
  void use_disk(Bytes size) {
    const os::Path image = directory() / "disk.img";
    os::replace_file(image, "");
    resize_file(image, size);
    guest->spec.directory = directory() / "disk, small";
    os::make_directory(guest->spec.directory, 0700);
    shell(fmt::format("PATH=$PATH:/usr/sbin:/sbin; mkfs.ext4 -qm0 {0} && mount -o loop {0} {1}",
                      shell_quote(image.native()), shell_quote(guest->spec.directory.native())));
    disk_ = guest->spec.directory;
  }

  void fill_disk() const {
    const os::Fd filler = os::open_file(disk_ / "filler", O_WRONLY | O_CREAT);
    const std::string block(4 * kibibyte, 'x');
    while (os::write_all(filler.get(), block)) {
    }
    ASSERT_EQ(errno, ENOSPC);
  }

  std::optional<pid_t> process(const char* pid_file) const {
    return os::pid_file_holder(guest->spec.directory / pid_file);
  }
  std::optional<pid_t> libvirtd() const { return process("libvirtd/libvirtd.pid"); }

  Bytes resident() { return guest->machine().resident_memory(); }

  std::optional<Guest> guest;

 private:
  os::Path disk_;
};

TEST_F(Qemu, GivesJobsTheHostsTreeUnderItsPermissions) {
  os::replace_file(guest->folder() / "secret", "", 0600);
  guest->boot();
  EXPECT_EQ(guest->run("umask 027; echo made >file; cat secret 2>/dev/null || echo refused",
                       test::alice_uid),
            "refused\n");
  struct stat status{};
  ASSERT_EQ(::stat((guest->folder() / "file").c_str(), &status), 0);
  EXPECT_EQ(status.st_uid, test::alice_uid);
  EXPECT_EQ(status.st_mode & 0777, 0640);
  EXPECT_EQ(guest->run("hostname; cat /sys/class/net/lo/flags"), "guest\n0x9\n");

  os::replace_file(guest->folder() / "file", "changed by the host\n", 0644);
  EXPECT_EQ(guest->run("cat file"), "changed by the host\n");
  EXPECT_EQ(os::read_file(guest->driver().console_path()), "");
}

TEST_F(Qemu, KeepsWritesOutsideTheSharedFoldersFromTheHost) {
  guest->spec.shared_folders = {guest->folder()};
  guest->boot();
  EXPECT_EQ(guest->run("echo inside >../outside; cat ../outside"), "inside\n");
  EXPECT_FALSE(exists(directory() / "outside"));
}

TEST_F(Qemu, LetsAJobHaveAllOfTheMemoryAndGivesItBackWhenIdle) {
  guest->boot();
  const Bytes idle = resident();
  for (int round = 0; round < 2; ++round) {
    guest->machine().set_busy(true);
    const auto job = guest->hold_memory(guest->spec.memory);
    EXPECT_GT(resident(), guest->spec.memory);
    EXPECT_TRUE(guest->release(job));
    guest->machine().set_busy(false);
    guest->await("the guest to shrink", [&] { return resident() < idle + 128 * mebibyte; });
  }
}

TEST_F(Qemu, MovesMemoryOutToAFullDiskAndLosesNothing) {
  use_disk(1100 * mebibyte);
  guest->spec.saves_memory = true;
  guest->boot();
  fill_disk();
  const auto job = guest->hold_memory(job_memory);
  EXPECT_TRUE(guest->machine().can_move_memory_out());
  EXPECT_THAT(guest->move_memory_out(), HasSubstr("not frozen"));

  const Bytes before = resident();
  EXPECT_GT(in_page_cache(guest->spec.directory / "ram"), job_memory);
  ASSERT_EQ(guest->set_pace(Pace::frozen), "");
  EXPECT_EQ(guest->move_memory_out(), "");
  EXPECT_LT(resident() + job_memory, before);
  EXPECT_LT(in_page_cache(guest->spec.directory / "ram"), job_memory / 10);
  EXPECT_EQ(guest->set_pace(Pace::full), "");

  // A resume that overtakes the next move.
  ASSERT_EQ(guest->set_pace(Pace::frozen), "");
  guest->machine().move_memory_out([](const std::string&) {});
  EXPECT_EQ(guest->set_pace(Pace::full), "");
  EXPECT_TRUE(guest->release(job));

  guest->machine().set_busy(false);
  guest->await("the guest to shrink", [&] { return resident() + job_memory < before; });
}

TEST_F(Qemu, SaysSoWhenTheDiskHasNoRoomForItsMemory) {
  use_disk(200 * mebibyte);
  guest->spec.saves_memory = true;
  ASSERT_EQ(guest->try_boot(), "");
  EXPECT_THAT(guest->driver().remark(), HasSubstr("has no room for"));
  ASSERT_EQ(guest->set_pace(Pace::frozen), "");
  if (!guest->machine().can_move_memory_out()) {
    EXPECT_THAT(guest->move_memory_out(), HasSubstr("swap"));
  }
}

TEST_F(Qemu, OutlivesLibvirtdAndTheHostDaemon) {
  guest->boot();
  const auto job = guest->hold_memory(mebibyte);
  const pid_t first = libvirtd().value();
  ASSERT_TRUE(os::signal_and_wait(first, SIGKILL, test::patience()));
  guest->await("libvirtd's return", [&] { return libvirtd().has_value(); });
  EXPECT_EQ(guest->set_pace(Pace::frozen), "");
  EXPECT_EQ(guest->set_pace(Pace::frozen), "");

  guest->drop_driver();
  ASSERT_TRUE(os::signal_and_wait(libvirtd().value(), SIGKILL, test::patience()));
  ASSERT_TRUE(guest->adopt());
  EXPECT_THAT(guest->move_memory_out(), testing::Not(HasSubstr("not frozen")));
  EXPECT_EQ(guest->set_pace(Pace::full), "");
  guest->greet();
  EXPECT_TRUE(guest->release(job));
  EXPECT_FALSE(guest->has_ended());

  ::kill(process("qemu.pid").value(), SIGKILL);
  guest->await("news of its end", [&] { return guest->has_ended(); });
  EXPECT_FALSE(guest->adopt());
}

TEST_F(Qemu, ThrottlesThroughItsCgroupUntilTheNextPace) {
  const auto* cpu = test::sandbox().cgroup.branch_of("cpu");
  REQUIRE(cpu != nullptr, "there is no cgroup for CPU time");
  ASSERT_EQ(guest->try_boot(), "");
  const auto is_limited = [&] {
    const char* file = cpu->unified() ? "cpu.max" : "cpu.cfs_quota_us";
    return os::read_file(cpu->path() / "slot" / file).starts_with("5000");
  };
  EXPECT_EQ(guest->set_pace(Pace::throttled), "");
  EXPECT_TRUE(is_limited());
  guest->drop_driver();
  ASSERT_TRUE(guest->adopt());
  EXPECT_EQ(guest->set_pace(Pace::full), "");
  EXPECT_FALSE(is_limited());
}

TEST_F(Qemu, UsesALibvirtdThatIsNotItsOwnAndWaitsForItsReturn) {
  const PrivateDaemon foreign(directory() / "foreign");
  foreign.ensure_running();
  guest->spec.libvirt_uri =
      "qemu+unix:///system?socket=" + canonical(foreign.socket_path()).string();
  guest->boot();
  EXPECT_FALSE(libvirtd());

  foreign.kill();
  EXPECT_THAT(guest->set_pace(Pace::frozen), HasSubstr("cannot reach its daemon"));
  EXPECT_EQ(guest->run("echo alive"), "alive\n");
  foreign.ensure_running();
  EXPECT_EQ(guest->set_pace(Pace::frozen), "");
  EXPECT_EQ(guest->stop(), "");
  EXPECT_FALSE(process("qemu.pid"));
  EXPECT_TRUE(os::pid_file_holder(foreign.pid_path()));
  foreign.remove();
}

TEST_F(Qemu, JoinsAnIpv6BridgeThroughALibvirtdThatIsNotItsOwn) {
  ASSERT_EQ(::unshare(CLONE_NEWNET), 0);
  shell(
      "ip link set lo up && ip link add br0 type bridge && ip link set br0 up && "
      "ip address add 2001:db8::1/64 dev br0 nodad && ip address add 2001:db8:1::1 dev lo");
  const PrivateDaemon foreign(directory() / "foreign", "/proc/self/ns/net");
  foreign.ensure_running();
  guest->spec.libvirt_uri =
      "qemu+unix:///system?socket=" + canonical(foreign.socket_path()).string();
  guest->spec.network = {
      .bridge = "br1", .ip = "2001:db8::7", .prefix = 64, .gateway = "2001:db8::1"};
  EXPECT_THAT(guest->try_boot(), HasSubstr("cannot join the bridge br1"));
  guest->drop_driver();
  guest->spec.network.bridge = "br0";
  guest->boot();
  EXPECT_THAT(guest->run("busybox ping -c 1 -W 30 2001:db8:1::1"), HasSubstr("1 packets received"));
  EXPECT_THAT(shell("ip neighbour"),
              HasSubstr("2001:db8::7 dev br0 lladdr " + mac_address(guest->spec.network)));
  EXPECT_EQ(guest->stop(), "");
  foreign.remove();
}

TEST_F(Qemu, StopsWhileItBootsAndWhileLibvirtdHangs) {
  bool answered = false;
  guest->driver().boot([&](const driver::Contact&) { answered = true; });
  EXPECT_EQ(guest->stop(), "");
  EXPECT_TRUE(answered);
  EXPECT_FALSE(guest->adopt());

  // libvirtd is busy by then, with a QEMU of which we know nothing.
  remove_all(guest->spec.directory / "libvirtd/cache");
  guest->driver().boot([](const driver::Contact&) {});
  guest->await("libvirtd to probe QEMU",
               [] { return os::run({{"/usr/bin/pgrep", "qemu-system"}}).status == 0; });
  EXPECT_EQ(guest->stop(), "");

  ASSERT_EQ(guest->try_boot(), "");
  ::kill(libvirtd().value(), SIGSTOP);
  guest->machine().set_pace(Pace::frozen, [](const std::string&) {});
  EXPECT_EQ(guest->stop(), "");
  EXPECT_FALSE(libvirtd());
}

TEST_F(Qemu, PowersOffAndSaysWhyWhenItsInitFails) {
  guest->spec.root = make_busybox_root("tiny");
  guest->spec.shared_folders = {guest->folder()};
  guest->spec.boot_scripts = {"/usr/bin/false"};
  ASSERT_EQ(guest->try_boot(), "");
  guest->await("its end", [&] { return guest->has_ended(); });
  EXPECT_THAT(os::last_lines(guest->driver().console_path(), 3),
              HasSubstr("the boot script false"));
}

TEST_F(Qemu, SaysThatItEmulatesWhereKvmDoesNotWork) {
  wire::EventLoop loop;
  EXPECT_EQ(make_driver(loop, guest->spec, Hypervisor::qemu)->remark(), "");
  EXPECT_EQ(make_driver(loop, guest->spec, Hypervisor::kvm)->remark().starts_with("emulated"),
            obstacle_to_kvm().has_value());
}

}  // namespace
}  // namespace sublet::vm
