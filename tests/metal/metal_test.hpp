#pragma once

#include "tests/image_slots/with_images.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {

// A server with the images `one` and `two`, and a diskless machine m1.
class MetalTest : public WithImages<NetworkTest> {
 protected:
  static constexpr const char* mac = "52:54:00:00:00:64";

  void SetUp() override {
    WithImages::SetUp();
    if (IsSkipped()) return;
    REQUIRE(os::find_program("dnsmasq"), "install dnsmasq-base");
    init_server();
    add_image("one");
    add_image("two");
    shell("qmgr -c 'set server image_quiet_time = 0'");
    os::replace_file(cluster_dir() / "password", "secret\r\n");
  }

  // `machine` has the further keys of m1, and `network` those of its network, and other tables.
  void configure(const std::string& machine, const std::string& network = "") {
    os::replace_file(
        cluster_dir() / "metal.toml",
        fmt::format(
            "[defaults]\ncpus = 1\nmemory = '256mb'\nuser = 'admin'\npassword_file = 'password'\n"
            "[[machine]]\nname = 'm1'\nmac = '{}'\n{}\n[[network]]\nsubnet = '192.0.2.0/24'\n{}\n",
            mac, machine, network));
    shell_on(server(), "sublet metal reload");
  }

  std::string listed(const std::string& field) const {
    return shell(fmt::format("sublet metal list --json | jq -r '.[0].{}'", field));
  }
  void await_power(const std::string& state) const {
    wait_until("m1 is " + state, [&] { return listed("power") == state; });
  }
};

}  // namespace sublet::test
