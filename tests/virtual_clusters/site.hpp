#pragma once

#include <nlohmann/json_fwd.hpp>

#include "tests/image_slots/with_images.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {

// A site that can hold virtual clusters: the server on `testhost`, and lent hosts n1, n2... It has
// the image `tiny`, and commands run as alice.
class Site : public WithImages<NetworkTest> {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Each has the slots NAME-owner and NAME-guest, and the second a pool.
  void open_site(int hosts, const std::string& host_keys = "", const std::string& slot_keys = "");
  void add_host(const std::string& name, const std::string& host_keys = "",
                const std::string& slot_keys = "");
  std::string as_root(const std::string& command) { return shell_on(sandbox_host, command); }
  // What a command says that must fail.
  std::string refusal_of(const std::string& command) const;

  nlohmann::json show(const std::string& cluster) const;
  // Of `sublet cluster show --json`, by a JSON pointer.
  std::string fact(const std::string& cluster, const std::string& pointer) const;
  void await_fact(const std::string& cluster, const std::string& pointer,
                  const std::string& value) const;
  // The output of a job that must succeed.
  std::string run_in(const std::string& cluster, const std::string& script,
                     const std::string& options = "") const;

  // In the background, as root, until the end of the test. Its output is in the file `log`.
  void start_on(const std::string& machine, const std::string& command, const std::string& log);
  void await_text(const std::string& file, const std::string& text) const;
  // A machine outside the cluster, with a web server whose page says who it is.
  void add_web_server(const std::string& name);

  // Waits until no cluster is left, and checks that nothing else is. A daemon that has just started
  // may report a node's end before it has cleared up after its predecessor.
  void expect_nothing_left(bool after_restart = false);

 private:
  std::vector<std::string> hosts_;
  std::vector<pid_t> background_;
};

}  // namespace sublet::test
