#include "server-integration/batch/batch.hpp"
#include "server-integration/store/sqlite_store.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::server {
namespace {

class SqliteStoreTest : public testing::Test {
 protected:
  static Changes add_job(JobNumber number, const std::string& script) {
    Changes changes;
    changes.jobs[number].set_number(number);
    changes.new_jobs[number].script = script;
    return changes;
  }

  std::uint64_t texts() const {
    sqlite::Database database(file);
    sqlite::Query count = database.query("SELECT count(*) FROM texts");
    count.step();
    return count.number(0);
  }

  test::TemporaryDirectory directory;
  os::Path file = directory.path() / "store.db";
};

TEST_F(SqliteStoreTest, KeepsASharedScriptOnceAndForAsLongAsAJobNeedsIt) {
  SqliteStore store(file);
  const std::string script("'; DROP TABLE jobs; --\0\xff", 24);
  store.commit({add_job(1, script), add_job(2, script)});
  EXPECT_EQ(texts(), 2);  // with the environment
  store.commit({{.erased_jobs = {1}}});
  EXPECT_EQ(store.contents(2, true).value().script, script);
  EXPECT_FALSE(store.contents(1, true));
  store.commit({{.erased_jobs = {2}}});
  EXPECT_EQ(texts(), 0);
}

TEST_F(SqliteStoreTest, RefusesANewerFormatUntouched) {
  sqlite::Database(file).execute("PRAGMA user_version = 999");
  const std::string before = os::read_file(file);
  EXPECT_THAT([&] { SqliteStore{file}; }, test::refuses(Fault::other, "upgrade Sublet"));
  EXPECT_EQ(os::read_file(file), before);
}

// The sample is a dump of a real cluster's store, and must never be regenerated.
TEST_F(SqliteStoreTest, OpensFormatOne) {
  sqlite::Database(file).execute(
      os::read_file(SUBLET_SOURCE "/tests/unit/store-format-1.sql").c_str());
  SqliteStore store(file);
  const Batch batch(store.load(), {"another-name"}, {}, {});
  EXPECT_EQ(batch.settings().job_id(1), "1.head");
  EXPECT_EQ(batch.settings().queue("owner").text("acl_users"), "alice");
  EXPECT_EQ(batch.find_node("head-guest").description().preempt(), "freeze");
  EXPECT_EQ(batch.find_job("1").record.exit_status(), 3);
  EXPECT_EQ(batch.find_job("2").state(), 'R');
  EXPECT_EQ(batch.find_job("2").first_part().exec_host(), "head-guest");
  EXPECT_EQ(batch.part_on("head", {2, 1}), 0);
  EXPECT_EQ(batch.cluster().hosts.at("head").load.slots[1].cpus, 1);
  EXPECT_EQ(batch.find_job("3").state(), 'H');
  const JobContents held = store.contents(3, true).value();
  EXPECT_EQ(held.script, "echo held\n");
  EXPECT_EQ(resources_of(held.details.options()).at("walltime"), "01:30:00");
}

TEST_F(SqliteStoreTest, OpensFormatTwo) {
  sqlite::Database(file).execute(
      os::read_file(SUBLET_SOURCE "/tests/unit/store-format-2.sql").c_str());
  SqliteStore store(file);
  const Batch batch(store.load(), {"another-name"}, {}, {});
  EXPECT_TRUE(batch.settings().node("head-guest").flag("no_multinode_jobs"));
  EXPECT_EQ(batch.find_job("1").record.exit_status(), 3);
  EXPECT_EQ(batch.find_job("2").state(), 'H');
  const JobContents held = contents_of(reader_of(store, true), batch.find_job("2").record).value();
  EXPECT_EQ(held.script, "echo held\n");
  EXPECT_EQ(resources_of(held.details.options()).at("mem"), "20mb");
}

}  // namespace
}  // namespace sublet::server
