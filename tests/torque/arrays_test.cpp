#include <gmock/gmock.h>

#include "server-integration/views/states.hpp"
#include "tests/torque/one_host.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;
using test::refuses;
using testing::HasSubstr;

using Arrays = OneHost;

TEST(Indices, StayRunsWhateverIsTakenOut) {
  IndexSet set = IndexSet::parse("20-31:5,7,0-3,2");
  EXPECT_THAT(set.all(), testing::ElementsAre(0, 1, 2, 3, 7, 20, 25, 30));
  set.erase(25);
  set.erase(26);
  set.erase(IndexSet::parse("1-7:2"));
  EXPECT_THAT(IndexSet::parse(set.text()).all(), testing::ElementsAre(0, 2, 20, 30));
  EXPECT_EQ(IndexSet::parse("0-1000000").size(), 1'000'001);
  for (const char* text :
       {"5-1", "1-", "-1", "a", "1,,2", "1-5:0", "1-9999999", "1%0", "1%x", "1-2-3"})
    EXPECT_THAT([&] { parse_array_request(text); }, refuses(Fault::bad_array)) << text;
}

TEST(Indices, AreInIdsAndInTheNamesOfRuns) {
  EXPECT_EQ(parse_job_reference("12[7].head@head").value().number, task_of(12, 7));
  EXPECT_TRUE(parse_job_reference("12[]").value().is_array);
  for (const char* text : {"12[", "12[7", "12[x]", "12[7]x", "[7]", "12[][]"})
    EXPECT_FALSE(parse_job_reference(text)) << text;
  EXPECT_EQ(to_string(RunId{task_of(12, 0), 3}), "12-0.3");
  EXPECT_EQ(parse_run_id("12-0.3"), (RunId{task_of(12, 0), 3}));
}

TEST_F(Arrays, OfAHundredThousandAreOneRecordUntilTheirTasksRun) {
  submit("-t1-100000 -h");
  EXPECT_EQ(store.load().jobs.size(), 1);
  EXPECT_LT(store.load().jobs[0].ByteSizeLong(), 200);
  EXPECT_EQ(StateCounts(*batch).of("").at('H'), 100'000);
  EXPECT_EQ(split(listing(true), ' ').size(), 100'000);
  batch->set_holds("1[]", "u", false, alice);
  EXPECT_EQ(commit(), "start 1-1.1, start 1-2.1, start 1-3.1, start 1-4.1");
  EXPECT_EQ(store.load().jobs.size(), 5);
  EXPECT_THAT(comment("1[99999]"), HasSubstr("Not Running"));
  batch->remove("1", alice);
  EXPECT_EQ(commit(), "end 1-1.1, end 1-2.1, end 1-3.1, end 1-4.1");
  for (const char* run : {"1-1.1", "1-2.1", "1-3.1", "1-4.1"}) EXPECT_EQ(end(run), "");
  EXPECT_EQ(listing(), "1[]:C");
  wait(1h);
  EXPECT_TRUE(store.load().jobs.empty());
}

TEST_F(Arrays, KeepTheirLimitThroughARequeueARestartAndAChange) {
  EXPECT_EQ(submit("-t0-4%2"), "start 1-0.1, start 1-1.1");
  EXPECT_EQ(listing(true), "1[0]:R 1[1]:R 1[2]:H 1[3]:H 1[4]:H");
  EXPECT_THAT(comment("1[3]"), HasSubstr("at most 2"));
  EXPECT_EQ(report(ended({task_of(1, 0), 1}, Report::EVICTED)), "forget 1-0.1, start 1-0.2");
  restart_server();
  EXPECT_EQ(connect({running("1-0.2"), running("1-1.1")}), "");
  EXPECT_EQ(end("1-1.1", 7), "start 1-2.1");
  EXPECT_EQ(alter("1[]", "job_array_request", "-t%4"), "start 1-3.1, start 1-4.1");
  for (const char* run : {"1-0.2", "1-2.1", "1-3.1", "1-4.1"}) end(run);
  EXPECT_EQ(comment("1[]"), "1 of its 5 tasks failed or were deleted");
}

TEST_F(Arrays, StandInLineWhereTheyWereSubmitted) {
  submit("nodes=1:ppn=4");
  submit("-t1-2 nodes=1:ppn=4");
  submit("nodes=1:ppn=4");
  EXPECT_EQ(listing(true), "1:R 2[1]:Q 2[2]:Q 3:Q");
  EXPECT_EQ(end("1.1"), "start 2-1.1");
  EXPECT_EQ(end("2-1.1"), "start 2-2.1");
  EXPECT_EQ(end("2-2.1"), "start 3.1");
}

TEST_F(Arrays, LetSomeTasksBeHeldDeletedOrChanged) {
  submit("-t1-6 -h");
  pb::ChangeJob some;
  some.set_tasks("2-3");
  batch->remove("1[]", alice, some);
  batch->remove("1[6]", alice);
  EXPECT_THAT([&] { batch->remove("1[4]", bob); }, refuses(Fault::unauthorized));
  alter("1[5]", "Resource_List", "nodes=1:ppn=4");
  batch->set_holds("1[]", "u", false, alice, "4-9");
  EXPECT_EQ(commit(), "start 1-4.1");
  EXPECT_EQ(listing(true, "1[]"), "1[1]:H 1[4]:R 1[5]:Q 1[6]:C");
  EXPECT_EQ(end("1-4.1"), "start 1-5.1");
  EXPECT_THAT([&] { batch->find_job("1[2]"); }, refuses(Fault::unknown_job, "1[2].head"));
}

TEST_F(Arrays, KeepTheirOrderAndTheirSizeWhateverIsSingledOut) {
  submit("-t1-100000%1");
  EXPECT_THAT([&] { batch->signal("1[900]", "TERM", alice); }, refuses(Fault::bad_state));
  batch->set_holds("1[]", "u", true, alice, "1000-9000");
  EXPECT_EQ(end("1-1.1"), "start 1-2.1");
  EXPECT_THAT([&] { submit("-t0-99999:3,1-99999:3"); }, refuses(Fault::bad_array, "scattered"));
}

TEST_F(Arrays, CountEachTaskAgainstTheLimits) {
  set(pb::Manage::SET, "batch", "max_user_queuable", "10");
  set(pb::Manage::SET, "", "max_job_array_size", "20");
  set(pb::Manage::SET, "", "max_slot_limit", "3");
  EXPECT_THAT([&] { submit("-t1-21"); }, refuses(Fault::bad_array, "max_job_array_size"));
  EXPECT_THAT([&] { submit("-t1-5%4"); }, refuses(Fault::bad_array, "max_slot_limit"));
  EXPECT_THAT([&] { submit("-t1-11"); }, refuses(Fault::queue_full_for_user, "each task counts"));
  EXPECT_EQ(submit("-t1-10"), "start 1-1.1, start 1-2.1, start 1-3.1");
  EXPECT_THAT([&] { submit(); }, refuses(Fault::queue_full_for_user));
  end("1-1.1");
  EXPECT_EQ(submit(), "start 2.1");
}

}  // namespace
}  // namespace sublet::server
