#include "hostd/config/config.hpp"

#include <csignal>

#include "common/model/text.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;
using test::refuses;

HostConfig parse(std::string_view text) { return parse_config(text, "/etc/sublet/host.toml"); }

TEST(HostConfig, ReadsAFileAsPeopleSaveIt) {
  const HostConfig host = parse(
      "\xef\xbb\xbf[Host]\r\nCPUs = \"8\"\r\nmemory = '1.5 GB'\r\n\r\n[[SLOT]]\r\nname = "
      "'lent'\r\nDriver = 'LXC'\r\n"
      "priority = 'Low'\r\nproperties = 'a, b'\r\nroot = 'images/one/'\r\nmax-preempted = "
      "01:30:00\r\ngrace = 30\r\n");
  EXPECT_EQ(host.cpus, 8);
  EXPECT_EQ(host.memory, 1536 * mebibyte);
  const SlotConfig& slot = host.slots.at(0);
  EXPECT_THAT(slot.properties, testing::ElementsAre("a", "b"));
  EXPECT_EQ(slot.root, "/etc/sublet/images/one");
  EXPECT_EQ(slot.max_preempted, 90min);
  EXPECT_EQ(slot.warning_signal, SIGTERM);
  EXPECT_EQ(to_toml(parse(to_toml(host))), to_toml(host));
}

TEST(HostConfig, NamesThePlaceAndTheCauseOfEachFault) {
  const std::string slot = "[[slot]]\nname = 'a'\n";
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"", ":1: there is no [[slot]]"},
           {"[host\n", "host.toml:1: "},
           {"[[slots]]\nname = 'a'", ":1: unknown key 'slots'; did you mean 'slot'?"},
           {"[host]\ncpus = 0\n" + slot, ":2: cpus: it must be a whole number from 1"},
           {"[host]\nmemory = 16\n" + slot, ":2: memory: 16b is too little; give a unit"},
           {"[[slot]]\npriority = 'low'", ":1: this slot needs a name"},
           {"[[slot]]\nname = '../a'", ":2: name: '../a' is not a name"},
           {slot + slot, ":3: slot a: another has this name"},
           {slot + "preempt = 'freeze'", ":3: preempt: only a slot with priority = \"low\""},
           {slot + "priority = 'low'\nwarning_signal = 'USR1'",
            ":4: warning_signal: a job needs time"},
           {slot + "priority = 'low'\ngrace = 5\nwarning_signal = 9",
            ":5: warning_signal: a job cannot catch 9"},
           {slot + "driver = 'native'\nroot = '/srv'", ":1: slot a: root needs a container"},
           {slot + "queue = {}", ":3: queue: it must be a number, or text in quotes"}}) {
    EXPECT_THAT([&] { parse(text); }, refuses(Fault::other, words));
  }
}

TEST(HostConfig, RefusesKeysThatWouldOverflowTheStack) {
  const std::string key = join(std::vector<std::string>(100'000, "a"), ".");
  EXPECT_THAT([&] { parse(key + " = 1"); }, refuses(Fault::other, ":1: there are too many dots"));
}

TEST(HostConfig, ReadsNetworksAndRefusesWhatCannotWork) {
  const std::string guest = "[[slot]]\nname = 'a'\ndriver = 'kvm'\nbridge = 'br0'\n";
  const std::string placed = guest + "address = '192.0.2.7/25'\n";
  const HostConfig host = parse("[host]\ninterface = 'ib0'\n" + placed +
                                "gateway = '192.0.2.126'\nmac = '52-54-00-AB-00-07'");
  EXPECT_EQ(host.slots.at(0).network.mac, "52:54:00:ab:00:07");
  EXPECT_THAT(
      to_toml(parse(to_toml(host))),
      testing::AllOf(testing::HasSubstr("192.0.2.7/25"), testing::HasSubstr("ib0"), to_toml(host)));

  const std::string plain = "[[slot]]\nname = 'a'\ndriver = 'lxc'\n";
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"[host]\ninterface = 'a'\naddress = 'b'\n", "either interface or address"},
           {"[host]\naddress = '192.0.2.300'\n", "not a numeric IPv4 or IPv6 address"},
           {guest, "needs an address"},
           {guest + "address = '192.0.2.7'", ":5: address: add the length of the network's prefix"},
           {guest + "address = '2001:db8::7/129'", "from 1 to 128"},
           {guest + "address = '127.0.0.2/8'", "no other machine can reach"},
           {placed + "gateway = '192.0.2.129'", "not on the network of 192.0.2.7/25"},
           {placed + "gateway = '2001:db8::1'", "not on the network"},
           {placed + "mac = '53:54:00:00:00:07'", "multicast"},
           {placed + "[[slot]]\nname = 'b'\nbridge = 'br0'\naddress = '192.0.2.7/8'",
            "a has this address"},
           {plain + "gateway = '192.0.2.1'", "only a virtual machine with a bridge"},
           {plain + "bridge = 'br0'\naddress = '192.0.2.7/24'", "uses the host's network"},
           {plain + "files = '/etc/motd'", "files needs a root"}}) {
    EXPECT_THAT([&] { parse(text); }, refuses(Fault::other, words));
  }
}

TEST(HostConfig, ReadsTheKeysForImages) {
  const HostConfig host = parse(
      "[host]\r\nImage-Cache-Size = '20 GB'\r\n[[slot]]\r\nname = 'a'\r\ndriver = 'lxc'\r\n"
      "Bootable = 'True'\r\nboot_scripts = ['one', '/two']\r\nshared = '/srv'\r\n"
      "[[slot]]\r\nname = 'b'\r\ndriver = 'lxc'\r\npool = 'Images'\r\nshared = '/srv'\r\n");
  EXPECT_EQ(host.image_cache_size, 20 * gibibyte);
  EXPECT_TRUE(host.slots.at(0).bootable);
  EXPECT_THAT(host.slots[0].boot_scripts, testing::ElementsAre("/etc/sublet/one", "/two"));
  EXPECT_THAT(host.slots[0].shared_folders(), testing::ElementsAre("/srv"));
  EXPECT_EQ(host.slots.at(1).pool, Pool::images);
  EXPECT_THAT(host.slots[1].shared_folders(), testing::ElementsAre("/"));
  EXPECT_THAT(host.slots[1].with_root("/image").shared_folders(), testing::ElementsAre("/srv"));
  EXPECT_THAT(
      to_toml(parse(to_toml(host))),
      testing::AllOf(testing::HasSubstr("/two"), testing::HasSubstr("20gb"),
                     testing::HasSubstr("bootable"), testing::HasSubstr("pool"), to_toml(host)));
}

TEST(HostConfig, RefusesImagesWhereTheyCannotWork) {
  const std::string slot = "[[slot]]\nname = 'a'\ndriver = 'lxc'\n";
  const std::string bootable = slot + "bootable = true\n";
  for (const auto& [text, words] : std::vector<std::pair<std::string, std::string>>{
           {"[host]\nimage_cache_size = 20\n" + slot, ":2: image_cache_size: 20b is too little"},
           {slot + "bootable = 'maybe'", ":4: bootable: it must be true or false"},
           {slot + "pool = 'some'", ":4: pool: "},
           {bootable + "root = '/srv'", "drop its root"},
           {bootable + "pool = 'all'", ":5: pool: a bootable slot has none"},
           {bootable + "shared = '/'", "would hide the root"},
           {bootable + "[[slot]]\nname = 'b'\nbootable = true", "a is bootable already"},
           {slot + "boot_scripts = '/x'", "boot_scripts needs a root, a pool or bootable"},
           {"[[slot]]\nname = 'a'\ndriver = 'native'\npool = 'all'", "pool needs a container"},
           {"[[slot]]\nname = 'a'\ndriver = 'kvm'\npool = 'all'\nbridge = 'br0'\n"
            "address = '192.0.2.7/25'",
            "cannot share one address"}}) {
    EXPECT_THAT([&] { parse(text); }, refuses(Fault::other, words));
  }
}

TEST(HostConfig, GivesTheBuiltInSlotsAPoolUnlessTheyAreNative) {
  HostConfig host = default_config();
  for (const auto& [driver, pool] :
       {std::pair{"kvm", Pool::images}, {"native", Pool::none}, {"lxc", Pool::images}}) {
    apply_flags(host, {{"driver", driver}});
    EXPECT_THAT(host.slots, testing::Each(testing::Field(&SlotConfig::pool, pool))) << driver;
  }
}

TEST(HostConfig, TakesEveryExample) {
  int examples = 0;
  for (const auto& file : std::filesystem::directory_iterator(SUBLET_SOURCE "/examples")) {
    if (file.path().extension() != ".toml" ||
        os::read_file(file).find("[[slot]]") == std::string::npos)
      continue;
    EXPECT_EQ(load_config(file.path()).slots.size(), 2) << file.path();
    ++examples;
  }
  EXPECT_GT(examples, 0);
}

}  // namespace
}  // namespace sublet::hostd
