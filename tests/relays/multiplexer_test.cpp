#include "hostd/relay/multiplexer.hpp"

#include "tests/unit/helpers.hpp"

namespace sublet::hostd {
namespace {

using testing::ElementsAre;

class MultiplexerTest : public testing::Test {
 protected:
  void connect() {
    multiplexer.connect({[this](const pb::FromHost& parcel) {
                           parcels.push_back(parcel);
                           loop.stop();
                         },
                         [this] { return backlog; }});
  }

  Multiplexer::Link add(const std::string& name) {
    pb::Relayed::Arrival arrival;
    arrival.set_host(name);
    return multiplexer.add(
        {arrival, [=, this](const std::string& text) { heard.push_back(name + " " + text); },
         [=, this] { heard.push_back(name + " closed"); }});
  }

  void say(Multiplexer::Link link, const std::string& text) {
    pb::ToHost parcel;
    parcel.add_relayed()->set_link(link);
    parcel.mutable_relayed(0)->set_message(text);
    multiplexer.pass_down(parcel);
  }

  wire::EventLoop loop;
  Multiplexer multiplexer{loop};
  Bytes backlog = 0;
  std::vector<pb::FromHost> parcels;
  std::vector<std::string> heard;
};

TEST_F(MultiplexerTest, MergesTheReportsOfManyHostsInTheirOrder) {
  const std::array links{add("a"), add("b")};
  connect();
  loop.run();
  ASSERT_EQ(parcels.at(0).relayed_size(), 2);
  EXPECT_EQ(parcels[0].relayed(1).arrival().host(), "b");
  for (const auto link : links) say(link, "welcome");
  EXPECT_THAT(heard, ElementsAre("a welcome", "b welcome"));

  EXPECT_TRUE(multiplexer.pass_up(links[1], "first"));
  EXPECT_TRUE(multiplexer.pass_up(links[0], "second"));
  multiplexer.remove(links[1]);
  loop.run();
  ASSERT_EQ(parcels.at(1).relayed_size(), 3);
  EXPECT_EQ(parcels[1].relayed(0).link(), links[1]);
  EXPECT_EQ(parcels[1].relayed(1).message(), "second");
  EXPECT_TRUE(parcels[1].relayed(2).closed());
}

TEST_F(MultiplexerTest, ClosesItsHostsLinksWithItsOwn) {
  connect();
  add("a");
  multiplexer.disconnect();
  add("b");
  multiplexer.disconnect();
  EXPECT_THAT(heard, ElementsAre("a closed"));
  connect();
  loop.run();
  ASSERT_EQ(parcels.at(0).relayed_size(), 1);
  EXPECT_EQ(parcels[0].relayed(0).arrival().host(), "b");
}

TEST_F(MultiplexerTest, TurnsAwayOnlyTheHostThatFloodsItOrSpeaksOutOfTurn) {
  connect();
  const std::array links{add("loud"), add("quiet")};
  EXPECT_FALSE(multiplexer.pass_up(links[0], "too soon"));
  for (const auto link : links) say(link, "welcome");
  EXPECT_TRUE(multiplexer.pass_up(links[0], std::string(2 * mebibyte, 'x')));
  backlog = 100 * mebibyte;
  EXPECT_FALSE(multiplexer.pass_up(links[0], std::string(2 * mebibyte, 'x')));
  EXPECT_TRUE(multiplexer.pass_up(links[1], "a report"));
}

}  // namespace
}  // namespace sublet::hostd
