// `sublet server init` and `sublet host join`, between machines with networks of their own.
#include <sys/socket.h>

#include "common/config/membership.hpp"
#include "common/joining/files.hpp"
#include "common/joining/gate_call.hpp"
#include "common/joining/token.hpp"
#include "common/model/hex.hpp"
#include "common/model/text.hpp"
#include "common/os/pid_file.hpp"
#include "common/os/tcp.hpp"
#include "common/tls/certificate.hpp"
#include "common/wire/listener.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using testing::Not;

MATCHER_P(fails_with, text, "") {
  *result_listener << "exit " << arg.status << ": " << arg.output;
  return arg.status != 0 && arg.output.find(text) != std::string::npos;
}

std::size_t count(std::string_view text, std::string_view part) {
  std::size_t found = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++found;
  return found;
}

class Joining : public NetworkTest {
 protected:
  void SetUp() override {
    NetworkTest::SetUp();
    if (IsSkipped()) return;
    add_machine("n1");
    add_machine("n2");
  }

  os::Finished try_join(const std::string& machine, const std::string& arguments) {
    return attempt_on(machine, "sublet host join " + arguments);
  }

  std::string submit_to(const std::string& node, const std::string& script) {
    become("alice");
    std::string job = submit(script, "-l nodes=" + node);
    become("");
    return job;
  }

  void expect_to_run_jobs(const std::string& machine) {
    const std::string job = submit_to(machine + "-guest", "hostname");
    EXPECT_EQ(exit_status(job), "0");
    EXPECT_EQ(output(job), machine + "\n");
  }

  bool daemon_runs(std::string_view machine, const std::string& daemon) const {
    return os::pid_file_holder(cluster_dir(machine) / (daemon + ".pid")).has_value();
  }

  void init_with_brief_certificates() {
    init_server();
    write("cluster/server.toml",
          fmt::format("\xef\xbb\xbf# Ours\r\nCertificate-Lifetime = '{}s'\r\n", 4 * slowdown()));
    init_server();
  }

  tls::Identity identity_of(const std::string& machine) const {
    return joining::read_identity(os::ClusterDir(cluster_dir(machine)).host_identity(), "");
  }

  // What the gate says to a program on the server's machine that shows this certificate.
  std::string refusal_of(const std::optional<tls::Identity>& identity,
                         std::string_view protocol = tls::host_protocol) {
    wire::EventLoop loop;
    std::string refusal;
    const joining::GateCall call(
        loop, {"::1"}, config::default_port,
        tls::Context::client(read("cluster/server/authority.pem"), protocol, identity),
        protocol == tls::join_protocol ? std::optional(pb::Petition()) : std::nullopt, patience(),
        [&](const tls::Link& link, const pb::Ruling& ruling) {
          refusal = link.error + ruling.refusal();
          loop.stop();
        });
    loop.run();
    return refusal;
  }
};

TEST_F(Joining, OneCommandPerMachineOverIpv4AndIpv6) {
  const std::string told = shell("sublet server init && qmgr -c 'set server login_shell = False'");
  EXPECT_FALSE(daemon_runs(server(), "hostd"));
  const auto command = told.find("sublet host join");
  shell_on("n1", told.substr(command, told.find('\n', command) - command));
  // As mail would leave it.
  shell_on("n2", fmt::format("echo {} | fold -w 50 | sed 's/$/\\r/' |"
                             "sublet host join - --server [{}]:15501 --cpus 7",
                             token(), ipv6(server())));

  EXPECT_EQ(node_attribute("n1-guest", "slot_state"), "free");
  EXPECT_EQ(node_attribute("n2-guest", "np"), "7");
  EXPECT_THAT(log_of(server(), "server"), HasSubstr("n1 at " + ipv4("n1") + " has joined"));
  EXPECT_THAT(log_of(server(), "server"), HasSubstr("n2 at " + ipv6("n2") + " has joined"));
  EXPECT_FALSE(daemon_runs("n1", "server"));
  expect_to_run_jobs("n1");
  expect_to_run_jobs("n2");
}

TEST_F(Joining, TheServerListensWhereItIsTold) {
  init_server("--port 4000 --listen " + ipv6(server()));
  EXPECT_THAT(try_join("n1", token() + " --server testhost"), fails_with("Connection refused"));
  EXPECT_THAT(try_join("n1", token() + " --server nowhere"), fails_with("address of nowhere"));
  join("n1");
  init_server("--name testhost.v6");
  join("n2");
  EXPECT_THAT(read("cluster-n2/cluster.toml"), HasSubstr("testhost.v6"));
  expect_to_run_jobs("n1");
}

TEST_F(Joining, SecretsStayWithTheirOwner) {
  init_server();
  const std::string word = token();
  shell_on("n1", "umask 077; sublet host join " + word);
  const std::string secret = joining::parse_token(word).secret;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(directory())) {
    if (!entry.is_regular_file()) continue;
    const std::string contents = os::read_file(entry);
    EXPECT_EQ(count(contents, secret) + count(contents, to_hex(secret)), 0) << entry;
  }
  become("alice");
  EXPECT_EQ(attempt("grep -rls -D skip 'PRIVATE KEY' cluster cluster-n1").output, "");
  shell("cat cluster-n1/cluster.toml cluster-n1/cluster.pem");
  EXPECT_THAT(attempt("sublet server token"), fails_with("manager"));
}

TEST_F(Joining, WrongReusedAndExpiredTokensAreRefused) {
  init_server();
  const std::string brief = token("--for 1s");
  const tls::Instant made = tls::now();
  const auto expect_refusal = [&](const std::string& word, const std::string& why) {
    EXPECT_THAT(try_join("n2", word), fails_with(why));
    EXPECT_THAT(log_of(server(), "server"), HasSubstr("refused " + ipv4("n2") + ": " + why));
    EXPECT_FALSE(exists(cluster_dir("n2") / "cluster.toml"));
  };
  const std::string good = token();
  std::string wrong = good;
  wrong.back() = wrong.back() == '0' ? '1' : '0';
  expect_refusal(wrong, "the token is wrong");
  expect_refusal(token("n1"), "the token is for host n1");
  EXPECT_THAT(try_join("n2", good.substr(0, good.size() - 1)), fails_with("cut short"));
  EXPECT_THAT(try_join("n2", "''"), fails_with("not a token"));

  shell_on("n1", "sublet host join " + good);
  kill_daemon(server(), "server");
  shell("sublet up");
  expect_refusal(good, "the token has been used already, by host n1");
  wait_until("the token is too old", [&] { return tls::now() > made + Seconds(1); });
  expect_refusal(brief, "the token has expired");
}

TEST_F(Joining, OfTwoMachinesWithOneTokenOneGetsIn) {
  init_server();
  const std::string word = token();
  for (const char* name : {"n1", "n2"}) {
    shell_on(name, fmt::format("({0} sublet host join {1}; echo $? >t{2}; mv t{2} {2}.status)"
                               " >/dev/null 2>&1 &",
                               wait_at("go"), word, name));
  }
  open_gate("go");
  await_file("n1.status");
  await_file("n2.status");
  EXPECT_EQ(shell("sort n1.status n2.status"), "0\n1");
}

TEST_F(Joining, MistakesDoNotSpendTheToken) {
  init_server();
  const std::string word = token();
  write("bad.toml", "[[slot]]\nname = 'a'\npriorty = 'low'\n");
  EXPECT_THAT(try_join("n1", word + " --config bad.toml"), fails_with("priorty"));
  EXPECT_THAT(try_join("n1", word + " --login --cpus 2"), fails_with("a login node has none"));
  EXPECT_THAT(try_join("n1", word + " --server testhost:0"), fails_with("not a port"));
  shell_on("n1", "sublet up");
  EXPECT_THAT(try_join("n1", word), fails_with("run `sublet down` first"));
  shell_on("n1", "sublet down && sublet host join " + word);
  expect_to_run_jobs("n1");
}

TEST_F(Joining, AJoinCanBeRepeated) {
  init_server();
  const std::string word = token();
  // The server's answer is lost, for want of a place to put it.
  shell("mkdir -p cluster-n1/host/identity.pem.new");
  EXPECT_THAT(try_join("n1", word), fails_with("identity.pem"));
  shell_on("n1", "rmdir cluster-n1/host/identity.pem.new && sublet host join " + word);

  const std::string job = submit_to("n1-guest", wait_at("end"));
  await_state(job, "R");
  shell_on("n1", "sublet host join " + word);
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "1");
}

TEST_F(Joining, OnlyATokenMadeForANameTakesItOver) {
  init_server();
  join("n1");
  shell_on("n1", "sublet down");
  write("n1.toml", "[host]\nname = 'n1'\n[[slot]]\nname = 'n1-guest'\n");
  EXPECT_THAT(try_join("n2", token() + " --config n1.toml"), fails_with("has a host n1 already"));
  shell_on("n2", fmt::format("sublet host join {} --config n1.toml", token("n1")));
  EXPECT_THAT(refusal_of(identity_of("n1")), HasSubstr("joined with another key"));
  EXPECT_THAT(refusal_of(identity_of("n1"), tls::join_protocol), HasSubstr("another key"));
}

TEST_F(Joining, ARevokedHostStaysOutUntilItJoinsAgain) {
  init_server();
  const std::string first = token();
  shell_on("n1", "sublet host join " + first);
  const tls::Identity old = identity_of("n1");
  const std::string spare = token("n1");
  shell("sublet host revoke n1");
  await_log("n1", "hostd", "host n1 has been revoked");
  await_log(server(), "server", "refused " + ipv4("n1") + ": host n1 has been revoked");

  kill_daemon(server(), "server");
  shell("sublet up");
  EXPECT_THAT(refusal_of(old), HasSubstr("has been revoked"));
  EXPECT_THAT(refusal_of(old, tls::join_protocol), HasSubstr("has been revoked"));
  EXPECT_THAT(try_join("n1", first), fails_with("has been revoked"));
  EXPECT_THAT(try_join("n1", spare), fails_with("withdrawn"));

  join("n1");
  expect_to_run_jobs("n1");
  EXPECT_THAT(refusal_of(old), HasSubstr("another key"));
}

TEST_F(Joining, ClustersDoNotMix) {
  init_server();
  shell_on("n2", "sublet server init");
  const std::string foreign = shell_on("n2", "sublet server token");
  EXPECT_THAT(try_join("n1", foreign + " --server testhost"), fails_with("from another cluster"));
  await_log(server(), "server", "refused " + ipv4("n1"));
  EXPECT_THAT(try_join("n2", token()), fails_with("the server of another cluster"));

  join("n1");
  shell_on("n2", "sublet host join " + foreign);
  EXPECT_THAT(refusal_of(identity_of("n2")), HasSubstr("from another cluster"));
  EXPECT_THAT(log_of(server(), "server"), HasSubstr("from another cluster"));
  EXPECT_THAT(refusal_of(std::nullopt), HasSubstr("must show a certificate"));
  EXPECT_THAT(attempt_on("n1", "sublet server init"), fails_with("belongs to a host"));
}

TEST_F(Joining, AHostsCertificateIsNoServers) {
  init_server();
  join("n1");
  const std::string authority = read("cluster-n1/cluster.pem");
  const auto context = tls::Context::server(identity_of("n1"), authority, {tls::user_protocol});
  wire::EventLoop loop;
  std::optional<tls::Handshake> handshake;
  const wire::Listener listener(loop, os::listen_on_port("::1", 4000), [&](os::Fd socket) {
    handshake.emplace(loop, std::move(socket), context, patience(), [](const tls::Link&) {});
  });
  const auto client = tls::Context::client(authority, tls::user_protocol);
  EXPECT_THAT([&] { tls::connect(loop, {"::1"}, 4000, client, patience()); },
              testing::ThrowsMessage<Error>(HasSubstr("certificate is not valid")));
}

TEST_F(Joining, CertificatesRenewWithoutDisturbingTheLink) {
  init_with_brief_certificates();
  EXPECT_THAT(read("cluster/server.toml"), HasSubstr("# Ours"));
  join("n1");
  const tls::Certificate first = tls::inspect(identity_of("n1").certificate);
  const std::string job = submit_to("n1-guest", wait_at("end"));
  wait_until("a certificate is from after the first one's end",
             [&] { return tls::inspect(identity_of("n1").certificate).issued > first.expires; });
  EXPECT_EQ(count(log_of("n1", "hostd"), "linked to the server"), 1);
  join("n2");  // the server's first certificate has ended too
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
}

TEST_F(Joining, AHostThatWasOffPastItsCertificatesEndComesBack) {
  init_with_brief_certificates();
  join("n1");
  shell_on("n1", "sublet down");
  const tls::Identity old = identity_of("n1");
  wait_until("it has expired", [&] { return tls::now() > tls::inspect(old.certificate).expires; });
  EXPECT_THAT(refusal_of(old), HasSubstr("has expired"));
  shell_on("n1", "sublet up");
  expect_to_run_jobs("n1");
}

TEST_F(Joining, BothSidesRestartUnderAJob) {
  init_server();
  join("n1");
  const std::string job = submit_to("n1-guest", "touch started\n" + wait_at("end"));
  await_file("started");
  shell("sublet down");
  kill_daemon("n1", "hostd");
  shell("sublet up");
  shell_on("n1", "sublet up");
  EXPECT_FALSE(daemon_runs(server(), "hostd"));
  EXPECT_FALSE(daemon_runs("n1", "server"));
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "1");
}

TEST_F(Joining, AHostThatStartsCutOffKeepsTrying) {
  init_server();
  join("n1");
  shell_on("n1", "sublet down");
  cut_off("n1");
  EXPECT_THAT(attempt_on("n1", "sublet up"),
              fails_with("keeps trying, but: cannot connect to the server testhost:15501"));
  restore("n1");
  expect_to_run_jobs("n1");
}

TEST_F(Joining, APrivateClusterOpensUpAndKeepsItsJobs) {
  up();
  EXPECT_EQ(shell("ss -Hltn"), "");
  EXPECT_THAT(attempt("sublet server token"), fails_with("sublet server init"));
  const std::string job = submit_to("testhost-guest", "touch started\n" + wait_at("end"));
  await_file("started");
  init_server();
  join("n1");
  write("twin.toml", "[host]\nname = 'testhost'\n[[slot]]\nname = 'twin'\n");
  EXPECT_THAT(try_join("n2", token() + " --config twin.toml"), fails_with("has a host testhost"));
  EXPECT_THAT(shell("sublet up"),
              testing::AllOf(HasSubstr("testhost-guest"), Not(HasSubstr("n1-"))));
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(attribute(job, "start_count"), "1");
}

TEST_F(Joining, TheServersMachineAndALoginNodeJoin) {
  init_server();
  EXPECT_THAT(attempt("sublet up --cpus 2"), fails_with("sublet host join"));
  join(server());
  join("n1", "--login --munge-socket /run/ours");
  EXPECT_THAT(read("cluster-n1/cluster.toml"), HasSubstr("/run/ours"));
  EXPECT_THAT(shell("pbsnodes"), Not(HasSubstr("n1")));
  shell("sublet down");
  EXPECT_FALSE(daemon_runs(server(), "hostd") || daemon_runs(server(), "server"));
  shell("sublet up");
  expect_to_run_jobs(server());
}

TEST_F(Joining, SettingsThatDoNotWorkAreTakenBack) {
  EXPECT_THAT(attempt("sublet server init --port 70000"), fails_with("--port"));
  EXPECT_THAT(attempt("sublet server init --listen testhost"), fails_with("numeric"));
  EXPECT_FALSE(exists(cluster_dir()));
  init_server();
  const std::string word = token();
  const os::Fd taken = os::listen_on_port("", 4000);
  EXPECT_THAT(attempt("sublet server init --port 4000"), fails_with("port 4000"));
  EXPECT_THAT(attempt("sublet server token --for 0"), fails_with("one second"));
  EXPECT_THAT(attempt("sublet server token 'a b'"), fails_with("not a host's name"));
  EXPECT_THAT(shell("sublet server token n2 --for 2h --json"), HasSubstr("\"lifetime_s\": 7200"));

  const std::string settings = read("cluster/server.toml");
  write("cluster/server.toml", "prot = 1\n");
  EXPECT_THAT(attempt("sublet server init"), fails_with("server.toml:1: unknown key 'prot'"));
  write("cluster/server.toml", settings);
  shell_on("n1", "sublet host join " + word);
}

TEST_F(Joining, SilentConnectionsKeepNobodyOutAndAreDropped) {
  init_server();
  std::vector<os::Fd> silent;
  silent.reserve(300);
  while (silent.size() < 300) silent.push_back(os::start_connecting("::1", config::default_port));
  await_log(server(), "server", "refused ::1: too many connections");
  join("n1");
  wait_until("the server has closed them all", [&] {
    return std::ranges::all_of(silent, [](const os::Fd& socket) {
      char byte = 0;
      return ::recv(socket.get(), &byte, 1, 0) == 0;
    });
  });
  EXPECT_EQ(count(log_of(server(), "server"), "refused ::1"), 2);
}

using ThreeHosts = ClusterTest;

// The fixture checks that no process, mount or cgroup is left.
TEST_F(ThreeHosts, TheExampleRunsAJobOnEachAndCleansUp) {
  REQUIRE_ROOT();
  write("session", R"(
    echo 'pbsdsh hostname >ran; sort ran >sorted; mv sorted hosts' | qsub -d . -l nodes=3
    until [ -e hosts ]; do sleep 0.05; done
    on n2 ip route show default >routes
    on n2 hostname >name
    exit 7
  )");
  const os::Finished example = attempt(
      fmt::format("mkdir tmp && TMPDIR=$PWD/tmp {}/examples/three-hosts timeout {} sh -e session",
                  SUBLET_SOURCE, patience().count()));
  ASSERT_EQ(example.status, 7) << example.output;
  EXPECT_EQ(shell("cat hosts routes name"), "n1\nn2\nn3\nn2");
  EXPECT_EQ(shell("ls -A tmp; ip -o link show type bridge; ip -o link show type veth"), "");
}

// The transport itself, as the agents use it.
class SharedKey : public NetworkTest {
 protected:
  // Sends one message to a server that returns it and hangs up. Gives what comes back.
  static std::string echo(const std::string& secret, const std::string& text, Bytes limit) {
    wire::EventLoop loop;
    const auto context = tls::Context::shared_key_server([](const std::string& name) {
      return name == "job" ? std::optional<std::string>("secret") : std::nullopt;
    });
    tls::Link served;
    const auto reply = [&](const std::string& bytes) {
      pb::Petition message;
      message.ParseFromString(bytes);
      served.channel->send(message);
      served.channel->close_when_sent();
    };
    std::optional<tls::Handshake> handshake;
    const wire::Listener listener(loop, os::listen_on_port("127.0.0.1", 4000), [&](os::Fd socket) {
      handshake.emplace(loop, std::move(socket), context, patience(), [&](tls::Link link) {
        served = std::move(link);
        if (!served.channel) return;
        served.channel->set_handlers({reply, [] {}});
        served.channel->limit_messages(limit);
      });
    });
    // Nothing listens at the first address.
    const tls::Link link = tls::connect(loop, {"::1", "127.0.0.1"}, 4000,
                                        tls::Context::shared_key_client("job", secret), patience());
    pb::Petition message;
    message.set_host(text);
    link.channel->send(message);
    message.Clear();
    link.channel->set_handlers(
        {[&](const std::string& bytes) { message.ParseFromString(bytes); }, [&] { loop.stop(); }});
    loop.run();
    EXPECT_EQ(served.key_name, "job");
    EXPECT_EQ(served.binding, link.binding);
    return message.host();
  }
};

TEST_F(SharedKey, CarriesLargeMessagesForThoseWhoKnowIt) {
  const std::string large = tls::random_bytes(20 * mebibyte);
  EXPECT_TRUE(echo("secret", large, wire::largest_message) == large);
  EXPECT_EQ(echo("secret", large, kibibyte).size(), 0);
  EXPECT_THROW(echo("guess", "hello", kibibyte), Error);
}

}  // namespace
}  // namespace sublet::test
