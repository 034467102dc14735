// Start times, routing queues, and what changes a job after its submission.
#include <gmock/gmock.h>

#include "server-integration/batch/start_order.hpp"
#include "tests/torque/one_host.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;
using test::refuses;
using testing::HasSubstr;

class Changes : public OneHost {
 protected:
  void add_queue(const std::string& name, std::string_view settings) {
    set(pb::Manage::CREATE, name, "enabled", "True");
    set(pb::Manage::SET, name, "started", "True");
    for (const std::string_view each : words(settings))
      set(pb::Manage::SET, name, std::string(split(each, '=')[0]),
          std::string(split(each, '=')[1]));
  }

  std::string queue_of(JobNumber job) const { return batch->jobs().at(job).record.queue(); }

  pb::Start order_for(JobNumber number) {
    const Job& job = batch->jobs().at(number);
    return start_order(*batch, job, 0, contents_of(reader_of(store, true), job.record).value());
  }
};

TEST_F(Changes, AJobWaitsForItsTimeAcrossARestart) {
  EXPECT_EQ(submit(fmt::format("-a{}", whole_seconds(now + 1min).count())), "");
  restart_server();
  connect();
  EXPECT_EQ(state(1), 'W');
  EXPECT_EQ(batch->next_deadline(), now + 1min);
  EXPECT_EQ(wait(1min), "start 1.1");
}

TEST_F(Changes, ARoutingQueueTakesTheFirstDestinationThatFits) {
  add_queue("short",
            "resources_max.walltime=1:00:00 from_route_only=True disallowed_types=job_array");
  add_queue("long", "resources_min.walltime=1:00:01 resources_max.walltime=9:00:00");
  add_queue("inner", "queue_type=Route route_destinations=front,long");
  add_queue("front",
            "queue_type=r route_destinations=nowhere,short,inner resources_default.walltime=10");
  submit("-qfront");
  submit("-qfront walltime=2:00:00");
  EXPECT_EQ(queue_of(1), "short");
  EXPECT_EQ(queue_of(2), "long");
  EXPECT_EQ(batch->jobs().at(1).record.walltime_s(), 10);
  EXPECT_THAT([&] { submit("-qfront walltime=10:00:00"); },
              refuses(Fault::no_route, "the queue long allows 09:00:00"));
  EXPECT_THAT([&] { submit("-qfront -t1-2"); }, refuses(Fault::no_route, "disallowed_types"));
  EXPECT_THAT([&] { submit("-qshort"); },
              refuses(Fault::unauthorized, "only from a routing queue"));
}

TEST_F(Changes, ARoutingQueueFeedsAQueueThatIsFull) {
  add_queue("small", "max_user_queuable=1");
  add_queue("feed", "queue_type=Route route_destinations=small");
  EXPECT_EQ(submit("-qfeed"), "start 1.1");
  EXPECT_EQ(submit("-qfeed") + submit("-qfeed"), "");
  EXPECT_EQ(submit("-qfeed", bob), "start 4.1");
  EXPECT_EQ(comment("2"), "It moves on when the queue small has room");
  restart_server();
  connect({running("1.1"), running("4.1")});
  EXPECT_EQ(end("1.1"), "start 2.1");
  EXPECT_EQ(queue_of(3), "feed");
  batch->move("3", "batch", alice, reader_of(store));
  EXPECT_EQ(commit(), "start 3.1");
}

TEST_F(Changes, AlteringKeepsToTheQueuesLimitsAndOutlastsARestart) {
  set(pb::Manage::SET, "batch", "resources_max.walltime", "1:00:00");
  submit("-h ncpus=2 mem=100mb");
  EXPECT_THAT([&] { alter("1", "Resource_List", "walltime=2:00:00"); },
              refuses(Fault::exceeds_limits));
  EXPECT_THAT([&] { alter("1", "Resource_List", "nodes=1:ppn=9"); },
              refuses(Fault::exceeds_limits, "feasible"));
  EXPECT_THAT([&] { alter("1", "Resource_List", "mem=1mb", bob); }, refuses(Fault::unauthorized));
  alter("1", "Resource_List", "nodes=1:ppn=3");
  restart_server();
  connect();
  batch->set_holds("1", "u", false, alice);
  commit();
  EXPECT_EQ(order_for(1).facts().resources(), "mem=100mb,nodes=1:ppn=3,walltime=01:00:00");

  EXPECT_THAT([&] { alter("1", "Resource_List", "mem=1mb"); }, refuses(Fault::job_is_running));
  alter("1", "Resource_List", "walltime=60");
  EXPECT_THAT([&] { alter("1", "Resource_List", "walltime=61"); }, refuses(Fault::unauthorized));
  alter("1", "Resource_List", "walltime=5:00:00", root);
  EXPECT_EQ(batch->jobs().at(1).record.attempt().revision().walltime_s(), 18000);
}

TEST_F(Changes, NobodyGetsPastTheSubmitHookOrAQueuesListAfterwards) {
  submit("-h");
  EXPECT_THAT([&] { batch->move("1", "owner", alice, reader_of(store)); },
              refuses(Fault::unauthorized, "does not admit"));
  set(pb::Manage::SET, "", "managers", "bob");
  EXPECT_THAT([&] { alter("1", "Shell_Path_List", "", bob); },
              refuses(Fault::unauthorized, "own user"));
  set(pb::Manage::SET, "", "submit_hook", "/bin/true");
  EXPECT_THAT([&] { alter("1", "Resource_List", "ncpus=4"); },
              refuses(Fault::unauthorized, "submit hook"));
  batch->move("1", "owner", root, reader_of(store));
  EXPECT_EQ(queue_of(1), "owner");
}

TEST_F(Changes, TwoJobsExchangeTheirPlacesAndTheOthersKeepTheirs) {
  for (int job = 0; job < 4; ++job) submit("ncpus=4");
  batch->swap_places("2", "4", alice);
  commit();
  restart_server();
  connect({running("1.1")});
  EXPECT_EQ(end("1.1"), "start 4.1");
  EXPECT_EQ(end("4.1"), "start 3.1");
  EXPECT_EQ(end("3.1"), "start 2.1");
}

TEST_F(Changes, AnOperatorStartsAJobPastEverythingButTheHardware) {
  set(pb::Manage::SET, "batch", "started", "False");
  submit("-h ncpus=3");
  submit("ncpus=3");
  EXPECT_THAT([&] { batch->run_now("1", "", alice); }, refuses(Fault::unauthorized));
  batch->run_now("1", "low", root);
  EXPECT_EQ(commit(), "start 1.1");
  EXPECT_THAT([&] { batch->run_now("2", "", root); }, refuses(Fault::no_room));
}

TEST_F(Changes, SuspendingAndRerunningDoNoMoreThanIsAsked) {
  submit("-rn");
  submit("-h");
  report(running("1.1"));
  EXPECT_THAT([&] { batch->signal("2", "suspend", root); }, refuses(Fault::bad_state));
  EXPECT_THAT([&] { batch->signal("1", "suspend", alice); }, refuses(Fault::unauthorized));
  EXPECT_THAT([&] { batch->signal("1", "suspnd", root); }, refuses(Fault::bad_signal));
  EXPECT_THAT([&] { batch->rerun("1", false, root); }, refuses(Fault::not_rerunnable));
  EXPECT_EQ(commit(), "");
  batch->signal("1", "suspend", root);
  EXPECT_EQ(commit(), "hold 1.1");
  restart_server();
  EXPECT_EQ(connect({running("1.1")}), "hold 1.1");
  batch->rerun("1", true, root);
  EXPECT_EQ(commit(), "abort 1.1");
  Report killed = running("1.1", Report::ENDED);
  killed.set_reason("it was rerun");
  EXPECT_EQ(report(killed), "forget 1.1, start 1.2");
  EXPECT_EQ(report(running("1.2")), "");
}

TEST_F(Changes, PurgingWaitsForNoHost) {
  submit();
  batch->host_disconnected("host", "it is gone");
  pb::ChangeJob purge;
  purge.set_force(true);
  EXPECT_THAT([&] { batch->remove("1", alice, purge); }, refuses(Fault::unauthorized));
  batch->remove("1", root, purge);
  EXPECT_EQ(state(1), 'C');
  commit();
  EXPECT_EQ(connect({running("1.1")}), "discard 1.1");
}

TEST_F(Changes, NoFillerTakesAVictimsRoomWhileTheOwnerOverrunsItsWalltime) {
  submit("ncpus=4 walltime=1:00:00");
  report(running("1.1"));
  submit("-qowner ncpus=2 walltime=60", root);
  report(running("1.1", Report::STOPPED));
  report(running("2.1"));
  wait(10min);
  EXPECT_EQ(submit("ncpus=2 walltime=10", bob), "");
  EXPECT_EQ(end("2.1"), "");
}

TEST_F(Changes, PbsProsChunksBecomeNodes) {
  submit("select=2:ncpus=2:mem=100mb:mpiprocs=1:ompthreads=2 place=pack");
  const pb::Start order = order_for(1);
  EXPECT_EQ(order.demand().cpus(), 4);
  EXPECT_EQ(order.demand().memory(), 200 * mebibyte);
  EXPECT_EQ(words(order.program().node_file()).size() + order.program().node_file().size(), 2);
  end("1.1");
  EXPECT_EQ(submit("select=3:ncpus=1:mem=10mb"), "start 2.1");
  EXPECT_EQ(order_for(2).demand().memory(), 30 * mebibyte);
  EXPECT_THAT([&] { submit("select=1:infiniband=true"); },
              refuses(Fault::exceeds_limits, "infiniband"));
  for (const char* text :
       {"select=1:gpu_mem=4gb", "select=0", "select=1 nodes=1", "select=1 place=group=rack"})
    EXPECT_THAT([&] { submit(text); }, refuses(Fault::bad_value)) << text;
}

}  // namespace
}  // namespace sublet::server
