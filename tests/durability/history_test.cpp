// Finished jobs, and the logs.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <unistd.h>

#include "common/os/log.hpp"
#include "server-integration/views/job_views.hpp"
#include "tests/support/cluster.hpp"
#include "tests/unit/life_cycle.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

class History : public LifeCycleTest {
 protected:
  History() {
    restart_server();
    pb::FromHost snapshot;
    pb::HostDescription& host = *snapshot.mutable_description();
    host.set_name("host");
    host.set_cpus(1);
    host.set_sharing("whole");
    host.add_slots()->set_name("slot");
    host.mutable_slots(0)->set_priority("normal");
    batch->host_connected(snapshot, "");
  }

  void add_finished(int count) {
    for (; count > 0; --count)
      batch->remove(std::to_string(batch->submit(job(), alice).job), alice);
    commit();
  }

  static pb::Submit job() {
    pb::Submit request = job_for();
    request.mutable_options()->set_hold(true);
    return request;
  }

  std::vector<std::string> listed(pb::ListJobs query, const Caller& caller) {
    std::vector<std::string> ids;
    query.set_full(true);
    do {
      const pb::JobPage page = list_history(*batch, query, caller, reader_of(store),
                                            std::bind_front(&Store::history, &store));
      for (const pb::JobSummary& each : page.jobs()) ids.push_back(each.id());
      query.set_cursor(page.cursor());
    } while (query.cursor() != 0);
    return ids;
  }

  std::vector<std::string> listed(const std::string& id = "") {
    pb::ListJobs query;
    query.set_job(id);
    return listed(query, alice);
  }
};

TEST_F(History, HasFinishedJobsFromTheirEndUntilItExpires) {
  add_finished(1);
  batch->submit(job(), alice);
  wait(301s);
  EXPECT_FALSE(batch->jobs().contains(1));
  add_finished(1);
  restart_server();
  EXPECT_THAT(listed(), ElementsAre("1.head", "3.head"));
  EXPECT_THAT(listed("1.head"), ElementsAre("1.head"));
  EXPECT_THAT(listed("2"), ElementsAre("2.head"));
  EXPECT_THAT([&] { listed("1.elsewhere"); }, test::refuses(Fault::unknown_job));

  wait(std::chrono::days(7) - 300s);
  EXPECT_THAT(listed(), ElementsAre("3.head"));
  EXPECT_THAT([&] { listed("1"); }, test::refuses(Fault::unknown_job));
  EXPECT_EQ(store.history(0, 10).size(), 1);
}

TEST_F(History, ComesInPagesWithEachJobOnce) {
  add_finished(600);
  wait(301s);
  add_finished(600);
  const std::vector<std::string> ids = listed();
  ASSERT_EQ(ids.size(), 1200);
  for (std::size_t index = 0; index < ids.size(); ++index)
    ASSERT_EQ(ids[index], fmt::format("{}.head", index + 1));
}

TEST_F(History, IsAsPrivateAsTheQueueAndCanBeSwitchedOff) {
  set(pb::Manage::SET, "", "query_other_jobs", "False");
  add_finished(1);
  wait(301s);
  pb::ListJobs query;
  EXPECT_THAT(listed(query, {1001, "bob"}), IsEmpty());
  query.set_job("1");
  EXPECT_THAT([&] { listed(query, {1001, "bob"}); }, test::refuses(Fault::unauthorized));
  set(pb::Manage::SET, "", "keep_history", "0");
  add_finished(1);
  wait(301s);
  EXPECT_THAT(store.history(0, 10), IsEmpty());
}

using FinishedJobs = test::ClusterTest;

TEST_F(FinishedJobs, AreFoundByQstatAndInOlderLogs) {
  up();
  shell("qmgr -c 'set server keep_completed = 0'");
  const std::string job = submit("exit 3");
  test::wait_until("it has left the list", [&] { return attempt("qstat " + job).status == 153; });
  EXPECT_THAT(shell("qstat -H"), testing::ContainsRegex(job + ".* C "));
  EXPECT_THAT(shell("qstat -H -f " + job), testing::HasSubstr("exit_status = 3"));
  shell("mv cluster/server.log cluster/server.log.2");
  EXPECT_THAT(shell("tracejob -a -m " + job), testing::HasSubstr("submitted by"));
}

TEST(Logs, AreRotatedAndLoseNoLineUntilTheOldestGoes) {
  const test::TemporaryDirectory directory;
  const std::string file = directory.path() / "daemon.log";
  const os::Fd before(::dup(STDERR_FILENO));
  ::dup2(os::open_file(file, O_WRONLY | O_CREAT | O_APPEND).get(), STDERR_FILENO);
  log::rotate(file, 1000);
  for (int line = 0; line < 500; ++line) log::info("line {}", line);
  log::rotate("");
  ::dup2(before.get(), STDERR_FILENO);

  std::string all;
  for (int age = log::older_files; age > 0; --age) all += os::read_file(log::older_file(file, age));
  all += os::read_file(file);
  EXPECT_LT(all.size(), 5500);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(directory.path()), {}), 5);
  const auto lines = split(trim(all), '\n');
  for (std::size_t index = 0; index < lines.size(); ++index)
    ASSERT_TRUE(lines[index].ends_with(fmt::format("line {}", 500 - lines.size() + index)));
}

}  // namespace
}  // namespace sublet::server
