// The site's hooks, the accounting log and `sublet usage`, on real clusters.
#include "common/os/pid_file.hpp"
#include "common/wire/client.hpp"
#include "tests/cluster/two_hosts.hpp"
#include "tests/support/munge.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

template <class Base>
class Site : public Base {
 protected:
  void qmgr(const std::string& commands) const { this->shell("qmgr -c " + shell_quote(commands)); }

  // The script runs in the test's directory.
  void use_hook(const std::string& attribute, const std::string& script) const {
    this->write("hook", fmt::format("#!/bin/sh\ncd {}\n{}\n", this->directory().string(), script));
    this->shell(fmt::format(
        "mkdir -p $HOME && install -m 700 hook $HOME/{0} && qmgr -c \"set server {0} = $HOME/{0}\"",
        attribute));
  }

  void await_output(const std::string& command, const std::string& text) const {
    wait_until(fmt::format("`{}` prints {}", command, text),
               [&] { return this->attempt(command).output.find(text) != std::string::npos; });
  }

  void expect_refused(const std::string& command, const std::string& words) const {
    const os::Finished refused = this->attempt(command);
    EXPECT_NE(refused.status, 0) << command;
    EXPECT_THAT(refused.output, HasSubstr(words));
  }

  // A figure of the one row.
  double usage(const std::string& options, const std::string& key) const {
    const std::string json = this->shell("sublet usage --json " + options);
    const auto found = json.find(fmt::format("\"{}\": ", key));
    if (found == std::string::npos) fail("there is no {} in {}", key, json);
    return std::stod(json.substr(found + key.size() + 4));
  }
};

class OneHost : public Site<ClusterTest> {
 protected:
  std::string start_job(const std::string& options = "") const {
    std::string job = submit("touch $PBS_JOBID.started\n" + wait_at("end"), options);
    await_file(job + ".started");
    return job;
  }

  static pb::Request held_job() {
    pb::Request request;
    pb::JobOptions& options = *request.mutable_submit()->mutable_options();
    options.set_name("job");
    options.set_submit_directory("/");
    options.set_hold(true);
    return request;
  }
  wire::Client client() const { return wire::Client(os::ClusterDir(cluster_dir())); }

  void restart_server() const {
    kill_daemon("server");
    wait_until("the server is dead",
               [&] { return !os::pid_file_holder(cluster_dir() / "server.pid"); });
    shell("sublet up");
  }

  // The types of the job's records, as "QSE".
  static std::string types_of(const std::string& job) {
    return fmt::format("cat cluster/server/accounting/2* | awk -F';' '$3==\"{}\" {{printf $2}}'",
                       job);
  }
  void await_types(const std::string& job, const std::string& types) const {
    await_output(types_of(job), types);
    EXPECT_EQ(shell(types_of(job)), types);
  }
};

using SubmitHook = OneHost;
using EventHooks = OneHost;
using Accounting = OneHost;
using AccountingOnTwoHosts = Site<TwoHostsTest>;

TEST_F(SubmitHook, AcceptsChangesAndRefuses) {
  up("--cpus 2");
  use_hook("submit_hook", "cat >input\n" + os::read_file(SUBLET_SOURCE "/examples/hooks/submit"));
  expect_refused("echo true | qsub -l gpus=1",
                 "refused the job: a job with GPUs needs a time limit");
  const std::string qsub_long = "echo 'echo \"hi\"' | qsub -h -A x -l walltime=48:00:00";
  expect_refused(qsub_long, "(the site's submit hook changed queue from batch to long)");
  EXPECT_THAT(read("input"), AllOf(HasSubstr(R"("script":"echo \"hi\"\n")"),
                                   HasSubstr(R"("resources":{"walltime":"48:00:00"})")));
  qmgr("create queue long; set queue long enabled = True");
  EXPECT_THAT(shell(qsub_long), AllOf(HasSubstr("qsub: jobs of over a day run in the queue long"),
                                      HasSubstr("changed queue from batch to long")));
  EXPECT_EQ(attribute("1", "queue"), "long");
  EXPECT_EQ(attribute(submit("true", "-h"), "Account_Name"), shell("id -gn"));

  use_hook("submit_hook", R"(printf %s '{"hold": "operator", "script": "#!/bin/sh\necho other"}')");
  const std::string held = submit("true");
  EXPECT_EQ(attribute(held, "Hold_Types"), "o");
  shell("qrls -h o " + held);
  EXPECT_EQ(exit_status(held), "0");
  EXPECT_EQ(output(held), "other\n");
}

TEST_F(SubmitHook, ThatFailsRefusesUnlessTheSiteSaysOtherwise) {
  up("--cpus 1");
  use_hook("submit_hook", "exec sleep 9871");
  qmgr("set server submit_hook_timeout = 1");
  expect_refused("echo true | qsub", "was killed after 1 s");
  EXPECT_FALSE(runs("sleep 9871"));
  qmgr("set server submit_hook_timeout = 600");
  shell("chmod 777 $HOME/submit_hook");
  expect_refused("echo true | qsub", "others can write");
  for (const char* name : {"submit_hook", "Job_Hook", "slot_hook"})
    expect_refused(fmt::format("qmgr -c \"set server {} = $HOME/submit_hook\"", name),
                   "chmod go-w");
  qmgr("set server submit_hook_on_failure = accept");
  submit("true", "-h");
  EXPECT_THAT(read("cluster/server.log"), HasSubstr("submit_hook was not run"));
}

TEST_F(SubmitHook, IsNotForManagersToChooseAndLetsNoUserHoldUpAnother) {
  REQUIRE_ROOT();
  up("--cpus 1");
  qmgr("set server managers = alice, operators = bob, submit_hook_timeout = 600");
  use_hook("submit_hook", "[ $SUBLET_USER = bob ] && exit\necho in >>entered\n" + wait_at("judge"));
  become("alice");
  for (const char* name : {"submit_hook", "job_hook", "slot_hook"})
    expect_refused(fmt::format("qmgr -c 'set server {} = /bin/true'", name), "server's user");
  shell("for i in $(seq 20); do echo true | qsub -h >>flood 2>&1 & done");
  await_output("wc -l <entered", "4");
  become("bob");
  expect_refused("qmgr -c 'unset server submit_hook'", "only a manager");
  EXPECT_EQ(submit("true", "-h"), "1.testhost");
  open_gate("judge");
  await_output("grep -c testhost flood", "20");
}

TEST_F(SubmitHook, MakesOneJobOfARequestThatIsRepeatedAfterACrash) {
  up("--cpus 1");
  qmgr("set server submit_hook_timeout = 600");
  use_hook("submit_hook", "[ -e entered ] && exit\ntouch entered\nexec sleep 9872");
  shell("echo true | qsub -h >id 2>/dev/null &");
  await_output("pgrep -xf 'sleep 9872' -c", "1");
  restart_server();
  await_output("cat id", "1.");
  EXPECT_EQ(shell("qstat | grep -c STDIN"), "1");
  wait_until("the first hook has gone", [&] { return !runs("sleep 9872"); });
}

TEST_F(SubmitHook, SeesDryRunsButNotARequestThatHasItsJob) {
  up("--cpus 1");
  use_hook("submit_hook", "[ -e seen ] && echo dry=$SUBLET_DRY_RUN && exit 1\ntouch seen");
  pb::Request request = held_job();
  request.mutable_submit()->set_request_id(42);
  const std::string job = client().call(request).job_id();
  EXPECT_EQ(client().call(request).job_id(), job);
  pb::Request dry;
  *dry.mutable_dry_run() = request.submit();
  EXPECT_THAT([&] { client().call(dry); }, refuses(Fault::other, "dry=true"));
}

TEST_F(SubmitHook, JudgesAnOwnersJobWhileItRunsEvenAcrossACrash) {
  up("--cpus 1");
  const std::string guest = start_job();
  qmgr("set server submit_hook_timeout = 600");
  use_hook("submit_hook",
           "[ $SUBLET_NAME = lucky ] && exit 3\n" + wait_at("judge") + "echo not today; exit 1");
  const std::string owner = start_job("-q owner");
  await_state(guest, "S");
  restart_server();
  open_gate("judge");
  EXPECT_EQ(await_state(owner, "C")["comment"], "Deleted by the site's submit hook: not today");
  await_types(owner, "QSDE");
  await_state(guest, "R");

  const std::string lucky = start_job("-q owner -N lucky");
  await_output("cat cluster/server.log", "which is kept");
  await_state(lucky, "R");
}

TEST_F(EventHooks, HearOfEverythingInOrderAndDelayNothing) {
  up("--cpus 1");
  qmgr("set server event_hook_timeout = 600");
  use_hook("job_hook", wait_at("listen") +
                           "echo $SUBLET_JOB_ID $SUBLET_EVENT $SUBLET_EXIT_STATUS >>events\n"
                           "nice >nice; cat >last");
  use_hook("slot_hook", "echo $SUBLET_SLOT $SUBLET_PREVIOUS_STATE $SUBLET_STATE >>slots; exit 4");
  const std::string guest = start_job("-A physics");
  submit(wait_at("back") + "exit 3", "-q owner");
  await_state(guest, "S");
  open_gate("back");
  await_state(guest, "R");
  open_gate("end");
  await_state(guest, "C");
  EXPECT_THAT(shell("qmgr -c 'list server'"), HasSubstr("Run:1 Failed:0 Waiting:7 Dropped:0"));
  EXPECT_THAT(shell("qmgr -c 'print server'"), Not(HasSubstr("hook_status")));

  open_gate("listen");
  await_output("cat last", R"("exit_status":0)");
  EXPECT_EQ(shell("grep ^1 events | cut -d' ' -f2- | xargs"),
            "queued started preempted resumed ended 0");
  EXPECT_EQ(shell("grep ^2 events | cut -d' ' -f2- | xargs"), "queued started ended 3");
  EXPECT_THAT(read("last"),
              AllOf(HasSubstr(R"("account":"physics")"), HasSubstr(R"("guest":true)")));
  EXPECT_EQ(read("nice"), "19\n");
  await_output("cat slots", "running-preemptible preempted");
  await_output("cat cluster/server.log", "slot_hook exited with 4");
}

TEST_F(Accounting, RecordsEveryKindOfEvent) {
  up("--cpus 1 --preempt requeue");
  const std::string guest = start_job();
  const std::string owner = submit("true", "-q owner");
  await_types(guest, "QSRS");
  open_gate("end");
  const std::string deleted = submit("true", "-h");
  const std::string late = submit("sleep 600", "-l walltime=1");
  shell("qdel " + deleted);
  await_types(owner, "QSE");
  await_types(guest, "QSRSE");
  await_types(deleted, "QD");
  await_types(late, "QSAE");
  const std::string log = shell("cat cluster/server/accounting/*");
  EXPECT_THAT(log,
              ContainsRegex("^[0-9]{2}/[0-9]{2}/[0-9]{4} [0-9:]{8};Q;1\\.[^;]+;queue=batch\n"));
  EXPECT_THAT(log, AllOf(HasSubstr("Exit_status=-11"), HasSubstr(";requestor="),
                         HasSubstr("sublet.guest=1 sublet.host_owner=owner")));
  EXPECT_EQ(usage("", "jobs"), 3);
  EXPECT_GT(usage("", "lost_cpu_hours"), 0);
  EXPECT_GT(usage("--by owner owner", "own_cpu_hours"), 0);
  EXPECT_THAT(shell("sublet usage --until 2001-01-01"), HasSubstr("No usage"));
  expect_refused("sublet usage --since 2025-02-30", "is no date");
}

TEST_F(Accounting, ClosesEveryAttemptThatFailsToStart) {
  up("--cpus 1");
  await_types(submit("true", "-S /no/such/shell"), "QSRSRSR");
}

TEST_F(Accounting, NeitherLosesNorDoublesARecordWhenTheServerIsKilled) {
  up("--cpus 4");
  shell(
      "(until [ -e enough ]; do echo true | qsub -o /dev/null -j oe >>ids; done; touch quiet) "
      ">/dev/null 2>&1 &");
  for (int round = 0; round < 4; ++round) {
    const std::size_t before = read("ids").size();
    wait_until("more jobs are in", [&] { return read("ids").size() > before + 30; });
    restart_server();
  }
  open_gate("enough");
  await_file("quiet");
  const std::string ids = read("ids");
  for (const std::string_view job : words(ids)) await_types(std::string(job), "QSE");
}

TEST_F(Accounting, OutlastsAFullDiskAndRemovesOldDays) {
  REQUIRE_ROOT();
  shell(
      "mkdir -p small cluster/server && mount -t tmpfs -o size=16k none small && "
      "ln -s $PWD/small cluster/server/accounting && touch small/19990101 small/notes && "
      "! cat /dev/zero >small/filler");
  up("--cpus 1");
  const std::string job = submit("true");
  await_state(job, "C");
  await_output("cat cluster/server.log", "No space left");
  restart_server();
  EXPECT_EQ(usage("", "jobs"), 1);
  shell("rm small/filler");
  await_types(job, "QSE");
  qmgr("set server accounting_keep_days = 1");
  wait_until("the old day has gone", [&] { return !exists(directory() / "small/19990101"); });
  EXPECT_EQ(shell(types_of(job)), "QSE");
  shell("test -e small/notes && sublet down && umount small");
}

TEST_F(AccountingOnTwoHosts, ShowsWhatOwnersLendAndBorrowToThoseWhoMaySee) {
  REQUIRE(os::find_program("munged"), "install munge");
  const Munge munge(directory() / "munge", 'a');
  const std::string by_munge = " --munge-socket " + munge.socket().string();
  init_server(by_munge);
  for (const char* machine : {"n1", "n2", "login"}) add_machine(machine);
  for (const char* host : {"n1", "n2"}) join(host, "--cpus 2");
  join("login", "--login" + by_munge);
  on("login");
  become("alice");
  as_root("sublet owner add lab n1 && sublet owner add bob n2");
  start_job("-l nodes=n2-guest:ppn=2");
  wait_until("the running job counts",
             [&] { return usage("--by owner bob", "lent_cpu_hours") > 0; });
  open_gate("end");
  await_state("1", "C");
  const double used = usage("alice", "cpu_hours");
  EXPECT_EQ(usage("--by owner bob", "lent_cpu_hours"), used);
  EXPECT_EQ(usage("--by owner lab", "borrowed_cpu_hours"), used);
  EXPECT_EQ(usage("--by owner lab", "lent_cpu_hours"), 0);

  as_root("qmgr -c 'set server query_other_jobs = False'");
  EXPECT_THAT(shell("sublet usage"), HasSubstr("alice"));
  become("bob");
  EXPECT_THAT(shell("sublet usage; sublet usage --by group"), Not(HasSubstr("alice")));
  EXPECT_THAT(shell("sublet usage --by owner"), AllOf(HasSubstr("bob"), Not(HasSubstr("lab"))));
  expect_refused("sublet usage alice", "query_other_jobs");
}

}  // namespace
}  // namespace sublet::test
