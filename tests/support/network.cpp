#include "tests/support/network.hpp"

#include <fcntl.h>
#include <sched.h>

#include <csignal>
#include <future>
#include <iostream>

#include "common/model/text.hpp"
#include "common/os/pid_file.hpp"

namespace sublet::test {
namespace {

// A thread makes them and ends, so that only the descriptors keep them.
std::map<std::string, os::Fd> make_namespaces(const std::string& host_name) {
  const auto make = [&] {
    if (::unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWUTS) != 0 ||
        ::sethostname(host_name.data(), host_name.size()) != 0)
      os::fail_errno("cannot make the machine {}", host_name);
    std::map<std::string, os::Fd> made;
    for (const auto& [option, file] : {std::pair{"mount", "mnt"}, {"net", "net"}, {"uts", "uts"}})
      made[option] = os::open_file(os::Path("/proc/thread-self/ns") / file, O_RDONLY);
    return made;
  };
  return std::async(std::launch::async, make).get();
}

std::string path_of(const os::Fd& descriptor) {
  return fmt::format("/proc/{}/fd/{}", ::getpid(), descriptor.get());
}

std::string address_commands(const std::string& ipv4, const std::string& ipv6) {
  return fmt::format(
      "ip link set lo up && ip addr add {}/24 dev eth0 && ip addr add {}/64 dev eth0 nodad &&"
      "ip link set eth0 addrgenmode none && ip link set eth0 up",
      ipv4, ipv6);
}

}  // namespace

// The bridge itself is the `eth0` of `testhost`. Its hardware address is fixed, or it would change
// as machines are added.
void NetworkTest::SetUp() {
  ClusterTest::SetUp();
  machines_[present_];
  REQUIRE_ROOT();
  REQUIRE(os::find_program("ip") && os::find_program("nft"), "install iproute2 and nftables");
  outer_network_ = os::open_file("/proc/self/ns/net", O_RDONLY);
  ASSERT_EQ(::unshare(CLONE_NEWNET), 0);
  name_machines();
  shell("ip link add eth0 address 02:00:00:00:00:01 type bridge mcast_snooping 0 &&" +
        address_commands(ipv4(present_), ipv6(present_)) +
        " && mount --bind .hosts /etc/hosts &&"
        "if [ -e /etc/resolv.conf ]; then mount --bind /dev/null /etc/resolv.conf; fi");
  show_own_interfaces(present_);
  remember_mounts();
}

void NetworkTest::TearDown() {
  if (HasFailure()) {
    if (server_ != sandbox_host) std::cout << attempt_on(server_, "sublet status; qstat").output;
    std::cout << attempt_on(sandbox_host,
                            "tail -n 40 cluster-*/*.log cluster-*/host/slots/*/console.log")
                     .output;
  }
  for (const auto& [name, machine] : machines_) {
    if (name == sandbox_host) continue;
    const os::Finished down = attempt_on(name, "sublet down");
    EXPECT_EQ(down.status, 0) << name << ": " << down.output;
  }
  on(sandbox_host);
  ClusterTest::TearDown();
  machines_.clear();
  EXPECT_TRUE(!outer_network_ || ::setns(outer_network_.get(), CLONE_NEWNET) == 0);
}

void NetworkTest::add_machine(const std::string& name) {
  if (machines_.contains(name)) fail("there is a machine {} already", name);
  const int number = static_cast<int>(machines_.size()) + 1;
  const Machine& machine = machines_[name] = {number, make_namespaces(name)};
  name_machines();
  shell_on(sandbox_host, fmt::format("ip link add port{0} type veth peer name eth0 netns {1} &&"
                                     "ip link set port{0} master eth0 up",
                                     number, path_of(machine.namespaces.at("net"))));
  shell_on(name, address_commands(ipv4(name), ipv6(name)));
  show_own_interfaces(name);
  // The kernel can take a second to notice a carrier.
  wait_until(name + " is on the bridge", [&] {
    const std::string state = " | grep -q 'state UP'";
    return attempt_on(name, "ip link show eth0" + state).status == 0 &&
           attempt_on(sandbox_host,
                      fmt::format("ip link show port{0}{1} && ip link show eth0{1}", number, state))
                   .status == 0;
  });
}

// In place, since the file is mounted.
void NetworkTest::name_machines() const {
  std::string hosts = "127.0.0.1 localhost\n::1 localhost\n";
  for (const auto& [name, machine] : machines_)
    hosts += fmt::format("{1} {0}\n{2} {0}.v6\n", name, ipv4(name), ipv6(name));
  os::write_all(os::open_file(directory() / ".hosts", O_WRONLY | O_CREAT, 0644).get(), hosts);
}

// LXC and MPI look for interfaces in sysfs, which shows the network of whoever mounted it.
void NetworkTest::show_own_interfaces(const std::string& machine) {
  shell_on(
      machine,
      "mkdir .sys && mount -t sysfs sysfs .sys && mount --bind .sys/class/net /sys/class/net &&"
      "mount --bind .sys/devices/virtual/net /sys/devices/virtual/net &&"
      "umount .sys && rmdir .sys");
}

std::string NetworkTest::ipv4(const std::string& machine) const {
  return fmt::format("192.0.2.{}", machines_.at(machine).number);
}

std::string NetworkTest::ipv6(const std::string& machine) const {
  return fmt::format("2001:db8::{}", machines_.at(machine).number);
}

void NetworkTest::on(std::string_view machine) {
  if (!machines_.contains(machine)) fail("there is no machine {}", machine);
  present_ = machine;
}

std::vector<std::string> NetworkTest::entrance() const {
  std::vector<std::string> words;
  for (const auto& [option, descriptor] : machines_.at(present_).namespaces)
    words.push_back(fmt::format("--{}={}", option, path_of(descriptor)));
  if (!words.empty()) words.insert(words.begin(), "/usr/bin/nsenter");
  return words;
}

os::Finished NetworkTest::attempt_on(std::string_view machine, const std::string& command) {
  const std::string machine_before = present_;
  const std::string user_before = user();
  on(machine);
  become("");
  os::Finished finished = attempt(command);
  on(machine_before);
  become(user_before);
  return finished;
}

std::string NetworkTest::shell_on(std::string_view machine, const std::string& command) {
  const os::Finished finished = attempt_on(machine, command);
  if (finished.status != 0)
    fail("`{}` on {} exited with {}: {}", command, machine, finished.status, finished.output);
  return std::string(trim(finished.output));
}

os::Path NetworkTest::cluster_dir(std::string_view machine) const {
  return directory() / (machine == sandbox_host ? "cluster" : fmt::format("cluster-{}", machine));
}

void NetworkTest::kill_daemon(std::string_view machine, const std::string& daemon) const {
  const auto process = os::pid_file_holder(cluster_dir(machine) / (daemon + ".pid"));
  if (!process) fail("{} is not running on {}", daemon, machine);
  if (!os::signal_and_wait(*process, SIGKILL, patience())) fail("{} does not die", daemon);
}

std::string NetworkTest::log_of(std::string_view machine, const std::string& daemon) const {
  return os::try_read_file(cluster_dir(machine) / (daemon + ".log")).value_or("");
}

void NetworkTest::await_log(std::string_view machine, const std::string& daemon,
                            const std::string& text) const {
  wait_until(fmt::format("the log of {} on {} says '{}'", daemon, machine, text),
             [&] { return log_of(machine, daemon).find(text) != std::string::npos; });
}

void NetworkTest::init_server(const std::string& flags) {
  server_ = present_;
  shell_on(
      server_,
      fmt::format(
          "sublet server init {} && qmgr -c 'set server login_shell = False, mail_domain = never'",
          flags));
}

std::string NetworkTest::token(const std::string& arguments) {
  return shell_on(server_, "sublet server token " + arguments);
}

void NetworkTest::join(const std::string& machine, const std::string& flags) {
  shell_on(machine, fmt::format("sublet host join {} {}", token(), flags));
}

void NetworkTest::join_with(const std::string& machine, const std::string& config) {
  write(machine + ".toml", config);
  join(machine, fmt::format("--config {}.toml", machine));
}

void NetworkTest::cut_off(const std::string& machine, Direction direction) {
  shell_on(machine,
           fmt::format("nft 'add table inet cut; delete table inet cut; table inet cut {{"
                       " chain in {{ type filter hook input priority 0; iif != lo {}; }};"
                       " chain out {{ type filter hook output priority 0; oif != lo {}; }};"
                       "}}'",
                       direction == Direction::outbound ? "accept" : "drop",
                       direction == Direction::inbound ? "accept" : "drop"));
}

void NetworkTest::restore(const std::string& machine) {
  shell_on(machine, "nft 'add table inet cut; delete table inet cut'");
}

void NetworkTest::make_private(const std::string& machine, const os::Path& path) {
  shell_on(machine,
           fmt::format("mkdir -p {0} && mount -t tmpfs tmpfs {0}", shell_quote(path.string())));
  if (machine == sandbox_host) remember_mounts();
}

}  // namespace sublet::test
