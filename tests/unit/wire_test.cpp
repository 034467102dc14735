#include <sys/socket.h>

#include "common/wire/channel.hpp"
#include "common/wire/run.pb.h"
#include "tests/unit/helpers.hpp"

namespace sublet::wire {
namespace {

TEST(Timers, RingOnceAndByTheirLatestSetting) {
  using namespace std::chrono_literals;
  EventLoop loop;
  std::string rung;
  Timer put_off(loop);
  Timer brought_forward(loop);
  Timer cancelled(loop);
  put_off.start({}, [&] { rung += "early "; });
  put_off.start(20ms, [&] {
    rung += "late";
    loop.stop();
  });
  brought_forward.start(1h, [&] { rung += "never "; });
  brought_forward.start({}, [&] { rung += "soon "; });
  cancelled.start({}, [&] { rung += "cancelled "; });
  cancelled.cancel();
  loop.run();
  EXPECT_EQ(rung, "soon late");
  EXPECT_FALSE(put_off.pending() || brought_forward.pending() || cancelled.pending());
}

TEST(Frames, SurviveArrivingByteByByte) {
  const std::string message("\xc0\xdb\0\xdc plain", 10);
  for (const Framing framing : {Framing::stream, Framing::serial}) {
    FrameReader reader(framing);
    std::vector<std::string> read;
    for (const char c : frame(message, framing) + frame("", framing)) {
      reader.feed({&c, 1});
      while (auto next = reader.next()) read.push_back(*next);
    }
    EXPECT_THAT(read, testing::ElementsAre(message, ""));
  }
}

TEST(Frames, OnASerialLineResumeAfterAnyCut) {
  const std::string cut = frame("the writer died in \xc0 the middle", Framing::serial);
  for (std::size_t length = 0; length + 1 < cut.size(); ++length) {
    FrameReader reader(Framing::serial);
    reader.feed(cut.substr(0, length) + frame("whole", Framing::serial));
    EXPECT_EQ(reader.next(), "whole") << length;
  }
}

TEST(Frames, BeyondTheLimitAreRefusedByTheirHeader) {
  FrameReader reader;
  reader.feed("\x7f\xff\xff\xff");
  EXPECT_THAT([&] { reader.next(); }, test::refuses(Fault::bad_request));
}

TEST(Channel, CarriesMoreThanASocketHoldsAndDescriptorsWithIt) {
  std::array<int, 2> ends{};
  ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()), 0);
  EventLoop loop;
  os::Pipe pipe = os::make_pipe();
  pb::Program sent;
  sent.set_script(std::string(4 * mebibyte, 'x'));
  std::optional<Channel> sender;
  std::optional<Channel> receiver;
  const auto on_message = [&](const std::string& bytes) {
    EXPECT_EQ(bytes.size(), sent.ByteSizeLong());
    os::write_all(receiver->take_descriptors(1).at(0).get(), "through");
    receiver.reset();
  };
  sender.emplace(loop, os::Fd(ends[0]), Framing::stream,
                 Channel::Handlers{nullptr, [&] { loop.stop(); }});
  receiver.emplace(loop, os::Fd(ends[1]), Framing::stream,
                   Channel::Handlers{on_message, nullptr, true});
  std::vector<os::Fd> descriptors;
  descriptors.push_back(std::move(pipe.write));
  sender->send(sent, std::move(descriptors));
  loop.run();
  EXPECT_EQ(os::read_all(pipe.read.get()), "through");
}

TEST(Timer, DoesNotFireOnceCancelledEvenIfItHasExpired) {
  EventLoop loop;
  Timer first(loop);
  Timer second(loop);
  bool fired = false;
  first.start(std::chrono::seconds(-2), [&] {
    second.cancel();
    first.start({}, [&] { loop.stop(); });
  });
  second.start(std::chrono::seconds(-1), [&] { fired = true; });
  loop.run();
  EXPECT_FALSE(fired);
}

}  // namespace
}  // namespace sublet::wire
