// The server's decisions about clusters, with the test in the part of the hosts.
#include "tests/unit/life_cycle.hpp"

#include "server-integration/clusters/commands.hpp"
#include "server-integration/clusters/founding.hpp"
#include "server-integration/clusters/members.hpp"
#include "server-integration/clusters/plans.hpp"
#include "server-integration/clusters/view.hpp"
#include "server-integration/views/comments.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;
using test::refuses;
using testing::HasSubstr;

class Clusters : public LifeCycleTest {
 protected:
  void SetUp() override {
    networked = true;
    restart_server();
    pb::Image image;
    image.mutable_version()->set_name("tiny");
    image.mutable_version()->set_digest(std::string(64, 'a'));
    batch->images().put(image, true, "test");
    for (const char* host : {"h1", "h2"}) connect(host);
  }

  void connect(const std::string& name) {
    pb::FromHost snapshot;
    pb::HostDescription& host = *snapshot.mutable_description();
    host.set_name(name);
    host.set_cpus(2);
    host.set_memory(gibibyte);
    host.set_sharing("whole");
    host.mutable_fabric()->set_address("192.0.2." + name.substr(1));
    host.mutable_fabric()->set_mtu(9000);
    host.mutable_fabric()->set_volume_store("disk of " + name);
    pb::SlotDescription& slot = *host.add_slots();
    slot.set_name(name);
    slot.set_driver("lxc");
    slot.set_priority("normal");
    slot.set_pool("all");
    slot.set_confines(true);
    snapshot.add_slots()->set_name(name);
    snapshot.mutable_slots(0)->set_state("free");
    batch->host_connected(snapshot, host.fabric().address());
    commit();
  }

  static pb::Submit request(const std::string& name, std::string_view resources) {
    pb::Submit submit = job_for();
    submit.mutable_options()->set_name(name);
    for (const std::string_view item : split(resources, ',')) {
      const std::size_t equals = item.find('=');
      wire::append(*submit.mutable_options()->mutable_resources(), item.substr(0, equals),
                   item.substr(equals + 1));
    }
    return submit;
  }

  std::string submit(const std::string& name, std::string_view resources) {
    batch->submit(request(name, resources), alice);
    return commit();
  }

  static Report booted(RunId run, bool serves = false) {
    Report report;
    *report.mutable_run() = wire::to_message(run);
    report.set_booted(true);
    report.set_ran(serves);
    report.set_serves(serves);
    if (serves) report.set_phase(Report::RUNNING);
    return report;
  }

  // The job 1, with a node on each host.
  void bring_up() {
    submit("c", "cluster=create,nodes=2:tiny");
    for (const bool serves : {false, true}) {
      report(booted({1, 1, 0}, serves), "h1");
      report(booted({1, 1, 1}, serves), "h2");
    }
  }

  unsigned resize_to(unsigned nodes) {
    pb::ClusterCommand command;
    command.set_name("c");
    command.set_nodes(nodes);
    return resize(*batch, command, alice);
  }

  const VirtualCluster& cluster() const { return batch->virtual_clusters().find_cluster("c"); }
};

TEST_F(Clusters, StartNoNodeBeforeAllHaveBooted) {
  EXPECT_EQ(submit("c", "cluster=create,nodes=3:tiny"),
            "h1: start 1.1, h1: start 1.1.1, h2: start 1.1.2");
  EXPECT_EQ(report(booted({1, 1, 0}), "h1") + report(booted({1, 1, 2}), "h2"), "");
  EXPECT_EQ(report(booted({1, 1, 1}), "h1"),
            "h1: proceed 1.1, h1: proceed 1.1.1, h2: proceed 1.1.2");
}

TEST_F(Clusters, TellEachHostItsPeersAndOneToBeTheGateway) {
  bring_up();
  restart_server();
  const pb::NetworkPlan plan = plan_for(*batch, 1, "h2");
  EXPECT_THAT(plan.peers(), testing::ElementsAre("192.0.2.1"));
  EXPECT_EQ(plan.mtu(), 8950);
  EXPECT_FALSE(plan.has_gateway());
  EXPECT_EQ(plan_for(*batch, 1, "h1").gateway().leases_size(), 2);
}

TEST_F(Clusters, CountAgainstTheShareForTheNodesThatTheyHaveAndTheirJobsDoNot) {
  bring_up();
  EXPECT_EQ(submit("job", "cluster=c"), "h1: start 2.1");
  wait(100s);
  resize_to(1);
  EXPECT_EQ(commit(), "h2: end 1.1.1");
  EXPECT_EQ(report(ended({1, 1, 1}), "h2"), "h2: forget 1.1.1");
  wait(100s);
  EXPECT_NEAR(batch->scheduler().usage().used(scheduler::Scope::user, "alice", now), 300, 1);
  EXPECT_EQ(state(1), 'R');
}

TEST_F(Clusters, AskOnlyForTheNodesThatAreLeftWhenRequeued) {
  bring_up();
  resize_to(1);
  commit();
  restart_server();
  connect("h1");  // which has lost its node
  connect("h2");
  EXPECT_EQ(batch->jobs().at(1).run(0).attempt, 2);
  EXPECT_EQ(batch->jobs().at(1).parts().size(), 1);
}

TEST_F(Clusters, GrowOnlyWithinTheirQueuesLimits) {
  set(pb::Manage::SET, "batch", "resources_max.nodect", "3");
  bring_up();
  EXPECT_THAT([&] { batch->submit(growth_request(*batch, cluster(), resize_to(4)), alice); },
              refuses(Fault::exceeds_limits, "for the whole cluster"));
  batch->submit(growth_request(*batch, cluster(), resize_to(3)), alice);
  EXPECT_THAT(commit(), HasSubstr("start 2.1"));
  batch->remove("1", alice);
  EXPECT_THAT(commit(), testing::MatchesRegex("h.: end 2.1, h1: end 1.1, h2: end 1.1.1"));
}

TEST_F(Clusters, RunAddedNodesOnlyWhileTheFirstOnesDo) {
  pb::Submit held = request("c", "cluster=create,nodes=1:tiny");
  held.mutable_options()->set_hold(true);
  batch->submit(held, alice);
  batch->submit(growth_request(*batch, cluster(), resize_to(2)), alice);
  EXPECT_EQ(commit(), "");
  EXPECT_THAT(Comments(*batch).on(batch->jobs().at(2)), HasSubstr("the cluster c is held"));
  batch->set_holds("1", "u", false, alice);
  EXPECT_THAT(commit(), testing::MatchesRegex("h.: start 1.1, h.: start 2.1"));
  batch->set_holds("1", "u", true, alice);
  EXPECT_THAT(report(ended({1, 1}, Report::LOST), batch->jobs().at(1).first_part().host()),
              HasSubstr("abort 2.1"));
}

TEST_F(Clusters, ComeUpThoughTheyShrankWhileTheyStarted) {
  submit("c", "cluster=create,nodes=2:tiny");
  resize_to(1);
  commit();
  report(ended({1, 1, 1}), "h2");
  report(booted({1, 1, 0}, true), "h1");
  EXPECT_EQ(state_of(*batch, cluster()), "up");
}

TEST_F(Clusters, KeepTheirBookedTimeFreeAndLendItOutUntilThen) {
  pb::Submit booking = request("c", "cluster=create,nodes=2:ppn=2:tiny,walltime=1:00:00");
  booking.mutable_options()->mutable_cluster()->set_start(whole_seconds(now + 2h).count());
  batch->submit(booking, alice);
  EXPECT_EQ(commit(), "");
  EXPECT_EQ(state_of(*batch, cluster()), "booked");
  EXPECT_EQ(submit("long", "walltime=3:00:00"), "");
  EXPECT_THAT(Comments(*batch).on(batch->jobs().at(2)), HasSubstr("reserved for job 1"));
  EXPECT_EQ(submit("short", "walltime=1:00:00"), "h1: start 3.1");
  report(ended({3, 1}), "h1");
  EXPECT_EQ(wait(2h - 1s), "");
  EXPECT_EQ(batch->next_deadline(), now + 1s);
  EXPECT_EQ(wait(1s), "h1: start 1.1, h2: start 1.1.1");
}

TEST_F(Clusters, StayOnTheHostsThatHaveTheirVolume) {
  pb::Submit wish = request("c", "cluster=create,nodes=3:tiny");
  wish.mutable_options()->mutable_cluster()->set_volume("work");
  EXPECT_THAT([&] { batch->submit(wish, alice); },
              refuses(Fault::exceeds_limits, "must share its volume"));
  wish.mutable_options()->mutable_resources(1)->set_value("2:tiny");
  batch->submit(wish, alice);
  EXPECT_EQ(commit(), "h1: start 1.1, h1: start 1.1.1");
}

TEST_F(Clusters, TakeIdsInTurnAndGiveThemBack) {
  set(pb::Manage::SET, "", "network_ids", "7-8");
  set(pb::Manage::SET, "", "scheduling", "False");
  submit("a", "cluster=create,nodes=1:tiny");
  submit("b", "cluster=create,nodes=1:tiny");
  EXPECT_THAT([&] { submit("c", "cluster=create,nodes=1:tiny"); },
              refuses(Fault::exceeds_limits, "network_ids"));
  batch->remove("1", alice);
  commit();
  restart_server();
  submit("c", "cluster=create,nodes=1:tiny");
  EXPECT_EQ(batch->virtual_clusters().networks().at(cluster().record.network()).network().id(), 7);
}

TEST_F(Clusters, RefuseWhatTheyCannotBeAndKeepNothingOfIt) {
  const std::vector<std::array<std::string, 3>> cases{
      {"STDIN", "nodes=1:tiny", "name with -N"},
      {"a;b", "nodes=1:tiny", "cannot name a cluster"},
      {"c", "nodes=1", "needs an image"},
      {"c", "nodes=1:tiny:gpus=1", "no gpus"},
      {"c", "nodes=1001:tiny", "up to 1000"},
      {"c", "nodes=1:tiny,net=nowhere", "there is no network"},
      {"c", "nodes=1:tiny,net=private:8.8.8.0/24", "public addresses"},
      {"c", "nodes=6:tiny,net=private:10.0.0.0/29", "too few free addresses"}};
  for (const auto& each : cases) {
    EXPECT_THAT([&] { submit(each[0], "cluster=create," + each[1]); },
                testing::ThrowsMessage<Error>(HasSubstr(each[2])))
        << each[1];
  }
  EXPECT_THAT([&] { submit("job", "net=private"); },
              refuses(Fault::bad_value, "only a cluster has a network"));
  EXPECT_TRUE(batch->virtual_clusters().networks().empty());
  EXPECT_TRUE(batch->jobs().empty());
}

TEST_F(Clusters, CountAsOneUserForTheJobsThatAreSubmittedInside) {
  set(pb::Manage::SET, "batch", "max_user_queuable", "2");
  pb::Submit wish = request("c", "cluster=create,nodes=1:tiny");
  wish.mutable_options()->mutable_cluster()->set_volume("work");
  for (const char* name : {"ann", "ben"})
    wish.mutable_options()->mutable_cluster()->add_members()->set_name(name);
  batch->submit(wish, alice);
  commit();
  const auto submit_inside = [this](const std::string& name) {
    const uid_t uid = find_member(cluster().record, name)->uid();
    batch->submit(job_for(), caller_inside(cluster().record, batch->jobs().at(1).record, uid));
  };
  submit_inside("alice");
  submit_inside("ann");
  EXPECT_THAT([&] { submit_inside("ben"); },
              refuses(Fault::queue_full_for_user, "a job of the cluster c"));
}

TEST_F(Clusters, CopyNoLongListOfPropertiesToEachNode) {
  std::string resources = "cluster=create,nodes=2:tiny";
  for (int host = 0; host < 1000; ++host) resources += fmt::format(":^other{}", host);
  EXPECT_THAT([&] { submit("c", resources); }, refuses(Fault::bad_value, "that many properties"));
}

TEST_F(Clusters, LetNoOwnerRenameAMembersJob) {
  pb::Submit wish = request("c", "cluster=create,nodes=1:tiny");
  wish.mutable_options()->mutable_cluster()->add_members()->set_name("bob");
  batch->submit(wish, alice);
  commit();
  const Caller bob{1001, "bob"};
  batch->submit(request("job", "cluster=c"), bob);
  commit();
  pb::ChangeJob change;
  change.set_job("2");
  change.add_attributes("Job_Name");
  change.mutable_options()->set_name("../elsewhere");
  EXPECT_THAT([&] { batch->alter(change, alice, reader_of(store)); },
              refuses(Fault::unauthorized, "Job_Name"));
  EXPECT_NO_THROW(batch->alter(change, bob, reader_of(store)));
}

TEST_F(Clusters, KeepNoNetworkThatWouldCrowdOthersOutOfAListing) {
  pb::ClusterCommand command;
  command.set_verb(pb::ClusterCommand::CREATE_NETWORK);
  command.set_name("large");
  pb::Program unknown_to_a_network;
  unknown_to_a_network.set_node_file(std::string(mebibyte, 'x'));
  ASSERT_TRUE(command.mutable_network()->ParseFromString(unknown_to_a_network.SerializeAsString()));
  EXPECT_THAT([&] { change_network(*batch, command, alice); },
              refuses(Fault::bad_request, "too long"));
}

}  // namespace
}  // namespace sublet::server
