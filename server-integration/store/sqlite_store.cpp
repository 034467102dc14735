#include "server-integration/store/sqlite_store.hpp"

#include <array>

#include "common/model/duration.hpp"

namespace sublet::server {
namespace {

constexpr std::uint64_t format_version = 3;

// The blobs are the messages of records.proto. Scripts and environments are in `texts`, once
// however many jobs share them. An array's task has only a record.
constexpr const char* schema = R"(
  BEGIN;
  CREATE TABLE cluster (epoch INTEGER NOT NULL, next_job INTEGER NOT NULL, record BLOB);
  INSERT INTO cluster VALUES (0, 1, NULL);
  CREATE TABLE hosts (name BLOB PRIMARY KEY, description BLOB NOT NULL);
  CREATE TABLE jobs (number INTEGER PRIMARY KEY, record BLOB NOT NULL, details BLOB NOT NULL,
                     script INTEGER NOT NULL, environment INTEGER NOT NULL);
  CREATE TABLE texts (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, bytes BLOB NOT NULL);
  CREATE INDEX texts_by_hash ON texts (hash);
  CREATE TABLE text_users (id INTEGER PRIMARY KEY, jobs INTEGER NOT NULL);
  PRAGMA user_version = 1;
  COMMIT;
)";

constexpr const char* from_format_1 = R"(
  BEGIN;
  CREATE TABLE entries (kind BLOB, name BLOB, record BLOB NOT NULL, PRIMARY KEY (kind, name));
  PRAGMA user_version = 2;
  COMMIT;
)";

template <class Message>
Message parse(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) {
    fail("the store holds a damaged {}", message.GetTypeName());
  }
  return message;
}

// Format 1 knew only jobs with one node. A record keeps that form on disk until it next changes.
void upgrade(pb::JobRecord& record) {
  if (record.attempt().old_host().empty()) return;
  pb::JobRecord::Attempt old = record.attempt();
  pb::JobRecord::Attempt& attempt = *record.mutable_attempt() = {};
  attempt.set_number(old.number());
  attempt.set_placed_at(old.placed_at());
  pb::JobRecord::Part& part = *attempt.add_parts();
  part.set_host(old.old_host());
  part.set_node(old.old_node());
  part.set_exec_host(old.old_node());
  part.set_incarnation(old.old_incarnation());
  part.set_reported_at(old.old_reported_at());
  part.mutable_report()->Swap(old.mutable_old_report());
  *part.mutable_demand() = record.needs(0).demand();
}

Seconds walltime_in(const pb::JobDetails& details) {
  for (const pb::Variable& resource : details.options().resources()) {
    if (resource.name() == "walltime") return parse_duration(resource.value());
  }
  return {};
}

std::uint64_t version_of(sqlite::Database& database) {
  sqlite::Query version = database.query("PRAGMA user_version");
  return version.step() ? version.number(0) : 0;
}

}  // namespace

SqliteStore::SqliteStore(const os::Path& file) : writer_(file), reader_(file) {
  const std::uint64_t version = version_of(writer_);
  if (version > format_version) {
    fail("the store {} has format {}, and this version of Sublet knows only {}; upgrade Sublet",
         file.string(), version, format_version);
  }
  writer_.execute("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL");
  if (version == 0) writer_.execute(schema);
  if (version <= 1) writer_.execute(from_format_1);
  // An older server would run an array as one job, and pass over dependencies.
  if (version <= 2) writer_.execute("PRAGMA user_version = 3");
}

StoredCluster SqliteStore::load() {
  StoredCluster stored;
  for (auto row = reader_.query("SELECT epoch, next_job, record FROM cluster"); row.step();) {
    stored.counters = {row.number(0), row.number(1)};
    if (!row.bytes(2).empty()) stored.server = parse<pb::ServerRecord>(row.bytes(2));
  }
  for (auto row = reader_.query("SELECT description FROM hosts"); row.step();) {
    stored.hosts.push_back(parse<pb::HostDescription>(row.bytes(0)));
  }
  for (auto row = reader_.query("SELECT record FROM jobs ORDER BY number"); row.step();) {
    upgrade(stored.jobs.emplace_back(parse<pb::JobRecord>(row.bytes(0))));
  }
  for (pb::JobRecord& record : stored.jobs) {
    if (record.has_walltime_s()) continue;
    if (const auto job = contents(record.number(), false))
      record.set_walltime_s(walltime_in(job->details).count());
  }
  for (auto row = reader_.query("SELECT kind, name, record FROM entries"); row.step();)
    stored.entries[{std::string(row.bytes(0)), std::string(row.bytes(1))}] = row.bytes(2);
  return stored;
}

std::optional<JobContents> SqliteStore::contents(JobNumber job, bool with_script) {
  auto row = reader_.query(
      "SELECT details, (SELECT bytes FROM texts WHERE id = script AND ?2),"
      " (SELECT bytes FROM texts WHERE id = environment) FROM jobs WHERE number = ?1",
      job, std::uint64_t{with_script ? 1U : 0U});
  if (!row.step()) return std::nullopt;
  return JobContents{parse<pb::JobDetails>(row.bytes(0)), std::string(row.bytes(1)),
                     parse<pb::Environment>(row.bytes(2))};
}

void SqliteStore::commit(const std::vector<Changes>& batch) {
  writer_.run("BEGIN IMMEDIATE");
  for (const Changes& changes : batch) apply(changes);
  writer_.run("COMMIT");
}

void SqliteStore::apply(const Changes& changes) {
  if (changes.counters) {
    writer_.run("UPDATE cluster SET epoch = ?, next_job = ?", changes.counters->epoch,
                changes.counters->next_job);
  }
  if (changes.server)
    writer_.run("UPDATE cluster SET record = ?", changes.server->SerializeAsString());
  for (const auto& [name, host] : changes.hosts) {
    writer_.run("DELETE FROM hosts WHERE name = ?", name);
    if (host) writer_.run("INSERT INTO hosts VALUES (?, ?)", name, host->SerializeAsString());
  }
  for (const auto& [number, record] : changes.jobs) {
    if (is_task(number)) {
      writer_.run("INSERT OR REPLACE INTO jobs VALUES (?, ?, '', 0, 0)", number,
                  record.SerializeAsString());
      continue;
    }
    const auto added = changes.new_jobs.find(number);
    if (added == changes.new_jobs.end()) {
      writer_.run("UPDATE jobs SET record = ? WHERE number = ?", record.SerializeAsString(),
                  number);
      continue;
    }
    const JobContents& job = added->second;
    writer_.run("INSERT INTO jobs VALUES (?, ?, ?, ?, ?)", number, record.SerializeAsString(),
                job.details.SerializeAsString(), share_text(job.script),
                share_text(job.environment.SerializeAsString()));
  }
  for (const JobNumber number : changes.erased_jobs) erase_job(number);
  for (const auto& [key, record] : changes.entries) {
    writer_.run("DELETE FROM entries WHERE kind = ? AND name = ?", key.first, key.second);
    if (record) writer_.run("INSERT INTO entries VALUES (?, ?, ?)", key.first, key.second, *record);
  }
}

// The hash only narrows the search, so a collision, even a contrived one, mixes nothing up. The
// count is in a table of its own, or changing it would rewrite the text.
std::uint64_t SqliteStore::share_text(const std::string& text) {
  const std::uint64_t hash = std::hash<std::string>()(text);
  std::uint64_t id = 0;
  if (auto known = writer_.query("SELECT id FROM texts WHERE hash = ? AND bytes = ?", hash, text);
      known.step()) {
    id = known.number(0);
  } else if (auto added = writer_.query(
                 "INSERT INTO texts (hash, bytes) VALUES (?, ?) RETURNING id", hash, text);
             added.step()) {
    id = added.number(0);
  }
  writer_.run("INSERT INTO text_users VALUES (?, 1) ON CONFLICT DO UPDATE SET jobs = jobs + 1", id);
  return id;
}

void SqliteStore::erase_job(JobNumber job) {
  std::array<std::uint64_t, 2> texts{};
  for (auto row =
           writer_.query("DELETE FROM jobs WHERE number = ? RETURNING script, environment", job);
       row.step();) {
    texts = {row.number(0), row.number(1)};
  }
  if (is_task(job)) return;
  for (const std::uint64_t id : texts) {
    writer_.run("UPDATE text_users SET jobs = jobs - 1 WHERE id = ?", id);
    writer_.run(
        "DELETE FROM texts WHERE id = ?1 AND (SELECT jobs FROM text_users WHERE id = ?1) = 0", id);
    writer_.run("DELETE FROM text_users WHERE id = ? AND jobs = 0", id);
  }
}

}  // namespace sublet::server
