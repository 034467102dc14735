// What a slot takes from its agent, with the test in the part of a machine's root.
#include "hostd/slot.hpp"

#include <sys/socket.h>

#include "common/wire/poller.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::hostd {
namespace {

using namespace std::chrono_literals;
using driver::Done;

// Runs already, and has a new link each time that it is asked.
struct StandInMachine final : driver::SlotDriver, driver::VirtualMachine {
  StandInMachine(wire::EventLoop& event_loop, os::Path file, std::function<void(os::Fd)> take_link)
      : loop(event_loop), console(std::move(file)), on_link(std::move(take_link)) {}

  void adopt(OnContact done) override {
    loop.post([this, done] {
      std::array<int, 2> ends{};
      ASSERT_EQ(::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()), 0);
      on_link(os::Fd(ends[0]));
      done({.running = true, .link = os::Fd(ends[1])});
    });
  }

  driver::Capabilities capabilities() const override { return {.shares_kernel = false}; }
  VirtualMachine* machine() override { return this; }
  void boot(OnContact /*done*/) override {}
  void stop(Done /*done*/) override {}
  os::Path console_path() const override { return console; }
  void set_pace(driver::Pace /*pace*/, Done /*done*/) override {}
  Bytes resident_memory() const override { return 0; }
  bool can_move_memory_out() const override { return false; }
  void move_memory_out(Done /*done*/) override {}
  void set_busy(bool /*busy*/) override {}
  void plug(std::vector<std::string> /*addresses*/, bool /*in*/, Done /*done*/) override {}
  os::Fd open_console(driver::Console /*console*/) const override { return {}; }

  wire::EventLoop& loop;
  os::Path console;
  std::function<void(os::Fd)> on_link;
};

class AgentsWords : public testing::Test {
 protected:
  void SetUp() override {
    const auto take_link = [this](os::Fd link) {
      agent.emplace(loop, std::move(link), wire::Framing::stream,
                    wire::Channel::Handlers{[this](auto& bytes) { greet_back(bytes); }, [] {}});
    };
    slot.emplace(loop, SlotConfig{.name = "own"}, directory.path(),
                 std::make_unique<StandInMachine>(loop, directory.path() / "console", take_link),
                 Slot::Events{[] {}, [this](auto& report) { reports.push_back(report); },
                              [](auto& /*why*/) {}},
                 Slot::Boots::on_demand);
    slot->start();
  }

  void greet_back(const std::string& bytes) {
    pb::ToAgent order;
    if (!order.ParseFromString(bytes) || !order.has_greet()) return;
    pb::FromAgent answer;
    answer.mutable_snapshot()->set_version(order.greet().version());
    answer.mutable_snapshot()->set_nonce(order.greet().nonce());
    answer.mutable_snapshot()->add_runs()->set_start_failure(flood);
    agent->send(answer);
  }

  void await_reports(std::size_t count) {
    wire::Poller poller(loop);
    poller.await([&] { return reports.size() >= count; }, 60s, [this](bool) { loop.stop(); });
    loop.run();
    if (reports.size() != count) fail("{} reports came, and not {}", reports.size(), count);
  }

  const std::string flood = std::string(mebibyte, 'x');
  test::TemporaryDirectory directory;
  wire::EventLoop loop;
  std::optional<wire::Channel> agent;
  std::vector<pb::FromAgent> reports;
  std::optional<Slot> slot;
};

TEST_F(AgentsWords, AreCutShortWhereTheyBecomeAReason) {
  await_reports(1);
  pb::FromAgent report;
  report.mutable_run()->set_start_failure(flood);
  agent->send(report);
  report.mutable_delivered()->set_error(flood);
  agent->send(report);
  await_reports(3);
  for (const pb::FromAgent& taken : reports) EXPECT_LT(taken.ByteSizeLong(), 5 * kibibyte);
}

TEST_F(AgentsWords, AreCutShortOnAConsoleToo) {
  os::replace_file(directory.path() / "console", flood + "the end");
  slot->driver().on_ended("it has stopped");
  EXPECT_LT(slot->failure().size(), 3 * kibibyte);
  EXPECT_THAT(slot->failure(), testing::EndsWith("the end"));
}

TEST_F(AgentsWords, AreLargeOnlyAsARequestThatLeavesRoomForItsEnvelope) {
  await_reports(1);
  pb::FromAgent report;
  report.mutable_run()->set_start_failure(std::string(5 * mebibyte, 'x'));
  agent->send(report);
  report.mutable_job_call()->set_message(std::string(wire::largest_message - 16, 'x'));
  agent->send(report);

  pb::ToAgent unknown_to_a_run;
  unknown_to_a_run.set_last_words(flood);
  ASSERT_TRUE(report.mutable_job_call()->mutable_run()->ParseFromString(
      unknown_to_a_run.SerializeAsString()));
  report.mutable_job_call()->mutable_run()->set_job(7);
  report.mutable_job_call()->set_message(std::string(20 * mebibyte, 'x'));
  agent->send(report);
  await_reports(2);
  EXPECT_EQ(reports[1].job_call().message().size(), 20 * mebibyte);
  EXPECT_EQ(reports[1].job_call().run().job(), 7);
  EXPECT_LT(reports[1].job_call().run().ByteSizeLong(), 16);
}

TEST_F(AgentsWords, CannotPileUpRepliesThatItNeverTakes) {
  await_reports(1);
  pb::ToAgent reply;
  reply.mutable_job_reply()->set_message(flood);
  for (int count = 0; count < 64; ++count) slot->send(reply);
  await_reports(2);
  EXPECT_TRUE(reports[1].has_snapshot());
}

}  // namespace
}  // namespace sublet::hostd
