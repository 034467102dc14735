// The life cycle in a cluster on a network: parallel jobs, outages, owners and rights.
#include "server-integration/batch/start_order.hpp"
#include "tests/unit/life_cycle.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;
using test::refuses;
using testing::HasSubstr;

class ManyHosts : public LifeCycleTest {
 protected:
  void SetUp() override {
    networked = true;
    restart_server();
    for (const char* host : {"a", "b", "c"}) connect(host);
  }

  // An owner's slot and a guests', with two CPUs.
  static pb::FromHost snapshot_of(const std::string& name) {
    pb::FromHost snapshot;
    snapshot.mutable_ping();
    pb::HostDescription& host = *snapshot.mutable_description();
    host.set_name(name);
    host.set_cpus(2);
    host.set_memory(gibibyte);
    host.set_sharing("whole");
    for (const std::string priority : {"high", "low"}) {
      pb::SlotDescription& slot = *host.add_slots();
      slot.set_name(fmt::format("{}-{}", name, priority));
      slot.set_priority(priority);
      slot.set_queue(priority == "high" ? "owner" : "");
      slot.set_address(name);
      slot.set_ip("192.0.2.1");
      pb::SlotReport& report = *snapshot.add_slots();
      report.set_name(slot.name());
      report.set_state("free");
    }
    return snapshot;
  }

  std::string connect(const std::string& name, const std::vector<Report>& runs = {}) {
    pb::FromHost snapshot = snapshot_of(name);
    snapshot.mutable_runs()->Assign(runs.begin(), runs.end());
    batch->check_host(snapshot.description(), "at-" + name);
    batch->host_connected(snapshot, "at-" + name);
    return commit();
  }

  std::string submit(const ResourceList& resources, const std::string& queue = "") {
    pb::Submit request = job_for(queue);
    for (const auto& [name, value] : resources)
      wire::append(*request.mutable_options()->mutable_resources(), name, value);
    batch->submit(request, alice);
    return commit();
  }

  static Report in_phase(Report::Phase phase, bool held = false) {
    Report report;
    *report.mutable_run() = wire::to_message(RunId{1, 1});
    report.set_phase(phase);
    report.set_ran(phase != Report::STARTING);
    report.set_task_port(report.ran() ? 4000 : 0);
    report.set_held(held);
    return report;
  }

  static Report killed() {
    Report report = ended({1, 1});
    report.set_reason("as the server said");
    return report;
  }

  void run_on_a_and_b(ResourceList resources = {}) {
    resources["nodes"] = "2";
    submit(resources);
    for (const char* host : {"a", "b"}) report(reserved, host);
    for (const char* host : {"b", "a"}) report(running, host);
  }

  void command(pb::HostCommand::Verb verb, const std::string& host,
               const Caller& caller = {0, "root"}) {
    pb::HostCommand message;
    message.set_verb(verb);
    message.set_host(host);
    manage_host(*batch, message, caller);
  }

  void add_owner(const std::string& group, const std::string& host) {
    pb::OwnerCommand message;
    message.set_group(group);
    message.add_hosts(host);
    manage_owner(*batch, message, {0, "root"});
  }

  const Report reserved = in_phase(Report::STARTING);
  const Report running = in_phase(Report::RUNNING);
  const Report displaced = in_phase(Report::STOPPED);
  const Report held = in_phase(Report::STOPPED, true);
};

TEST_F(ManyHosts, StartsTheScriptOnlyWhenEveryNodeHasRoomAndListens) {
  EXPECT_EQ(submit({{"nodes", "3"}}), "a: start 1.1, b: start 1.1, c: start 1.1");
  EXPECT_EQ(report(reserved, "a") + report(reserved, "b"), "");
  EXPECT_EQ(report(reserved, "c"), "b: proceed 1.1, c: proceed 1.1");
  EXPECT_THAT(report(running, "b"), testing::Not(HasSubstr("proceed")));
  EXPECT_THAT(report(running, "c"), HasSubstr("a: proceed 1.1"));
}

TEST_F(ManyHosts, StartsNowhereIfOneHostRefuses) {
  submit({{"nodes", "2"}});
  report(reserved, "a");
  EXPECT_EQ(report(ended({1, 1}, Report::REFUSED), "b"), "a: abort 1.1");
  EXPECT_EQ(report(ended({1, 1}, Report::REFUSED), "a"), "a: forget 1.1, b: forget 1.1");
  EXPECT_EQ(batch->jobs().at(1).record.start_count(), 0);
  EXPECT_EQ(wait(1s), "a: start 1.2, b: start 1.2");
}

TEST_F(ManyHosts, TellsEachNodeItsShareAndOnlyTheFirstTheScript) {
  submit({{"nodes", "1:ppn=2+1"}, {"mem", "300mb"}, {"walltime", "10"}});
  const auto order = [&](int part) {
    return start_order(*batch, batch->jobs().at(1), part, *store.contents(1, true));
  };
  EXPECT_EQ(order(0).program().node_file(), "a\na\nb\n");
  EXPECT_EQ(order(0).demand().memory(), 200 * mebibyte);
  EXPECT_EQ(order(1).demand().memory(), 100 * mebibyte);
  EXPECT_EQ(order(1).program().output_path(), "/dev/null");
  EXPECT_EQ(order(1).walltime_s(), 0);
}

TEST_F(ManyHosts, StopsAndResumesAllNodesTogetherAcrossARestart) {
  run_on_a_and_b();
  EXPECT_EQ(report(displaced, "b"), "a: hold 1.1, b: hold 1.1");
  EXPECT_EQ(report(held, "a"), "");
  EXPECT_EQ(state(1), 'S');
  restart_server();
  EXPECT_EQ(connect("a", {held}), "a: lease 600000");
  EXPECT_THAT(connect("b", {displaced}), HasSubstr("a: hold 1.1, b: hold 1.1"));
  EXPECT_EQ(report(held, "b"), "a: go 1.1, b: go 1.1");
}

TEST_F(ManyHosts, RequeuesOnlyWhenEveryNodeHasLetGo) {
  run_on_a_and_b();
  Report evicted = ended({1, 1}, Report::EVICTED);
  evicted.set_reason("the owner came");
  EXPECT_EQ(report(evicted, "b"), "a: abort 1.1");
  restart_server();
  EXPECT_THAT(connect("a", {running}), HasSubstr("a: abort 1.1"));
  EXPECT_EQ(report(killed(), "a"), "a: forget 1.1");
  EXPECT_EQ(batch->jobs().at(1).record.comment(), "Requeued: on node b-low, the owner came");
  EXPECT_THAT(connect("b", {evicted}), HasSubstr("b: forget 1.1"));
}

TEST_F(ManyHosts, KeepsTheResultOfAScriptThatEndedWellBeforeANodeWasLost) {
  run_on_a_and_b();
  Report success = ended({1, 1});
  success.set_exit_status(0);
  report(success, "a");
  report(ended({1, 1}, Report::LOST), "b");
  EXPECT_EQ(state(1), 'C');
  EXPECT_EQ(batch->jobs().at(1).record.exit_status(), 0);
}

TEST_F(ManyHosts, RequeuesAScriptThatFailedBecauseAnOwnerEvictedItsTasks) {
  run_on_a_and_b();
  report(ended({1, 1}), "a");
  EXPECT_THAT(report(ended({1, 1}, Report::EVICTED), "b"), HasSubstr("a: start 1.2"));
}

TEST_F(ManyHosts, RestartsAfterTheRemovalOfAHostWhosePartHasEnded) {
  submit({{"nodes", "3"}});
  for (const char* host : {"a", "b"}) report(ended({1, 1}), host);
  command(pb::HostCommand::REMOVE, "b");
  commit();
  restart_server();
  connect("c", {ended({1, 1})});
  EXPECT_EQ(state(1), 'C');
}

TEST_F(ManyHosts, NoticesATaskThatRanOutOfMemoryJustBeforeTheScriptEnded) {
  run_on_a_and_b();
  report(ended({1, 1}), "a");
  Report starved = ended({1, 1});
  starved.mutable_usage()->set_oom_kills(1);
  report(starved, "b");
  EXPECT_EQ(batch->jobs().at(1).record.exit_status(), exit_status::over_memory);
}

TEST_F(ManyHosts, AppliesCputToTheSumOfTheNodes) {
  run_on_a_and_b({{"cput", "10"}});
  Report busy = running;
  busy.mutable_usage()->set_cpu_ms(6000);
  EXPECT_EQ(report(busy, "a"), "");
  EXPECT_EQ(report(busy, "b"), "a: abort 1.1, b: end 1.1");
  report(killed(), "a");
  report(killed(), "b");
  EXPECT_EQ(batch->jobs().at(1).record.exit_status(), exit_status::over_cpu_time);
}

TEST_F(ManyHosts, KillsWhatWasRequeuedBeforeItLetsAReturningHostGoOn) {
  submit({});
  report(running, "a");
  batch->host_disconnected("a", "silence");
  EXPECT_EQ(commit(), "");
  batch->give_up_on("a", "it is gone");
  EXPECT_EQ(commit(), "b: start 1.2");
  EXPECT_EQ(connect("a", {held}), "a: discard 1.1, a: lease 600000");
}

TEST_F(ManyHosts, RemembersTheLongestLeaseThatAHostMayHold) {
  set(pb::Manage::SET, "", "host_timeout", "5");
  pb::FromHost news;
  news.mutable_ping()->set_lease_ms(600'000);
  batch->host_reported("a", news);
  EXPECT_EQ(commit(), "a: lease 5000");
  restart_server();
  EXPECT_EQ(batch->hosts().at("a").description.lease_ms(), 600'000);
}

TEST_F(ManyHosts, TakesNoHostsWordOnAnothersJobOrSlot) {
  submit({});
  EXPECT_THAT(report(ended({1, 1}), "b"), HasSubstr("a host speaks only for its own jobs"));
  EXPECT_EQ(log, "refused a report of host b: job 1 does not run on host b");
  EXPECT_EQ(state(1), 'R');

  pb::HostDescription newcomer = snapshot_of("d").description();
  const auto check = [&] { batch->check_host(newcomer, "at-d"); };
  newcomer.mutable_slots(1)->set_queue("batch");
  EXPECT_THAT(check, refuses(Fault::unauthorized, "the default queue"));
  newcomer.mutable_slots(0)->set_name("a-high");
  EXPECT_THAT(check, refuses(Fault::unauthorized, "host a has a slot a-high already"));
  newcomer = snapshot_of("a").description();
  newcomer.set_incarnation("a clone's");
  EXPECT_THAT(check, refuses(Fault::unauthorized, "another machine is host a"));
}

TEST_F(ManyHosts, KeepsAHostThatReloadsIntoAnothersSlotNameWithoutThatSlot) {
  submit({});
  pb::FromHost reloaded = snapshot_of("a");
  reloaded.mutable_description()->mutable_slots(0)->set_name("b-high");
  *reloaded.add_runs() = running;
  batch->host_disconnected("a", "a reload");
  batch->check_host(reloaded.description(), "at-a");
  batch->host_connected(reloaded, "at-a");
  EXPECT_EQ(commit(), "a: lease 600000");
  EXPECT_EQ(batch->find_node("b-high").host.name(), "b");
  EXPECT_THAT(batch->hosts().at("a").description.warnings(0),
              HasSubstr("host b has a slot b-high"));
}

TEST_F(ManyHosts, KeepsAnOwnersJobsOnItsOwnHostsEvenBeforeTheyJoin) {
  alice.groups = {"lab", "late"};
  add_owner("lab", "b");
  add_owner("late", "z");
  EXPECT_EQ(submit({}, "lab"), "b: start 1.1");
  EXPECT_THAT([&] { submit({}, "late"); }, refuses(Fault::exceeds_limits, "no node serves"));
  EXPECT_THAT([&] { add_owner("late", "b"); }, refuses(Fault::bad_value, "both lab and late"));
  EXPECT_THAT([&] { add_owner("batch", "c"); }, refuses(Fault::queue_exists, "--queue"));
  EXPECT_THAT([&] { command(pb::HostCommand::STOP_LENDING, "a", alice); },
              refuses(Fault::unauthorized, "not an owner of host a"));
  alice.groups.clear();
  EXPECT_THAT([&] { submit({}, "lab"); }, refuses(Fault::unauthorized, "groups lab"));
}

TEST_F(ManyHosts, GivesEachCallerTheRightsOfTheirLists) {
  const auto from = [](Caller caller, const std::string& principal = "") {
    caller.from = Caller::From::network;
    caller.host = "login";
    caller.principal = principal;
    return caller;
  };
  const Settings& settings = batch->settings();
  const Caller visitor = from({}, "eve@OTHER.ORG");
  EXPECT_THAT([&] { check_admitted(settings, visitor); },
              refuses(Fault::unauthorized, "acl_principals"));
  set(pb::Manage::SET, "", "acl_principals", "*@SITE.ORG, *@OTHER.ORG");
  set(pb::Manage::SET, "", "acl_submitters", "*@SITE.ORG");
  check_admitted(settings, visitor);
  batch->submit(job_for(), from(alice, "alice@SITE.ORG"));
  // The other realm's alice may map to the same account, and still only looks.
  EXPECT_THAT([&] { batch->remove("1", from(alice, "alice@OTHER.ORG")); },
              refuses(Fault::unauthorized, "may look, but not"));
  EXPECT_THAT([&] { batch->submit(job_for(), {0, "root"}); },
              refuses(Fault::bad_user, "acl_roots"));
  set(pb::Manage::SET, "", "acl_user_enable", "True");
  EXPECT_THAT([&] { check_admitted(settings, from(alice)); },
              refuses(Fault::unauthorized, "without Kerberos"));

  EXPECT_FALSE(is_operator(settings, from({0, "root"})));
  set(pb::Manage::SET, "", "operators", "bob@login");
  Caller bob = from({1001, "bob"});
  set(pb::Manage::SET, "batch", "started", "False", bob);
  command(pb::HostCommand::DRAIN, "a", bob);
  EXPECT_THAT([&] { set(pb::Manage::SET, "", "Managers", "bob", bob); },
              refuses(Fault::unauthorized));
  EXPECT_THAT([&] { set(pb::Manage::SET, "", "managers.", "bob", bob); },
              refuses(Fault::unknown_attribute));
  EXPECT_THAT([&] { command(pb::HostCommand::REVOKE, "a", bob); }, refuses(Fault::unauthorized));
  bob.from = Caller::From::job;
  EXPECT_FALSE(is_operator(settings, bob));
}

TEST_F(ManyHosts, KeepsTheRulesForUsersImagesFromOperators) {
  set(pb::Manage::SET, "", "operators", "alice@*");
  set(pb::Manage::SET, "", "move_after", "0", alice);
  EXPECT_THAT([&] { set(pb::Manage::SET, "", "user_images", "all", alice); },
              refuses(Fault::unauthorized, "only a manager"));
}

TEST_F(ManyHosts, MovesAGuestThatHasStoodStillLongerThanItHasRun) {
  set(pb::Manage::SET, "owner", "acl_users", "alice");
  EXPECT_EQ(submit({{"walltime", "100:00:00"}}), "a: start 1.1");
  submit({{"walltime", "50:00:00"}, {"host", "a"}}, "owner");
  Report stopped = in_phase(Report::STOPPED);
  stopped.set_walltime_ms(Milliseconds(3h).count());
  report(stopped, "a");
  EXPECT_EQ(wait(2h), "");
  EXPECT_EQ(wait(1h), "a: abort 1.1");
  EXPECT_EQ(report(killed(), "a"), "a: forget 1.1, b: start 1.2");
  EXPECT_THAT(batch->jobs().at(1).record.requeue_reasons(0), HasSubstr("will finish sooner"));
}

TEST_F(ManyHosts, LeavesAStoppedGuestWhoseOwnerIsAboutToGo) {
  set(pb::Manage::SET, "owner", "acl_users", "alice");
  submit({});
  submit({{"walltime", "04:00:00"}, {"host", "a"}}, "owner");
  Report owner = in_phase(Report::RUNNING);
  owner.mutable_run()->set_job(2);
  report(owner, "a");
  Report stopped = in_phase(Report::STOPPED);
  stopped.set_walltime_ms(Milliseconds(3h).count());
  report(stopped, "a");
  EXPECT_EQ(wait(3h), "");
}

TEST_F(ManyHosts, KeepsWhatARunHadUsedWhenItsHostHasForgotten) {
  submit({});
  Report later = running;
  later.set_walltime_ms(Milliseconds(72h).count());
  report(later, "a");
  batch->set_holds("1", "u", true, alice);
  report(ended({1, 1}, Report::LOST), "a");
  EXPECT_EQ(batch->jobs().at(1).first_part().report().walltime_ms(), later.walltime_ms());
}

TEST_F(ManyHosts, RemembersWhatUsersHaveUsedAcrossARestart) {
  submit({{"ncpus", "2"}});
  wait(100s);
  report(ended({1, 1}), "a");
  restart_server();
  EXPECT_NEAR(batch->scheduler().usage().used(scheduler::Scope::user, "alice", now), 200, 0.1);
}

TEST_F(ManyHosts, FlagJobsAFewAtATimeWithoutAForecast) {
  set(pb::Manage::SET, "", "scheduling", "False");
  set(pb::Manage::SET, "", "flag_wait_after", "60");
  submit({{"nodes", "c"}});
  for (int count = 0; count < 250; ++count) batch->submit(job_for(), alice);
  wait(61s);
  submit({});
  batch->remove_host("c");
  const JobNumber next = batch->flag_jobs_from(0);
  EXPECT_EQ(batch->jobs().at(next).record.flag(), "");
  EXPECT_EQ(batch->flag_jobs_from(next), 0);
  EXPECT_EQ(batch->jobs().at(1).record.flag(), "never");
  EXPECT_EQ(batch->jobs().at(251).record.flag(), "long");
  EXPECT_EQ(batch->jobs().at(252).record.flag(), "");
}

}  // namespace
}  // namespace sublet::server
