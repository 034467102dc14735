#include <gmock/gmock.h>

#include "tests/torque/one_host.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;
using test::refuses;
using testing::HasSubstr;

using Dependencies = OneHost;

TEST_F(Dependencies, HoldOrEndTheirJobsByHowAnotherEnds) {
  submit();
  for (const char* type : {"after", "afterok", "afternotok", "afterany"})
    EXPECT_EQ(submit(fmt::format("-d{}:1", type)), "");
  restart_server();
  EXPECT_EQ(connect({running("1.1")}), "start 2.1");
  EXPECT_EQ(comment("3"), "Held for the dependency afterok:1.head");
  EXPECT_EQ(end("1.1", 3), "start 4.1, start 5.1");
  EXPECT_EQ(listing(), "1:C 2:R 3:C 4:R 5:R");
  EXPECT_EQ(comment("3"),
            "Ended, as its dependency afterok:1.head can never hold: that job ended with status 3");
}

TEST_F(Dependencies, TakeAJobThatHasEndedAndOutliveItsRecord) {
  submit();
  submit("-h");
  end("1.1");
  submit("-dafterok:1.head:2:");
  wait(1h);
  restart_server();
  connect();
  EXPECT_THAT([&] { submit("-dafterok:1"); }, refuses(Fault::bad_dependency, "keep_completed"));
  batch->set_holds("2", "u", false, alice);
  commit();
  EXPECT_EQ(end("2.1"), "start 3.1");
}

TEST_F(Dependencies, EndAChainOfAnyLength) {
  submit("-h");
  pb::Submit next = job_for();
  for (int job = 1; job < 3000; ++job) {
    next.mutable_options()->set_depend(fmt::format("afterok:{}", job));
    batch->submit(next, alice);
  }
  batch->remove("1", alice);
  commit();
  EXPECT_THAT(comment("3000"), HasSubstr("that job never ran"));
}

TEST_F(Dependencies, CountAnArraysTasksAndMixWithPlainJobs) {
  submit("-t1-3");
  submit();
  submit("-dafterokarray:1[][2]");
  submit("-dafterok:1[],afterany:2");
  submit("-dafternotokarray:1[][1]");
  submit("-dafterok:1[3]");
  submit("-dafterstartarray:1[].head");
  EXPECT_EQ(end("1-1.1"), "");
  EXPECT_EQ(end("1-2.1"), "start 3.1");
  EXPECT_EQ(end("1-3.1"), "start 6.1, start 7.1");
  EXPECT_THAT(comment("5"), HasSubstr("3 succeeded and 0 did not"));
  EXPECT_EQ(end("2.1"), "start 4.1");
}

TEST_F(Dependencies, NoticeATaskThatIsDeletedBeforeItHasARecord) {
  submit("-t1-9 -h");
  submit("-dafterok:1[5]");
  submit("-t1-2 -dafterany:1[5]");
  EXPECT_EQ(listing(true, "3[]"), "3[1]:H 3[2]:H");
  batch->remove("1[]", alice);
  EXPECT_EQ(commit(), "start 3-1.1, start 3-2.1");
  EXPECT_EQ(state(2), 'C');
}

TEST_F(Dependencies, CanBeImposedOnAJobThatExpectsThem) {
  submit("-don:2");
  EXPECT_THAT([&] { submit("-dbeforeok:1", bob); },
              refuses(Fault::bad_dependency, "another user's"));
  EXPECT_THAT([&] { submit("-dbeforeok:1,afterok:1"); },
              refuses(Fault::bad_dependency, "each other"));
  EXPECT_EQ(submit("-dbeforeok:1"), "start 2.1");
  EXPECT_EQ(end("2.1"), "");
  EXPECT_EQ(submit("-t1-2 -dbeforeanyarray:1"), "start 3-1.1, start 3-2.1");
  EXPECT_THAT([&] { submit("-dbefore:1"); }, refuses(Fault::bad_dependency, "on:COUNT"));
  EXPECT_EQ(end("3-1.1"), "");
  EXPECT_EQ(end("3-2.1", 1), "start 1.1");
}

TEST_F(Dependencies, ReleaseASetOfJobsTogether) {
  EXPECT_EQ(submit("-dsynccount:2"), "");
  EXPECT_EQ(submit("-dsyncwith:1"), "");
  EXPECT_EQ(submit("-dsyncwith:1"), "start 1.1, start 2.1, start 3.1");
}

TEST_F(Dependencies, AreRefusedIfTheyMakeNoSenseAndCanBeReplaced) {
  submit("-h");
  submit("-dafterok:1");
  for (const char* text : {"afterok", "afterko:1", "afterok:9", "afterok:1.other", "afterokarray:1",
                           "on:0", "afterok:1[]"})
    EXPECT_THAT([&] { submit(fmt::format("-d{}", text)); }, refuses(Fault::bad_dependency)) << text;
  EXPECT_THAT([&] { alter("1", "depend", "-dafterany:2"); },
              refuses(Fault::bad_dependency, "each other"));
  EXPECT_EQ(alter("2", "depend", ""), "start 2.1");
}

}  // namespace
}  // namespace sublet::server
