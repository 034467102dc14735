// What clusters' networks carry, and whom they keep out.
#include <gmock/gmock.h>

#include "common/model/text.hpp"
#include "tests/virtual_clusters/site.hpp"

namespace sublet::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

constexpr std::array hosts{"n1", "n2", "n3"};

class Networks : public Site {
 protected:
  // The namespace of a host's part of the network that was made `serial`th.
  std::string in_switch(const std::string& host, int serial) const {
    return fmt::format("nsenter --net={}/host/networks/{}/switch", cluster_dir(host).string(),
                       serial);
  }

  void capture(const std::string& host, const std::string& prefix, const std::string& what,
               const std::string& log) {
    start_on(host, fmt::format("{} tcpdump -Z root -l -n -e -A --immediate-mode {}", prefix, what),
             log);
    await_text(log, "listening on");
  }

  // Every node fetches a secret from every node by name, and calls for an address that nobody has.
  std::string talk(const std::string& cluster, const std::string& nobody) {
    write(cluster + ".sh", fmt::format(R"(me=$(hostname)
mkdir $me.www; echo "{0}-secret of $me" >$me.www/index.html
httpd -f -p 8000 -h $me.www &
nc -w 1 {1} 9 2>/dev/null
for node in {0}-1 {0}-2 {0}-3; do
  until wget -q -O - $node:8000 2>/dev/null; do sleep 0.05; done
done
touch $me.done
until [ -e {0}-1.done -a -e {0}-2.done -a -e {0}-3.done ]; do sleep 0.05; done
kill $!
)",
                                       cluster, nobody));
    return run_in(
        cluster,
        fmt::format("pbsdsh /bin/sh -c \"cd $PWD; sh {}.sh\" | sort | uniq -c | tr -s ' '",
                    cluster),
        "-l nodes=3");
  }

  // Returns what the hosts' own network has carried.
  std::string keep_two_clusters_apart() {
    shell("sublet cluster create red --image tiny --nodes 3");
    const std::string job = shell("qsub -N blue -l cluster=create -l nodes=3:tiny -l net=private");
    await_fact("blue", "/state", "up");
    EXPECT_EQ(fact("red", "/nodes/2/address"), fact("blue", "/nodes/2/address"));
    for (const std::string host : hosts) {
      capture(host, in_switch(host, 1), "-i bridge", host + ".red");
      capture(host, in_switch(host, 2), "-i bridge", host + ".blue");
      capture(host, "", "-i eth0 'not (tcp and net 192.0.2.0/24)'", host + ".wire");
    }
    EXPECT_EQ(talk("red", "10.213.1.11"),
              "3 red-secret of red-1\n 3 red-secret of red-2\n 3 red-secret of red-3");
    EXPECT_EQ(talk("blue", "10.213.1.22"),
              "3 blue-secret of blue-1\n 3 blue-secret of blue-2\n 3 blue-secret of blue-3");
    EXPECT_THAT(run_in("red", "! nslookup blue-1"), HasSubstr("NXDOMAIN"));

    std::string wire;
    for (const std::string host : hosts) {
      for (const char* text : {"red-secret", "who-has 10.213.1.11"})
        await_text(host + ".red", text);
      for (const char* text : {"blue-secret", "who-has 10.213.1.22"})
        await_text(host + ".blue", text);
      await_text(host + ".wire", "blue-secret");
      EXPECT_THAT(read(host + ".red"),
                  AllOf(Not(HasSubstr("blue-secret")), Not(HasSubstr("10.213.1.22")),
                        Not(HasSubstr("192.0.2."))));
      EXPECT_THAT(read(host + ".blue"),
                  AllOf(Not(HasSubstr("red-secret")), Not(HasSubstr("10.213.1.11")),
                        Not(HasSubstr("192.0.2."))));
      EXPECT_THAT(shell_on(host, "ip neigh; ip addr"), Not(HasSubstr("10.213.")));
      wire += read(host + ".wire");
    }
    shell("sublet cluster delete red && qdel " + job);
    expect_nothing_left();
    return wire;
  }

  // The lines of a capture that are about frames which a node has sent, as the hosts' switch sees
  // them.
  static std::vector<std::string> nodes_frames(const std::string& capture) {
    std::vector<std::string> frames;
    for (const std::string_view line : split(capture, '\n')) {
      const auto fields = words(line);
      if (fields.size() > 2 && fields[1].starts_with("02:53:") && fields[2] == ">")
        frames.emplace_back(line);
    }
    return frames;
  }
};

TEST_F(Networks, KeepTwoClustersApartOverVxlan) {
  open_site(3);
  const std::string wire = keep_two_clusters_apart();
  EXPECT_THAT(wire, AllOf(HasSubstr("vni 3000"), HasSubstr("vni 3001")));
  EXPECT_THAT(nodes_frames(wire), testing::IsEmpty());
}

TEST_F(Networks, KeepTwoClustersApartOverVlans) {
  open_site(3, "trunk = 'eth0'");
  as_root("qmgr -c 'set server network_transport = vlan'");
  const std::string wire = keep_two_clusters_apart();
  EXPECT_THAT(wire, AllOf(HasSubstr("vlan 3000"), HasSubstr("vlan 3001"), Not(HasSubstr("VXLAN"))));
  EXPECT_THAT(nodes_frames(wire), testing::Each(testing::ContainsRegex("802.1Q .* vlan 300[01]")));
}

TEST_F(Networks, JoinAVlanThatTheSiteHasAlready) {
  open_site(1, "trunk = 'eth0'");
  add_web_server("router");
  shell_on("router",
           "ip link add link eth0 name lab type vlan id 77 && ip addr add 198.51.100.1/24 dev lab "
           "&& ip link set lab up");
  const std::string create =
      "sublet network create lab --vlan 77 --subnet 198.51.100.0/24 --addresses "
      "198.51.100.100-198.51.100.199 --router 198.51.100.1 --admit @lab";
  EXPECT_THAT(refusal_of(create), HasSubstr("only a manager"));
  as_root(create);
  EXPECT_THAT(refusal_of("sublet cluster create c --image tiny --network lab --volume v"),
              HasSubstr("one of the site's own"));
  shell("sublet cluster create c --image tiny --network lab");
  EXPECT_EQ(fact("c", "/nodes/0/address"), "198.51.100.101");
  EXPECT_EQ(fact("c", "/network/mtu"), "1500");
  EXPECT_EQ(run_in("c", fmt::format("wget -q -O - {}:8000", ipv4("router"))), "this is router");
}

TEST_F(Networks, CarryPacketsAsLargeAsTheSmallestHostAllows) {
  init_server();
  add_machine("small");
  shell_on("small", "ip link set eth0 mtu 1400");
  join_with("small", "[[slot]]\nname = 'small'\npool = 'all'");
  add_host("n1", "address = '2001:db8::3'");
  add_host("n2", "address = '2001:db8::4'");
  add_image("tiny");
  become("alice");
  shell("sublet cluster create c --image tiny --nodes 2:^small");
  EXPECT_EQ(
      run_in("c", "cat /sys/class/net/eth0/mtu; head -c 3000000 /dev/zero | sublet-rsh c-2 wc -c",
             "-l nodes=2"),
      "1350\n3000000");
}

// An ARP request for the cluster's first node, in a VXLAN packet with its id.
TEST_F(Networks, TakeNoFrameThatAnOutsiderSendsToAHost) {
  open_site(2);
  add_machine("stranger");
  shell("sublet cluster create c --image tiny --nodes 2");
  capture("n1", in_switch("n1", 1), "-i bridge arp", "arp");
  const auto forge = [&](int last_byte) {
    const std::string name = fmt::format("frame{}", last_byte);
    using namespace std::string_literals;
    write(
        name,
        "\x08\0\0\0\0\x0b\xb8\0\xff\xff\xff\xff\xff\xff\x02\0\0\0\0\x09\x08\x06\0\x01\x08\0\x06\x04\0\x01\x02\0\0\0\0\x09\x0a\xd5\x01"s +
            static_cast<char>(last_byte) + "\0\0\0\0\0\0\x0a\xd5\0\x02"s);
    return fmt::format("bash -c 'cat {} >/dev/udp/{}/4789'", name, ipv4("n1"));
  };
  shell_on("stranger", forge(1));
  for (const char* host : {"n1", "n2"}) shell_on(host, "setpriv --reuid bob " + forge(2));
  // The same frame gets in once the guard is gone, so it was the guard that stopped the others.
  shell_on("n1", "nft flush ruleset");
  shell_on("stranger", forge(3));
  await_text("arp", "tell 10.213.1.3");
  EXPECT_THAT(read("arp"),
              AllOf(Not(HasSubstr("tell 10.213.1.1,")), Not(HasSubstr("tell 10.213.1.2,"))));
}

TEST_F(Networks, ReachTheOutsideOnlyWithNatAndNeverTheHostsLoopback) {
  open_site(1);
  add_web_server("web");
  start_on("n1", "busybox httpd -f -p 127.0.0.1:8000 -h www-web", "loopback.log");
  shell("sublet cluster create shut --image tiny; sublet cluster create open --image tiny --nat");
  EXPECT_THAT(run_in("shut", fmt::format("! wget -O - {}:8000", ipv4("web"))),
              HasSubstr("unreachable"));
  EXPECT_EQ(run_in("open", "wget -q -O - web:8000"), "this is web");
  EXPECT_THAT(run_in("open", "! wget -O - 198.18.0.2:8000"), HasSubstr("can't connect"));
  as_root("qmgr -c 'set server network_nat = False'");
  EXPECT_THAT(refusal_of("sublet cluster create third --image tiny --nat"),
              HasSubstr("network_nat"));
}

TEST_F(Networks, OutliveTheirClustersIfTheyHaveANameAndAdmitByTheirList) {
  open_site(2);
  shell("sublet network create shared --subnet 10.9.0.0/24");
  shell("sublet cluster create first --image tiny --nodes n1 --network shared");
  become("bob");
  const std::string create =
      "sublet cluster create second --image tiny --nodes n2 --network shared";
  EXPECT_THAT(refusal_of(create), HasSubstr("sublet network admit shared bob"));
  EXPECT_THAT(refusal_of("sublet network admit shared bob"), HasSubstr("only its owner"));
  become("alice");
  shell("sublet network admit shared bob");
  submit("echo hello >index.html; httpd -f -p 8000", "-l cluster=first");
  become("bob");
  shell(create);
  EXPECT_EQ(run_in("second", "until wget -q -O - first-1:8000 2>/dev/null; do sleep 0.05; done"),
            "hello");

  // The gateway was on the first one's host.
  become("alice");
  EXPECT_THAT(refusal_of("sublet network delete shared"), HasSubstr("delete that first"));
  shell("sublet cluster delete first");
  become("bob");
  EXPECT_THAT(run_in("second", "until nslookup second-1 2>&1; do sleep 0.05; done"),
              HasSubstr("10.9.0.3"));
  shell("sublet cluster delete second");
  become("alice");
  EXPECT_THAT(shell("sublet network list"), HasSubstr("10.9.0.0/24"));
  shell("sublet network delete shared");
  expect_nothing_left();
}

class Vpns : public Site {
 protected:
  void SetUp() override {
    Site::SetUp();
    if (IsSkipped()) return;
    open_site(2);
    add_machine("laptop");
    shell("sublet cluster create c --image tiny --nodes 2 --group lab");
    submit("echo inside >index.html; httpd -f -p 8000", "-l cluster=c -l nodes=c-2");
  }

  bool laptop_gets_in() {
    return attempt_on("laptop", "timeout 1 busybox wget -q -O - 10.213.0.3:8000").output ==
           "inside\n";
  }
};

TEST_F(Vpns, JoinAHomeNetworkByWireGuardUntilTheKeyIsRevoked) {
  shell(
      "umask 077; sublet cluster vpn c --device home --route 192.168.7.0/24 >home.conf; sublet "
      "cluster vpn c >other.conf");
  shell_on("laptop", "wg-quick up ./home.conf >wg.log 2>&1; ip addr add 192.168.7.1/32 dev lo");
  wait_until("the laptop gets in", [this] { return laptop_gets_in(); });
  as_root("mkdir www && echo at home >www/index.html");
  start_on("laptop", "busybox httpd -f -p 8000 -h www", "home.log");
  EXPECT_EQ(run_in("c", "until wget -q -O - 192.168.7.1:8000 2>/dev/null; do sleep 0.05; done"),
            "at home");

  // The tunnel is the gateway's, and needs no daemon.
  kill_daemon("n1", "hostd");
  EXPECT_TRUE(laptop_gets_in());
  shell_on("n1", "sublet up");
  shell("sublet cluster vpn c --device home --revoke");
  EXPECT_FALSE(laptop_gets_in());
  shell_on("laptop",
           "wg-quick down ./home.conf; while pgrep -f 'wireguard-go home$'; do sleep 0.05; done");
  shell("sublet cluster delete c");
  expect_nothing_left();
}

TEST_F(Vpns, JoinAtLayerTwoByOpenVpnUntilTheKeyIsRevoked) {
  shell(
      "sublet cluster vpn c --openvpn >c.ovpn; sublet cluster vpn c --openvpn --device other "
      ">other.ovpn");
  start_on("laptop", "openvpn --config c.ovpn", "openvpn.log");
  wait_until("the laptop gets in", [this] { return laptop_gets_in(); });
  EXPECT_THAT(shell_on("laptop", "ip neigh show 10.213.0.3"), HasSubstr("02:53:0a:d5:00:03"));
  shell("sublet cluster vpn c --revoke");
  EXPECT_FALSE(laptop_gets_in());
  // It tries again by itself, and would have got in by the time another does.
  start_on("laptop", "openvpn --config other.ovpn --ifconfig-noexec", "other.log");
  await_text("other.log", "Initialization Sequence Completed");
  EXPECT_FALSE(laptop_gets_in());
}

TEST_F(Vpns, GiveNoKeyToAnOutsiderOrIfTheirPortIsTaken) {
  become("bob");
  EXPECT_THAT(refusal_of("sublet cluster vpn c"), HasSubstr("bob is no member"));
  become("alice");
  shell("sublet cluster member add c bob");
  become("bob");
  EXPECT_THAT(refusal_of("sublet cluster vpn c --member alice"),
              HasSubstr("only the cluster's owner"));
  EXPECT_THAT(refusal_of("sublet cluster vpn c --route 10.0.0.0/24"),
              HasSubstr("only the network's owner"));
  shell_on("n1", "ip link add squatter type vxlan id 1 dstport 21000 && ip link set squatter up");
  EXPECT_THAT(refusal_of("sublet cluster vpn c"), HasSubstr("port 21000 is in use"));
  EXPECT_EQ(fact("c", "/vpn_keys"), "[]");
  EXPECT_THAT(shell("sublet cluster vpn c"), HasSubstr(ipv4("n1") + ":21001"));
  become("alice");
  shell("sublet cluster member remove c bob");
  EXPECT_EQ(fact("c", "/vpn_keys"), "[]");
  EXPECT_THAT(shell_on("n1", "ss -Hlun"), Not(HasSubstr(":21001")));
}

}  // namespace
}  // namespace sublet::test
