// Each fault at each step of a move.
#include "tests/federation/sites.hpp"
#include "tests/federation/tap.hpp"

namespace sublet::test {
namespace {

using testing::HasSubstr;
using Loss = Tap::Loss;

class TappedSites : public SitesTest {
 protected:
  void start() {
    add_site("home");
    add_site("away");
    tap_.emplace(ipv4("away"), 15501);
    configure("away", entry_for("home", "users = 'alice'"));
    configure("home",
              entry_for("away", fmt::format("server = 'testhost'\nport = {}\nsend = 'batch'",
                                            tap_->port())));
    await_link("home", "away");
    occupy("home");
  }

  void TearDown() override {
    tap_.reset();
    SitesTest::TearDown();
  }

  // It has no output, which it would wait to deliver.
  std::string submit_large() const {
    write("script", fmt::format("{}{}#{}\n", note_run, wait_at("end"),
                                std::string(Tap::size_of_an_order, '-')));
    return shell("qsub -S /bin/sh -d . -o /dev/null -j oe script");
  }

  Tap& tap() { return *tap_; }

 private:
  std::optional<Tap> tap_;
};

class MoveFaults : public TappedSites,
                   public testing::WithParamInterface<std::tuple<std::string, std::string>> {
 protected:
  std::string go_as_far_as(const std::string& step) {
    if (step == "OrderLost") tap().lose(Loss::the_order);
    if (step == "AnswerLost") tap().lose(Loss::after_the_order);
    std::string job = submit_large();
    wait_until("the order has left", [this] { return tap().has_seen_the_order(); });
    if (step == "OrderLost") return job;
    await_file(job + ".runs");
    if (step == "AnswerLost") return job;
    wait_until("its home knows where it runs",
               [&] { return attribute(job, "exec_slots") == "away-guest@away"; });
    if (step == "Running") return job;
    tap().lose(step == "ResultLost" ? Loss::everything : Loss::from_home);
    open_gate("end");
    wait_until("it has ended there", [&] { return shell_on("away", "qselect -s C") == "1.away"; });
    if (step == "ReceiptLost") await_state(job, "C");
    return job;
  }
};

INSTANTIATE_TEST_SUITE_P(At, MoveFaults,
                         testing::Combine(testing::Values("OrderLost", "AnswerLost", "Running",
                                                          "ResultLost", "ReceiptLost"),
                                          testing::Values("home", "away", "link")),
                         [](const auto& test) {
                           return std::get<0>(test.param) + "_" + std::get<1>(test.param);
                         });

TEST_P(MoveFaults, LoseNoJobAndRunNoneTwice) {
  const auto& [step, victim] = GetParam();
  start();
  const std::string job = go_as_far_as(step);
  // Its home now has room for it, and must not use that.
  open_gate("free-home");
  await_state("1", "C");
  if (victim != "link") kill_daemon(victim, "server");
  tap().break_and_mend();
  if (victim != "link") shell_on(victim, "sublet up");
  open_gate("end");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(read(job + ".runs"), "away\n");
  EXPECT_EQ(attribute(job, "start_count"), "1");
  wait_until("the other site has forgotten it",
             [&] { return listed("away", "home", "jobs_here") == "0"; });
  EXPECT_EQ(shell_on("away", "qselect"), "1.away");
}

TEST_F(TappedSites, NeverStartAJobThatWasDeletedWhileItsOrderWasLost) {
  start();
  tap().lose(Loss::the_order);
  const std::string job = submit_large();
  wait_until("the order has left", [this] { return tap().has_seen_the_order(); });
  shell("qdel " + job);
  tap().break_and_mend();
  await_state(job, "C");
  EXPECT_EQ(shell_on("away", "qselect"), "");
}

TEST_F(TappedSites, KeepAJobAtASiteThatIsOutOfReachUntilThatIsGivenUp) {
  start();
  const std::string job = start_job();
  EXPECT_THAT(attempt_on("home", "sublet site forget away").output, HasSubstr("is connected"));
  shell_on("away", "sublet down");
  await_comment(job, "Site away is out of reach");
  os::replace_file(cluster_dir("home") / "sites.toml", "");
  EXPECT_THAT(attempt_on("home", "sublet site reload").output,
              HasSubstr("sublet site forget away"));
  EXPECT_THAT(attempt("sublet site forget away").output, HasSubstr("only a manager"));

  open_gate("free-home");
  open_gate("end");
  shell_on("home", "sublet site forget away && sublet site reload");
  EXPECT_EQ(exit_status(job), "0");
  EXPECT_EQ(read(job + ".runs"), "away\nhome\n");
}

}  // namespace
}  // namespace sublet::test
