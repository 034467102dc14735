#pragma once

#include "common/model/text.hpp"
#include "tests/support/kdc.hpp"
#include "tests/support/munge.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {

constexpr std::string_view host_config = R"(
[host]
cpus = 4
ticket_directory = "{0}/host-caches"
ticket_hook = "{0}/hook"
[[slot]]
name = "n1-owner"
priority = "high"
[[slot]]
name = "n1-guest"
priority = "low"
)";

// A server with a KDC, a host `n1` and a login node `login`; the first and last have MUNGE.
class Remote : public NetworkTest {
 protected:
  void SetUp() override {
    NetworkTest::SetUp();
    if (IsSkipped()) return;
    REQUIRE(Kdc::is_installed() && os::find_program("munged"), "install MIT Kerberos and munge");
    kdc_.emplace(directory() / "kdc", ipv4(server()));
    servers_munge_.emplace(directory() / "munge-server", 'a');
    logins_munge_.emplace(directory() / "munge-login", 'a');
    add_machine("login");
  }

  void TearDown() override {
    logins_munge_.reset();
    servers_munge_.reset();
    kdc_.reset();
    NetworkTest::TearDown();
  }

  std::string kerberos() const { return " --keytab " + kdc_->server_keytab().string(); }
  std::string munge() const { return " --munge-socket " + servers_munge_->socket().string(); }

  // Leaves the test on the login node, as alice.
  void start(const std::string& flags) {
    init_server(flags);
    add_host();
    join("login", "--login --munge-socket " + logins_munge_->socket().string());
    on("login");
    become("alice");
  }

  void add_host() {
    os::make_directory(directory() / "host-caches", 01777);
    os::replace_file(
        directory() / "hook",
        fmt::format("#!/bin/sh\nklist -s && echo $(id -un) $PBS_JOBID >> {}/hook.$PBS_JOBID\n",
                    directory().string()),
        0755);
    add_machine("n1");
    join_with("n1", fmt::format(host_config, directory().string()));
  }

  void kinit(const std::string& principal, const std::string& options = "-f -r 7d") const {
    shell(Kdc::kinit(principal, options));
  }

  void set(const std::string& setting) {
    shell_on(server(), "qmgr -c " + shell_quote("set server " + setting));
  }

  // What the command says as it fails.
  std::string refusal(const std::string& command) const {
    const os::Finished finished = attempt(command);
    EXPECT_NE(finished.status, 0) << command << ": " << finished.output;
    return finished.output;
  }

  void expect_refused(const std::string& command, const std::string& why) const {
    const std::size_t before = log_of(server(), "server").size();
    ASSERT_THAT(refusal(command), testing::HasSubstr(why));
    wait_until("the server has logged: " + why,
               [&] { return log_of(server(), "server").find(why, before) != std::string::npos; });
  }

  void expect_to_submit_list_and_delete() {
    const std::string job = submit("true", "-h");
    EXPECT_THAT(shell("qstat"), testing::HasSubstr("alice"));
    EXPECT_THAT(attribute(job, "Job_Owner"), testing::Eq("alice@login"));
    shell("qdel " + job);
    await_state(job, "C");
  }

  std::vector<os::Path> servers_tickets() const {
    return {std::filesystem::directory_iterator(cluster_dir(server()) / "server/tickets"), {}};
  }

  std::optional<Kdc> kdc_;
  std::optional<Munge> servers_munge_;
  std::optional<Munge> logins_munge_;
};

}  // namespace sublet::test
