// What users write about clusters: networks, keys and lists of members.
#include "cli/sublet/clusters/people.hpp"
#include "common/model/job.hpp"
#include "common/model/resources.hpp"
#include "common/model/subnet.hpp"
#include "common/tls/raw_keys.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet {
namespace {

using test::refuses;

std::string sample_key() { return tls::ssh_keys(std::string(32, 'k')).shared; }

TEST(NetworkRequests, AreWrittenOneWay) {
  EXPECT_EQ(canonical_resource("NET", "Private:10.1.2.3/24:NAT").value, "private:nat:10.1.2.0/24");
  EXPECT_EQ(canonical_resource("net", "Lab").value, "lab");
  EXPECT_THAT([] { canonical_resource("net", "lab:nat"); },
              refuses(Fault::bad_value, "its own subnet"));
  for (const char* text :
       {"private:10.0.0.0", "private:10.0.0.0/30", "private:10.0.0.256/24", "private:"})
    EXPECT_THAT([&] { canonical_resource("net", text); },
                refuses(Fault::bad_value, "such as 10.0.0."))
        << text;
}

TEST(Subnets, KnowWhetherTheyArePrivate) {
  for (const char* text : {"10.0.0.0/8", "172.31.255.0/24", "192.168.0.0/16", "100.64.0.0/10"})
    EXPECT_TRUE(parse_subnet(text).is_private()) << text;
  for (const char* text : {"172.0.0.0/8", "172.32.0.0/24", "198.18.0.0/24", "127.0.0.0/8"})
    EXPECT_FALSE(parse_subnet(text).is_private()) << text;
}

TEST(RunIds, KeepTheirOldSpellingOutsideClusters) {
  EXPECT_EQ(to_string(RunId{12, 3}), "12.3");
  EXPECT_EQ(parse_run_id("12.3"), (RunId{12, 3}));
  EXPECT_EQ(parse_run_id("12.3.4"), (RunId{12, 3, 4}));
  for (const char* text : {"12", "12.3.0", "12.x", "1.2.3.4"})
    EXPECT_FALSE(parse_run_id(text)) << text;
}

// The first vector of RFC 7748, section 6.1.
TEST(Keys, ForWireGuardAreX25519) {
  EXPECT_EQ(tls::wireguard_public_key("dwdtCnMYpX08FsFyUbJmRd9ML4frwJkqsXf7pR25LCo="),
            "hSDwCYkwp1R0i33ctD73Wg2/Og0mOBr066SpjqqbTmo=");
}

TEST(Keys, ForSshCarryNeitherOptionsNorComments) {
  const std::string key = sample_key();
  EXPECT_EQ(tls::checked_ssh_key(key + " me@home\nssh-rsa AAAA"), key);
  for (const std::string& line : {"command=\"sh\" " + key, key.substr(0, key.size() - 1),
                                  "ssh-rsa" + key.substr(11), std::string()})
    EXPECT_THAT([&] { tls::checked_ssh_key(line); },
                refuses(Fault::bad_value, "not a public SSH key"))
        << line;
}

TEST(MemberLists, AreReadAsSpreadsheetsWriteThem) {
  const std::string key = sample_key();
  const auto members = cli::parse_members(
      fmt::format("Name;Key\n\n# tutors\nann {0} ann@home\n\"ben\",\"{0}\"\ncy\t{0}\ndee,\n", key),
      "class");
  ASSERT_EQ(members.size(), 4);
  for (const pb::Member& member : std::span(members).first(3))
    EXPECT_THAT(member.ssh_keys(), testing::ElementsAre(key));
  EXPECT_EQ(members[1].name(), "ben");
  EXPECT_THAT(members[3].ssh_keys(), testing::IsEmpty());
  EXPECT_THAT([&] { cli::parse_members("ann\n" + key, "class"); },
              refuses(Fault::other, "class:2: put the member's name"));
  EXPECT_THAT([] { cli::parse_members("Ann Lee", "class"); },
              refuses(Fault::other, "class:1: this is not a public"));
}

}  // namespace
}  // namespace sublet
