// The main() of the tests that need a sandbox.
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "common/os/cgroup_processes.hpp"
#include "common/os/process.hpp"
#include "tests/support/sandbox.hpp"

namespace sublet::test {
namespace {

namespace fs = std::filesystem;

void check(int result, std::string_view what) {
  if (result != 0) os::fail_errno("cannot {}", what);
}

// Reaps every child on the way, as process 1 must.
int wait_for(pid_t child) {
  int status = 0;
  while (::wait(&status) != child) {
  }
  return WIFEXITED(status) ? WEXITSTATUS(status) : 1;
}

void cover(const os::Path& file, const std::string& contents) {
  const os::Path ours = sandbox().directory / file.filename();
  os::replace_file(ours, contents, 0644);
  check(::mount(ours.c_str(), file.c_str(), nullptr, MS_BIND, nullptr), "cover " + file.string());
}

void make_accounts() {
  std::string users;
  std::string groups = "lab:x:61000:alice\n";
  for (const auto& [name, uid] : {std::pair{"root", 0U}, {"alice", alice_uid}, {"bob", bob_uid}}) {
    const os::Path home = sandbox().directory / "home" / name;
    os::make_directory(home, 0700);
    check(::chown(home.c_str(), uid, uid), "hand over a home");
    users += fmt::format("{0}:x:{1}:{1}::{2}:/bin/bash\n", name, uid, home.string());
    groups += fmt::format("{}:x:{}:\n", name, uid);
  }
  cover("/etc/passwd", users);
  cover("/etc/group", groups);
}

// The checkout may be in a directory that the sandbox's users cannot enter.
void copy_programs() {
  const os::Path bin = sandbox().directory / "bin";
  os::make_directory(bin, 0755);
  std::vector<os::Path> programs{fs::directory_iterator(SUBLET_BIN), {}};
  programs.emplace_back(SUBLET_WORKLOAD);
  const char* replacements = std::getenv("SUBLET_TEST_PROGRAMS");
  for (os::Path& program : programs) {
    if (replacements != nullptr && exists(replacements / program.filename()))
      program = replacements / program.filename();
    const os::Path copy = bin / program.filename();
    const bool is_public =
        (fs::status(program).permissions() & fs::perms::others_exec) != fs::perms::none;
    if (is_public && ::link(program.c_str(), copy.c_str()) == 0) continue;
    fs::copy_file(program, copy);
    check(::chmod(copy.c_str(), 0755), "open a program to all");
  }
}

[[noreturn]] void be_process_one() {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  check(::unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS), "make namespaces");
  check(::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make the mounts private");
  check(::mount("proc", "/proc", "proc", 0, nullptr), "mount /proc");
  check(::sethostname(sandbox_host.data(), sandbox_host.size()), "name the host");
  check(::mount("tmpfs", "/dev/shm", "tmpfs", 0, nullptr), "mount /dev/shm");
  // The machine's own libvirtd would start guests outside the sandbox.
  if (fs::exists("/run/libvirt"))
    check(::mount("tmpfs", "/run/libvirt", "tmpfs", 0, nullptr), "hide libvirtd");
  make_accounts();
  const pid_t tests = ::fork();
  if (tests == 0) std::exit(RUN_ALL_TESTS());
  ::_exit(wait_for(tests));
}

// On cgroup v2 the sandbox's group gets controllers only if ours holds no process, or is the root.
// Under systemd a scope of our own, which we then step out of the way in, arranges that.
os::Cgroup delegating_own_cgroup(char** argv) {
  os::Cgroup own = os::Cgroup::of_process(::getpid());
  if (own.delegate_controllers()) return own;
  if (std::getenv("SUBLET_TEST_SCOPE") != nullptr) {
    own.child("runner").create();
    own.child("runner").enter();
    own.delegate_controllers();
  } else if (const auto systemd_run = os::find_program("systemd-run");
             systemd_run && fs::exists("/run/systemd/system")) {
    std::vector<std::string> command{*systemd_run, "--scope", "--quiet", "--collect",
                                     "--property=Delegate=yes"};
    for (char** argument = argv; *argument != nullptr; ++argument) command.emplace_back(*argument);
    ::setenv("SUBLET_TEST_SCOPE", "1", 1);
    ::execv(systemd_run->c_str(), os::c_strings(command).data());
  }
  return own;
}

int run_in_namespaces(const os::Cgroup& own) {
  const os::Cgroup& group = sandbox().cgroup = own.child(sandbox().directory.filename().string());
  group.create();
  group.delegate_controllers();
  // On v1 the tests are siblings of what they start, as a user's shell is of its cluster's groups.
  std::vector<os::Fd> entrances = group.entrances();
  if (const auto* unified = group.unified()) {
    os::make_directory(unified->path() / "tests", 0755);
    entrances[0] = os::open_file(unified->path() / "tests", 0);
    ::setenv("SUBLET_CGROUP", ("/" / unified->name).c_str(), 1);
  }
  check(::unshare(CLONE_NEWPID), "make a PID namespace");
  const pid_t first = os::fork_into(entrances);
  if (first == 0) be_process_one();
  // An interrupted run still cleans up.
  static pid_t to_end = first;
  for (const int number : {SIGINT, SIGTERM})
    std::signal(number, [](int) { ::kill(to_end, SIGKILL); });
  const int status = wait_for(first);
  wait_until("the sandbox's cgroups are gone", [&] { return group.remove(); });
  return status;
}

int run(int argc, char** argv) {
  std::vector<char*> unparsed(argv, argv + argc + 1);
  testing::InitGoogleMock(&argc, argv);
  if (GTEST_FLAG_GET(list_tests)) return RUN_ALL_TESTS();
  const os::Cgroup own = ::geteuid() == 0 ? delegating_own_cgroup(unparsed.data()) : os::Cgroup();

  ::umask(022);
  std::string directory = fs::temp_directory_path() / "sublet-test-XXXXXX";
  if (::mkdtemp(directory.data()) == nullptr) os::fail_errno("cannot make {}", directory);
  check(::chmod(directory.c_str(), 0755), "open the sandbox to all");
  sandbox().directory = directory;
  copy_programs();
  const int status = ::geteuid() == 0 ? run_in_namespaces(own) : RUN_ALL_TESTS();
  fs::remove_all(directory);
  return status;
}

}  // namespace
}  // namespace sublet::test

int main(int argc, char** argv) try {
  return sublet::test::run(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "the sandbox: " << error.what() << '\n';
  return 1;
}
