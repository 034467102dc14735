#include "tests/support/cluster.hpp"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>

#include "common/model/text.hpp"
#include "common/os/pid_file.hpp"

namespace sublet::test {
namespace {

Attributes parse_attributes(std::string listing) {
  for (auto wrap = listing.find("\n\t"); wrap != std::string::npos;
       wrap = listing.find("\n\t", wrap))
    listing.erase(wrap, 2);
  Attributes attributes;
  for (const std::string_view line : split(listing, '\n')) {
    const auto equals = line.find(" = ");
    if (equals != std::string_view::npos)
      attributes[std::string(trim(line.substr(0, equals)))] = line.substr(equals + 3);
  }
  return attributes;
}

}  // namespace

void ClusterTest::TearDown() {
  become(starter_);
  if (HasFailure())
    std::cout
        << attempt(
               "sublet status; qstat; tail -n 40 cluster/*.log cluster/host/slots/*/console.log")
               .output;
  const os::Finished down = attempt("sublet down");
  EXPECT_EQ(down.status, 0) << down.output;
  SandboxTest::TearDown();
}

os::Finished ClusterTest::attempt(const std::string& command) const {
  std::vector<std::string> arguments = entrance();
  if (!user_.empty()) {
    arguments.insert(arguments.end(),
                     {"/usr/bin/setpriv", "--reuid", user_, "--regid", user_, "--init-groups"});
  }
  arguments.insert(arguments.end(),
                   {"/bin/sh", "-c",
                    fmt::format("cd {} || exit\n{}", shell_quote(directory().string()), command)});
  std::vector<std::string> environment{
      fmt::format("PATH={}/bin:/usr/bin:/bin:/usr/sbin", sandbox().directory.string()),
      fmt::format("SUBLET_DIR={}", cluster_dir().string()),
      fmt::format("HOME={}/home/{}", sandbox().directory.string(), user_.empty() ? "root" : user_)};
  // Only root may use the sandbox's cgroup, and only while its hierarchy is mounted.
  const auto* unified = sandbox().cgroup.unified();
  if (user_.empty() && unified != nullptr && exists(unified->path())) {
    environment.push_back(fmt::format("SUBLET_CGROUP=/{}", unified->name.string()));
  }
  for (const char* name : {"ASAN_OPTIONS", "UBSAN_OPTIONS", "TSAN_OPTIONS"}) {
    if (const char* value = std::getenv(name))
      environment.push_back(fmt::format("{}={}", name, value));
  }
  return os::run({arguments, environment});
}

std::string ClusterTest::shell(const std::string& command) const {
  const os::Finished finished = attempt(command);
  if (finished.status != 0)
    fail("`{}` exited with {}: {}", command, finished.status, finished.output);
  return std::string(trim(finished.output));
}

void ClusterTest::up(const std::string& flags) {
  starter_ = user_;
  shell(fmt::format("sublet up {} && qmgr -c 'set server login_shell = False, mail_domain = never'",
                    flags));
}

void ClusterTest::up_with(const std::string& config) {
  write("host.toml", config);
  up("--config host.toml");
}

void ClusterTest::kill_daemon(const std::string& name) const {
  const auto daemon = os::pid_file_holder(cluster_dir() / (name + ".pid"));
  if (!daemon) fail("{} is not running", name);
  ::kill(*daemon, SIGKILL);
}

std::string ClusterTest::submit(const std::string& script, const std::string& options) const {
  const std::string answer = shell(
      fmt::format("printf '%s\\n' {} | qsub -d . -v PATH -j oe -o '$PBS_JOBID.out' -W umask=022 {}",
                  shell_quote("#!/bin/sh\n" + script), options));
  for (const std::string_view line : split(answer, '\n')) {
    if (!line.starts_with("qsub:")) return std::string(line);
  }
  fail("qsub printed no id: {}", answer);
}

std::string ClusterTest::wait_at(const std::string& gate) {
  return fmt::format("until [ -e {} ]; do sleep 0.02; done\n", gate);
}

Attributes ClusterTest::attributes(const std::string& job) const {
  return parse_attributes(shell("qstat -f " + job));
}

void ClusterTest::await_comment(const std::string& job, const std::string& text) const {
  wait_until(fmt::format("the comment of job {} says '{}'", job, text),
             [&] { return attribute(job, "comment").find(text) != std::string::npos; });
}

Attributes ClusterTest::await_state(const std::string& job, const std::string& state) const {
  Attributes found;
  wait_until(fmt::format("job {} is in state {}", job, state), [&] {
    found = attributes(job);
    if (found["job_state"] == "C" && state != "C")
      fail("job {} has ended early: {} {}", job, found["comment"], output(job));
    return found["job_state"] == state;
  });
  return found;
}

std::string ClusterTest::node_attribute(const std::string& node, const std::string& name) const {
  return parse_attributes(shell("pbsnodes " + node))[name];
}

void ClusterTest::await_slot(const std::string& node, const std::string& state) const {
  wait_until(fmt::format("slot {} is {}", node, state),
             [&] { return node_attribute(node, "slot_state") == state; });
}

std::string ClusterTest::read(const std::string& file) const {
  return os::try_read_file(directory() / file).value_or("");
}

void ClusterTest::write(const std::string& file, const std::string& contents) const {
  os::replace_file(directory() / file, contents, 0666);
}

void ClusterTest::await_file(const std::string& file) const {
  wait_until(fmt::format("{} exists", file), [&] { return exists(directory() / file); });
}

bool ClusterTest::runs(const std::string& command_line) const {
  return attempt("pgrep -xf " + shell_quote(command_line)).status == 0;
}

}  // namespace sublet::test
