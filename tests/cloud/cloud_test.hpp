#pragma once

#include "tests/image_slots/with_images.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {

// A server with no host of its own, and examples/local-cloud. Commands run as alice.
class CloudTest : public WithImages<NetworkTest> {
 protected:
  void SetUp() override {
    WithImages::SetUp();
    if (IsSkipped()) return;
    init_server();
    const std::string variables = shell("export -p | grep -e ' PATH=' -e SUBLET_CGROUP");
    command_ =
        site_script("cloud", fmt::format("{}\nexec {}/examples/local-cloud \"$PWD/i\" \"$@\"",
                                         variables, shell_quote(SUBLET_SOURCE)));
    become("alice");
  }

  void TearDown() override {
    attempt_on(server(), "sublet down; for dir in i/*/; do SUBLET_DIR=$dir sublet down; done");
    WithImages::TearDown();
  }

  const std::string& command() const { return command_; }
  std::string as_root(const std::string& line) { return shell_on(server(), line); }

  static std::string pool(const std::string& name, const std::string& keys) {
    return fmt::format("[[pool]]\nname = '{}'\ncpus = 1\nmemory = '256mb'\n{}\n", name, keys);
  }
  void configure(const std::string& pools) {
    os::replace_file(cluster_dir() / "cloud.toml", "check_interval = 1\n" + pools);
    as_root("sublet cloud reload");
  }

  void await_instances(std::size_t count) const {
    wait_until(fmt::format("there are {} instances", count), [&] {
      return words(attempt("ls i 2>/dev/null").output).size() == count &&
             shell("sublet cloud list --json | jq '.workers | length'") == std::to_string(count);
    });
  }
  void await_listed(const std::string& text) const {
    wait_until("the list says: " + text,
               [&] { return shell("sublet cloud list").find(text) != std::string::npos; });
  }

 private:
  std::string command_;
};

}  // namespace sublet::test
