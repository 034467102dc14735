#include "server-integration/batch/batch.hpp"
#include "server-integration/store/sqlite_store.hpp"
#include "tests/unit/helpers.hpp"

namespace sublet::server {
namespace {

class SqliteStoreTest : public testing::Test {
 protected:
  test::TemporaryDirectory directory;
  os::Path file = directory.path() / "store.db";
};

TEST_F(SqliteStoreTest, KeepsItsLogShortUnderCommitsWithoutAPause) {
  SqliteStore store(file);
  for (int round = 0; round < 1000; ++round) {
    Changes changes;
    changes.entries[{"kind", "name"}] = std::string(100 * kibibyte, static_cast<char>(round));
    store.commit({changes});
  }
  EXPECT_LT(file_size(directory.path() / "store.db-wal"), 50 * mebibyte);
  EXPECT_EQ(SqliteStore(file).load().entries.at({"kind", "name"})[0], static_cast<char>(999));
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

TEST_F(SqliteStoreTest, OpensFormatThree) {
  sqlite::Database(file).execute(
      os::read_file(SUBLET_SOURCE "/tests/unit/store-format-3.sql").c_str());
  SqliteStore store(file);
  const Batch batch(store.load(), {"another-name"}, {}, {});

  EXPECT_EQ(batch.find_job("1").record.exit_status(), 3);
  EXPECT_EQ(batch.find_job("2[5]").record.holds(), "u");
  EXPECT_EQ(batch.find_job("2[4]").record.holds(), "uo");
  EXPECT_TRUE(batch.find_job("3").awaits_others());
  EXPECT_EQ(contents_of(reader_of(store, true), batch.find_job("2[4]").record).value().script,
            "echo task\n");
}

TEST_F(SqliteStoreTest, AMigrationThatFailsLeavesTheOldFormatWhole) {
  sqlite::Database database(file);
  database.execute(os::read_file(SUBLET_SOURCE "/tests/unit/store-format-1.sql").c_str());
  database.execute("CREATE TABLE history (in_the_way)");
  EXPECT_THAT([&] { SqliteStore{file}; }, test::refuses(Fault::other, "history"));
  database.execute("DROP TABLE history");
  EXPECT_EQ(SqliteStore(file).load().jobs.size(), 3);
}

}  // namespace
}  // namespace sublet::server
