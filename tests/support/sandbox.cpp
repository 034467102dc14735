#include "tests/support/sandbox.hpp"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <thread>

#include "common/model/text.hpp"
#include "common/os/process.hpp"

namespace sublet::test {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

// Process 1 is the sandbox's own.
std::vector<std::string> other_processes() {
  std::vector<std::string> found;
  for (const auto& entry : fs::directory_iterator("/proc")) {
    const auto number = parse_signed(entry.path().filename().string()).value_or(1);
    const std::string command = os::try_read_file(entry.path() / "cmdline").value_or("");
    if (number != 1 && number != ::getpid() && !command.empty())
      found.push_back(printable(command));
  }
  return found;
}

std::vector<std::string> cgroups_left() {
  std::vector<std::string> found;
  for (const os::Cgroup::Branch& branch : sandbox().cgroup.branches()) {
    for (const auto& entry : fs::directory_iterator(branch.path())) {
      if (entry.is_directory() && entry.path().filename() != "tests") found.push_back(entry.path());
    }
  }
  return found;
}

}  // namespace

Sandbox& sandbox() {
  static Sandbox instance;
  return instance;
}

int slowdown() {
  const char* factor = std::getenv("SUBLET_TEST_SLOWDOWN");
  return factor == nullptr ? 1 : std::stoi(factor);
}

std::chrono::seconds patience() { return 60s * slowdown(); }

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + patience();
  for (auto pause = 1ms; !condition(); pause = std::min(2 * pause, 50ms * slowdown())) {
    if (std::chrono::steady_clock::now() > deadline) fail("gave up waiting until {}", what);
    std::this_thread::sleep_for(pause);
  }
}

void cannot_run(const std::string& why) {
  const char* ci = std::getenv("CI");
  if (ci != nullptr && std::string_view(ci) == "true") FAIL() << "cannot run: " << why;
  GTEST_SKIP() << why;
}

void SandboxTest::SetUp() {
  // Tests end processes by name, which is safe only in the sandbox's PID namespace.
  if (sandbox().directory.empty()) std::abort();
  static int tests = 0;
  directory_ = sandbox().directory / fmt::format("test-{}", ++tests);
  os::make_directory(directory_, 0777);
  if (::geteuid() != 0) return;
  outer_mounts_ = os::open_file("/proc/self/ns/mnt", O_RDONLY);
  ASSERT_EQ(::unshare(CLONE_NEWNS), 0);
  remember_mounts();
}

void SandboxTest::remember_mounts() { mounts_ = os::read_file("/proc/self/mountinfo"); }

void SandboxTest::TearDown() {
  if (!outer_mounts_) return;
  EXPECT_EQ(os::read_file("/proc/self/mountinfo"), mounts_);
  ::unshare(CLONE_FS);  // from libvirt's event thread, which would tie us to this namespace
  EXPECT_EQ(::setns(outer_mounts_.get(), CLONE_NEWNS), 0);
  // The kernel kills these after their parents, and so a moment after their daemon has gone.
  wait_until("the boot servers have ended", [] {
    return testing::Value(other_processes(), testing::Each(Not(testing::HasSubstr("netboot"))));
  });
  EXPECT_THAT(other_processes(), testing::IsEmpty());
  EXPECT_THAT(cgroups_left(), testing::IsEmpty());
}

os::Path SandboxTest::make_busybox_root(const std::string& id) const {
  os::Path root = directory() / id;
  os::make_directory(root / "bin", 0755);
  os::make_directory(root / "etc", 0755);
  const auto busybox = os::find_program("busybox");
  if (!busybox) fail("install busybox-static");
  fs::copy_file(*busybox, root / "bin/busybox");
  const std::string applets = os::run({{*busybox, "--list"}}).output;
  for (const std::string_view applet : words(applets)) {
    if (applet != "busybox") fs::create_symlink("busybox", root / "bin" / applet);
  }
  os::replace_file(root / "etc/os-release", fmt::format("ID={}\n", id), 0644);
  return root;
}

}  // namespace sublet::test
