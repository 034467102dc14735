#include "tests/virtual_clusters/site.hpp"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "common/model/text.hpp"

namespace sublet::test {

void Site::SetUp() {
  WithImages::SetUp();
  if (IsSkipped()) return;
  for (const char* program : {"dnsmasq", "slirp4netns", "tcpdump", "wg", "wireguard-go", "openvpn"})
    REQUIRE(os::find_program(program), fmt::format("install {}", program));
  // The sandbox's own files. wireguard-go's sockets would be the real machine's too.
  if (os::read_file("/etc/passwd").find("nobody") == std::string::npos)
    as_root(
        "echo nobody:x:65534:65534::/:/bin/false >>/etc/passwd; echo nogroup:x:65534: "
        ">>/etc/group");
  make_private(std::string(sandbox_host), "/run/wireguard");
  make_private(std::string(sandbox_host), "/run/sublet-names");
}

void Site::TearDown() {
  if (HasFailure()) {
    std::cout << attempt_on(sandbox_host,
                            "qstat -f | grep 'Id\\|comment'; tail cluster*/host/pool/*/console.log "
                            "cluster*/host/networks/*/*.log")
                     .output;
  }
  for (const pid_t process : background_) os::signal_and_wait(process, SIGKILL, patience());
  WithImages::TearDown();
}

void Site::open_site(int hosts, const std::string& host_keys, const std::string& slot_keys) {
  init_server();
  for (int number = 1; number <= hosts; ++number)
    add_host(fmt::format("n{}", number), host_keys, slot_keys);
  add_image("tiny");
  as_root("qmgr -c 'set queue owner acl_users = bob'");
  become("alice");
}

void Site::add_host(const std::string& name, const std::string& host_keys,
                    const std::string& slot_keys) {
  add_machine(name);
  join_with(name, fmt::format(R"([host]
cpus = 4
{1}
[[slot]]
name = '{0}-owner'
priority = 'high'
driver = 'native'
[[slot]]
name = '{0}-guest'
priority = 'low'
pool = 'all'
{2}
)",
                              name, host_keys, slot_keys));
  hosts_.push_back(name);
}

std::string Site::refusal_of(const std::string& command) const {
  const os::Finished finished = attempt(command);
  EXPECT_NE(finished.status, 0) << command << ": " << finished.output;
  return finished.output;
}

nlohmann::json Site::show(const std::string& cluster) const {
  return nlohmann::json::parse(shell("sublet cluster show --json " + cluster));
}

std::string Site::fact(const std::string& cluster, const std::string& pointer) const {
  const nlohmann::json value =
      show(cluster).value(nlohmann::json::json_pointer(pointer), nlohmann::json(""));
  return value.is_string() ? value.get<std::string>() : value.dump();
}

void Site::await_fact(const std::string& cluster, const std::string& pointer,
                      const std::string& value) const {
  wait_until(fmt::format("{} of {} is '{}'", pointer, cluster, value),
             [&] { return fact(cluster, pointer) == value; });
}

std::string Site::run_in(const std::string& cluster, const std::string& script,
                         const std::string& options) const {
  const std::string job = submit(script, fmt::format("-l cluster={} {}", cluster, options));
  EXPECT_EQ(exit_status(job), "0") << attribute(job, "comment") << output(job);
  return std::string(trim(output(job)));
}

void Site::start_on(const std::string& machine, const std::string& command,
                    const std::string& log) {
  const std::string number =
      shell_on(machine, fmt::format("{} >{} 2>&1 </dev/null & echo $!", command, log));
  background_.push_back(std::stoi(number));
}

void Site::await_text(const std::string& file, const std::string& text) const {
  wait_until(fmt::format("{} says '{}'", file, text),
             [&] { return read(file).find(text) != std::string::npos; });
}

void Site::add_web_server(const std::string& name) {
  add_machine(name);
  as_root(fmt::format("mkdir www-{0} && echo this is {0} >www-{0}/index.html", name));
  start_on(name, fmt::format("busybox httpd -f -vv -p 8000 -h www-{}", name), name + ".log");
  wait_until("the web server listens",
             [&] { return attempt_on(name, "ss -ltn | grep -q :8000").status == 0; });
}

void Site::expect_nothing_left(bool after_restart) {
  wait_until("no cluster is left",
             [this] { return as_root("sublet cluster list --json") == "[]"; });
  EXPECT_EQ(as_root("sublet network list --json"), "[]");
  for (const std::string& host : hosts_) {
    const std::string looks =
        "find $SUBLET_DIR/host/networks $SUBLET_DIR/host/pool /run/wireguard /run/sublet-names "
        "-mindepth 1 2>/dev/null;"
        "ip -br link | grep -v '^lo \\|^eth0'; ss -Hltun; nft list tables; grep nsfs /proc/mounts;"
        "ps -eo stat,comm | grep -E "
        "'^[^Z].*(dnsmasq|slirp|wireguard|openvpn|-forward|-lxc|qemu|sshd)'";
    if (after_restart)
      wait_until(host + " has cleared up", [&] { return attempt_on(host, looks).output.empty(); });
    EXPECT_EQ(attempt_on(host, looks).output, "") << host;
  }
}

}  // namespace sublet::test
