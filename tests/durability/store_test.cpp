// One suite for both kinds of store.
#include <gmock/gmock.h>

#include "server-integration/store/postgres_store.hpp"
#include "server-integration/store/sqlite_store.hpp"
#include "tests/durability/postgres.hpp"
#include "tests/support/sandbox.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::server {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;
using testing::IsEmpty;

std::string awkward() { return "'; DROP TABLE jobs; --\\x\0\xff"s; }

Changes add_job(JobNumber number, const std::string& script) {
  Changes changes;
  changes.jobs[number].set_number(number);
  changes.jobs[number].set_walltime_s(0);
  changes.jobs[number].set_completed_at(static_cast<std::int64_t>(array_of(number)));
  if (is_task(number)) return changes;
  changes.new_jobs[number].script = script;
  changes.new_jobs[number].details.set_shell(fmt::format("shell{}", number));
  return changes;
}

Changes retire(JobNumber number) { return {.retired_jobs = {{number, Time(array_of(number))}}}; }

std::vector<JobNumber> numbers_of(const auto& jobs) {
  std::vector<JobNumber> numbers(jobs.size());
  std::ranges::transform(jobs, numbers.begin(), &pb::JobRecord::number);
  return numbers;
}

void fill(Store& store) {
  Changes changes{Counters{7, 9}, pb::ServerRecord()};
  changes.server->set_name("head");
  changes.hosts["n1"].emplace().set_cpus(4);
  changes.hosts["n1"]->set_name("n1");
  changes.entries[{"kind", awkward()}] = awkward();
  changes.entries[{"kind", ""}] = "";
  Changes job = add_job(1, awkward());
  job.new_jobs[1].environment.add_variables()->set_value(awkward());
  store.commit({changes, job, add_job(task_of(1, 0), ""), add_job(2, "past"), retire(2)});
}

void expect_filled(Store& store) {
  const StoredCluster stored = store.load();
  EXPECT_EQ(stored.counters.epoch, 7);
  EXPECT_EQ(stored.counters.next_job, 9);
  EXPECT_EQ(stored.server.value().name(), "head");
  EXPECT_EQ(stored.hosts.at(0).cpus(), 4);
  EXPECT_EQ(stored.entries, (Entries{{{"kind", awkward()}, awkward()}, {{"kind", ""}, ""}}));
  EXPECT_THAT(numbers_of(stored.jobs), ElementsAre(1, task_of(1, 0)));
  EXPECT_EQ(store.contents(1, true).value().script, awkward());
  EXPECT_EQ(store.contents(1, false).value().script, "");
  EXPECT_EQ(store.contents(1, false).value().environment.variables(0).value(), awkward());
  EXPECT_THAT(numbers_of(store.history(0, 10)), ElementsAre(2));
  EXPECT_EQ(store.contents(2, true).value().details.shell(), "shell2");
}

class WithPostgres : public test::SandboxTest {
 protected:
  void TearDown() override {
    postgres.reset();
    SandboxTest::TearDown();
  }

  std::unique_ptr<PostgresStore> take_postgres() {
    if (!postgres) postgres.emplace(directory() / "postgres");
    auto store = std::make_unique<PostgresStore>(postgres->url());
    test::wait_until("the store is free", [&] { return store->try_to_take(); });
    return store;
  }

  std::optional<test::Postgres> postgres;
};

class EachStore : public WithPostgres, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    WithPostgres::SetUp();
    REQUIRE(is_sqlite() || test::Postgres::find_programs(), "install postgresql");
  }

  static bool is_sqlite() { return GetParam() == "SQLite"; }
  os::Path file() const { return directory() / "store.db"; }

  std::unique_ptr<Store> open() {
    if (is_sqlite()) return std::make_unique<SqliteStore>(file());
    return take_postgres();
  }

  std::uint64_t rows(const std::string& table) const {
    const std::string count = "SELECT count(*) FROM " + ((is_sqlite() ? "" : "sublet.") + table);
    if (!is_sqlite()) return std::stoull(postgres->sql(count));
    sqlite::Database database(file());
    sqlite::Query query = database.query(count.c_str());
    query.step();
    return query.number(0);
  }
};

TEST_P(EachStore, GivesBackAllThatItWasGivenAfterARestart) {
  EXPECT_FALSE(open()->load().server);
  fill(*open());
  expect_filled(*open());
}

TEST_P(EachStore, ReplacesAndErases) {
  const auto store = open();
  fill(*store);
  Changes changes{.erased_jobs = {task_of(1, 0)}};
  changes.jobs[1].set_number(1);
  changes.jobs[1].set_name("renamed");
  changes.hosts["n1"].reset();
  changes.entries[{"kind", awkward()}].reset();
  changes.entries[{"kind", ""}] = "new";
  store->commit({changes});

  const StoredCluster stored = store->load();
  EXPECT_THAT(stored.hosts, IsEmpty());
  EXPECT_EQ(stored.entries, (Entries{{{"kind", ""}, "new"}}));
  EXPECT_THAT(numbers_of(stored.jobs), ElementsAre(1));
  EXPECT_EQ(stored.jobs[0].name(), "renamed");
  EXPECT_EQ(store->contents(1, true).value().script, awkward());
}

TEST_P(EachStore, KeepsASharedScriptOnceAndForAsLongAsAJobNeedsIt) {
  const auto store = open();
  store->commit({add_job(1, awkward()), add_job(2, awkward()), add_job(3, "")});
  EXPECT_EQ(rows("texts"), 2);  // with the empty environment, which is also a script
  store->commit({{.erased_jobs = {1, 3}}});
  EXPECT_EQ(store->contents(2, true).value().script, awkward());
  EXPECT_EQ(rows("texts"), 2);
  EXPECT_FALSE(store->contents(1, true));
  store->commit({retire(2)});
  EXPECT_EQ(rows("texts"), 0);
}

TEST_P(EachStore, KeepsTheHistoryInTheOrderOfSubmissionUntilItExpires) {
  const auto store = open();
  for (const JobNumber job : {JobNumber{3}, task_of(2, 5), JobNumber{2}, JobNumber{1}})
    store->commit({add_job(job, "secret"), retire(job)});
  EXPECT_THAT(store->load().jobs, IsEmpty());
  EXPECT_THAT(numbers_of(store->history(0, 10)), ElementsAre(1, 2, task_of(2, 5), 3));
  EXPECT_THAT(numbers_of(store->history(2, 2)), ElementsAre(2, task_of(2, 5)));
  EXPECT_EQ(store->contents(3, true).value().script, "");
  store->commit({{.history_since = Time(3)}});
  EXPECT_THAT(numbers_of(store->history(0, 10)), ElementsAre(3));
  EXPECT_FALSE(store->contents(2, false));
}

TEST_P(EachStore, KeepsNothingOfATransactionThatFails) {
  const auto store = open();
  const Changes large = add_job(1, std::string(5 << 20, 'x'));
  EXPECT_THROW(store->commit({large, add_job(2, ""), add_job(2, "again")}), Error);
  store->commit({add_job(3, "")});
  EXPECT_THAT(numbers_of(store->load().jobs), ElementsAre(3));
}

TEST_P(EachStore, MovesWholeToTheOtherKind) {
  REQUIRE(test::Postgres::find_programs(), "install postgresql");
  const auto from = open();
  fill(*from);
  const auto to =
      is_sqlite() ? std::unique_ptr<Store>(take_postgres()) : std::make_unique<SqliteStore>(file());
  to->transact([&](const Store::Apply& apply) { from->dump(apply); });
  expect_filled(*to);
}

TEST_P(EachStore, RefusesANewerFormatUntouched) {
  fill(*open());
  const auto set_format = [this](int format) {
    if (is_sqlite())
      return sqlite::Database(file()).execute(
          fmt::format("PRAGMA user_version = {}", format).c_str());
    postgres->sql(fmt::format("UPDATE sublet.cluster SET format = {}", format));
  };
  set_format(999);
  const auto before = os::try_read_file(file());
  EXPECT_THAT([&] { open(); }, test::refuses(Fault::other, "upgrade Sublet"));
  EXPECT_EQ(os::try_read_file(file()), before);
  set_format(4);
  expect_filled(*open());
}

// The samples were dumped from stores that fill() had written, and must never be regenerated.
TEST_P(EachStore, OpensFormatFour) {
  const std::string sample = os::read_file(
      fmt::format(SUBLET_SOURCE "/tests/durability/store-format-4.{}.sql", lower_case(GetParam())));
  if (is_sqlite()) {
    sqlite::Database(file()).execute(sample.c_str());
  } else {
    postgres.emplace(directory() / "postgres").sql(sample);
  }
  expect_filled(*open());
}

INSTANTIATE_TEST_SUITE_P(Stores, EachStore, testing::Values("SQLite", "PostgreSQL"),
                         [](const auto& each) { return each.param; });

TEST_F(WithPostgres, OnlyOneServerHasTheStoreAndOneThatHasLostItWritesNothing) {
  REQUIRE(test::Postgres::find_programs(), "install postgresql");
  const auto first = take_postgres();
  PostgresStore second(postgres->url());
  EXPECT_FALSE(second.try_to_take());
  EXPECT_THROW(second.commit({add_job(1, "")}), Error);

  postgres->sql("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory'");
  test::wait_until("the second has it", [&] { return second.try_to_take(); });
  EXPECT_THROW(first->commit({add_job(2, "")}), StoreLost);
  EXPECT_THROW(first->is_ours(), StoreLost);
  EXPECT_THAT(second.load().jobs, IsEmpty());
}

}  // namespace
}  // namespace sublet::server
