// The job life cycle through crashes and lost messages, on the real store.
#include "tests/unit/life_cycle.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;
using test::refuses;

class LifeCycle : public LifeCycleTest {
 protected:
  void SetUp() override {
    restart_server();
    connect("first");
  }

  // One slot with one CPU.
  std::string connect(const std::string& incarnation, const std::vector<Report>& runs = {}) {
    pb::FromHost snapshot;
    pb::HostDescription& host = *snapshot.mutable_description();
    host.set_name("host");
    host.set_cpus(1);
    host.set_sharing("whole");
    host.set_incarnation(incarnation);
    host.add_slots()->set_name("node");
    host.mutable_slots(0)->set_priority("low");
    snapshot.add_slots()->set_name("node");
    snapshot.mutable_slots(0)->set_state("free");
    snapshot.mutable_runs()->Assign(runs.begin(), runs.end());
    batch->host_connected(snapshot, "");
    return commit();
  }

  std::string submit(std::uint64_t request_id, bool rerunnable = true) {
    pb::Submit request = job_for();
    request.set_request_id(request_id);
    request.mutable_options()->set_not_rerunnable(!rerunnable);
    receipt = batch->submit(request, alice).job;
    return commit();
  }

  JobNumber receipt = 0;
};

TEST_F(LifeCycle, MakesOneJobOfARepeatedRequestEvenAfterItHasFinished) {
  set(pb::Manage::SET, "", "keep_completed", "0");
  EXPECT_EQ(submit(77), "start 1.1");
  EXPECT_EQ(report(ended({1, 1})), "forget 1.1");
  restart_server();
  connect("first");
  EXPECT_EQ(submit(77), "");
  EXPECT_EQ(receipt, 1);
}

TEST_F(LifeCycle, RepeatsAStartThatNeverReachedTheHost) {
  submit(1);
  restart_server();
  EXPECT_EQ(connect("first"), "start 1.1");
}

TEST_F(LifeCycle, TakesARunForLostOnlyWhenTheHostHasRebooted) {
  submit(1);
  EXPECT_EQ(connect("second"), "start 1.2");
  EXPECT_EQ(batch->jobs().at(1).record.requeue_reasons(0), "host host was restarted");
}

TEST_F(LifeCycle, NeverRerunsALostJobThatIsNotRerunnable) {
  submit(1, false);
  EXPECT_EQ(connect("second"), "");
  EXPECT_EQ(batch->jobs().at(1).record.exit_status(), exit_status::lost);
}

TEST_F(LifeCycle, IgnoresTheResultOfAnEarlierAttempt) {
  submit(1);
  EXPECT_EQ(report(ended({1, 1}, Report::EVICTED)), "forget 1.1, start 1.2");
  EXPECT_EQ(report(ended({1, 1})), "forget 1.1");
  EXPECT_EQ(state(1), 'R');
}

TEST_F(LifeCycle, KillsARunThatItDoesNotKnow) {
  Report stray = ended({9, 1});
  stray.set_phase(Report::RUNNING);
  EXPECT_EQ(connect("first", {stray}), "discard 9.1");
}

TEST_F(LifeCycle, DoesNotRequeueAJobThatWasDeletedWhileBeingEvicted) {
  submit(1);
  batch->remove("1.head", alice);
  EXPECT_EQ(commit(), "end 1.1");
  EXPECT_EQ(report(ended({1, 1}, Report::EVICTED)), "forget 1.1");
  EXPECT_THAT([&] { batch->remove("1", alice); }, refuses(Fault::bad_state, "COMPLETE"));
}

TEST_F(LifeCycle, DoesNotCountRefusalsAgainstAJob) {
  submit(1);
  for (std::uint32_t attempt = 1; attempt < 10; ++attempt) {
    report(ended({1, attempt}, Report::REFUSED));
    EXPECT_EQ(wait(1s), fmt::format("start 1.{}", attempt + 1));
  }
  EXPECT_EQ(batch->jobs().at(1).record.start_count(), 1);
}

TEST_F(LifeCycle, ForgetsFinishedJobsButNeverReusesTheirNumbers) {
  submit(1);
  report(ended({1, 1}));
  wait(299s);
  EXPECT_EQ(batch->find_job("1").state(), 'C');
  wait(2s);
  restart_server();
  EXPECT_THAT(batch->jobs(), testing::IsEmpty());
  submit(2);
  EXPECT_EQ(receipt, 2);
}

TEST_F(LifeCycle, RefusesSettingsThatMakeNoSense) {
  submit(1);
  EXPECT_THAT([&] { set(pb::Manage::DELETE, "batch"); }, refuses(Fault::queue_busy));
  EXPECT_THAT([&] { set(pb::Manage::CREATE, "batch"); }, refuses(Fault::queue_exists));
  EXPECT_THAT([&] { set(pb::Manage::SET, "", "default_queue", "none"); },
              refuses(Fault::unknown_queue));
  EXPECT_THAT([&] { set(pb::Manage::SET, "", "kil_delay", "1"); },
              refuses(Fault::unknown_attribute, "'kill_delay'"));
  EXPECT_THAT([&] { set(pb::Manage::SET, "", "kill_delay", "-1"); }, refuses(Fault::bad_value));
  EXPECT_THAT([&] { set(pb::Manage::SET, "", "total_jobs", "1"); },
              refuses(Fault::read_only_attribute));
  EXPECT_THAT([&] { set(pb::Manage::SET, "batch", "queue_type", "Route"); },
              refuses(Fault::bad_value));
  EXPECT_EQ(batch->settings().server.text("default_queue"), "batch");
}

TEST_F(LifeCycle, TakesNoJobWhoseOrderWouldOutgrowAMessage) {
  pb::Submit request = job_for();
  wire::append(*request.mutable_options()->mutable_resources(), "select", "1:mpiprocs=1000000");
  EXPECT_THAT([&] { batch->submit(request, alice); }, refuses(Fault::bad_value, "mpiprocs"));

  request.mutable_options()->mutable_resources(0)->set_value("1:mpiprocs=64");
  pb::Program unknown_to_a_variable;
  unknown_to_a_variable.set_node_file(std::string(mebibyte, 'x'));
  ASSERT_TRUE(
      request.add_environment()->ParseFromString(unknown_to_a_variable.SerializeAsString()));
  request.mutable_environment(0)->set_name("A");
  batch->submit(request, alice);
  EXPECT_EQ(commit(), "start 1.1");
  EXPECT_LT(store.contents(1, false)->environment.ByteSizeLong(), kibibyte);
}

TEST_F(LifeCycle, IsNoMailingList) {
  pb::Submit request = job_for();
  request.mutable_options()->set_mail_users(join(std::vector<std::string>(33, "ann@lab"), ","));
  EXPECT_THAT([&] { batch->submit(request, alice); }, refuses(Fault::bad_value, "Mail_Users"));
}

TEST_F(LifeCycle, TakesNoRequestThatMultipliesAsItIsRead) {
  const std::string parts = join(std::vector<std::string>(1000, "1"), "+");
  std::string properties = "p";
  for (int number = 0; number < 1000; ++number) properties += fmt::format(":p{}", number);
  const auto submit_with = [this](const std::string& nodes, const std::string& feature) {
    pb::Submit request = job_for();
    wire::append(*request.mutable_options()->mutable_resources(), "nodes", nodes);
    wire::append(*request.mutable_options()->mutable_resources(), "feature", feature);
    batch->submit(request, alice);
  };
  const std::string long_name(100 * kibibyte, 'p');
  EXPECT_THAT([&] { submit_with(parts + "#" + properties, "p"); },
              refuses(Fault::bad_value, "in all"));
  EXPECT_THAT([&] { submit_with(parts + "#" + long_name, "p"); },
              refuses(Fault::bad_value, "not a node name"));
  EXPECT_THAT([&] { submit_with(parts, properties); }, refuses(Fault::bad_value, "too long"));
  EXPECT_THAT([&] { submit_with(parts, long_name); }, refuses(Fault::bad_value, "too long"));
}

}  // namespace
}  // namespace sublet::server
