#include "server-integration/store/sqlite_store.hpp"

#include <array>
#include <span>

#include "common/model/duration.hpp"
#include "server-integration/store/formats.hpp"

namespace sublet::server {
namespace {

// Each leads from one format to the next. The blobs are the messages of records.proto. Scripts and
// environments are in `texts`, once however many jobs share them. An array's task has only a
// record.
constexpr auto migrations = std::to_array<const char*>({
    R"(CREATE TABLE cluster (epoch INTEGER NOT NULL, next_job INTEGER NOT NULL, record BLOB);
       INSERT INTO cluster VALUES (0, 1, NULL);
       CREATE TABLE hosts (name BLOB PRIMARY KEY, description BLOB NOT NULL);
       CREATE TABLE jobs (number INTEGER PRIMARY KEY, record BLOB NOT NULL, details BLOB NOT NULL,
                          script INTEGER NOT NULL, environment INTEGER NOT NULL);
       CREATE TABLE texts (id INTEGER PRIMARY KEY, hash INTEGER NOT NULL, bytes BLOB NOT NULL);
       CREATE INDEX texts_by_hash ON texts (hash);
       CREATE TABLE text_users (id INTEGER PRIMARY KEY, jobs INTEGER NOT NULL))",
    "CREATE TABLE entries (kind BLOB, name BLOB, record BLOB NOT NULL, PRIMARY KEY (kind, name))",
    // An older server would run an array as one job, and pass over dependencies.
    "",
    R"(CREATE TABLE history (place INTEGER PRIMARY KEY, ended_at INTEGER NOT NULL,
                             record BLOB NOT NULL, details BLOB NOT NULL);
       CREATE INDEX history_by_end ON history (ended_at))",
});
static_assert(migrations.size() == store_format);

constexpr std::uint64_t least_cached_pages = 100;
constexpr std::uint64_t commits_between_fittings = 1000;

std::uint64_t format_of(sqlite::Database& database) {
  sqlite::Query version = database.query("PRAGMA user_version");
  return version.step() ? version.number(0) : 0;
}

JobContents contents_in(const sqlite::Query& row) {
  return {parse_stored<pb::JobDetails>(row.bytes(0)), std::string(row.bytes(1)),
          parse_stored<pb::Environment>(row.bytes(2))};
}

std::uint64_t as_number(Time time) { return std::max(time, Time()).count(); }

}  // namespace

SqliteStore::SqliteStore(const os::Path& file)
    : writer_(file), reader_(file), checkpointer_(file, writer_) {
  const std::uint64_t format = format_of(writer_);
  check_format(file.string(), format);
  writer_.execute(
      "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 16777216");
  reader_.execute(fmt::format("PRAGMA cache_size = {}", least_cached_pages).c_str());
  checkpointer_.open_log();
  if (format == store_format) return;
  std::string script = "BEGIN;";
  for (const char* migration : std::span(migrations).subspan(format)) (script += migration) += ';';
  writer_.execute(fmt::format("{} PRAGMA user_version = {}; COMMIT", script, store_format).c_str());
}

void SqliteStore::copy(const os::Path& from, const os::Path& to) {
  if (!exists(from)) fail("there is no store {}", from.string());
  sqlite::Database source(from);
  if (auto check = source.query("PRAGMA quick_check(1)"); check.step() && check.bytes(0) != "ok")
    fail("the store {} is malformed: {}", from.string(), printable(check.bytes(0)));
  source.run("VACUUM INTO CAST(? AS TEXT)", to.native());
}

StoredCluster SqliteStore::load_all_but_jobs() {
  StoredCluster stored;
  for (auto row = reader_.query("SELECT epoch, next_job, record FROM cluster"); row.step();) {
    stored.counters = {row.number(0), row.number(1)};
    if (!row.bytes(2).empty()) stored.server = parse_stored<pb::ServerRecord>(row.bytes(2));
  }
  for (auto row = reader_.query("SELECT description FROM hosts"); row.step();)
    stored.hosts.push_back(parse_stored<pb::HostDescription>(row.bytes(0)));
  for (auto row = reader_.query("SELECT kind, name, record FROM entries"); row.step();)
    stored.entries[{std::string(row.bytes(0)), std::string(row.bytes(1))}] = row.bytes(2);
  return stored;
}

StoredCluster SqliteStore::load() {
  StoredCluster stored = load_all_but_jobs();
  for (auto row = reader_.query("SELECT record FROM jobs ORDER BY number"); row.step();)
    stored.jobs.push_back(parse_job(row.bytes(0)));
  add_walltimes(stored, *this);
  return stored;
}

std::optional<JobContents> SqliteStore::contents(JobNumber job, bool with_script) {
  auto row = reader_.query(
      "SELECT details, (SELECT bytes FROM texts WHERE id = script AND ?2),"
      " (SELECT bytes FROM texts WHERE id = environment) FROM jobs WHERE number = ?1"
      " UNION ALL SELECT details, '', '' FROM history WHERE place = ?3",
      job, std::uint64_t{with_script ? 1U : 0U}, place_to_seek(job));
  if (!row.step()) return std::nullopt;
  return contents_in(row);
}

std::vector<pb::JobRecord> SqliteStore::history(JobNumber from, std::size_t most) {
  std::vector<pb::JobRecord> records;
  for (auto row =
           reader_.query("SELECT record FROM history WHERE place >= ? ORDER BY place LIMIT ?",
                         place_to_seek(from), most);
       row.step();)
    records.push_back(parse_job(row.bytes(0)));
  return records;
}

void SqliteStore::dump(const Apply& take) {
  reader_.execute("BEGIN");
  take(without_jobs(load_all_but_jobs()));
  for (auto row =
           reader_.query("SELECT details, (SELECT bytes FROM texts WHERE id = script),"
                         " (SELECT bytes FROM texts WHERE id = environment), record, 0 FROM jobs"
                         " UNION ALL SELECT details, '', '', record, 1 FROM history");
       row.step();) {
    take(adding(parse_job(row.bytes(3)), contents_in(row), row.number(4) != 0));
  }
  reader_.execute("COMMIT");
}

void SqliteStore::transact(const std::function<void(const Apply&)>& body) {
  if (commits_++ % commits_between_fittings == 0) fit_cache();
  try {
    writer_.run("BEGIN IMMEDIATE");
    body(std::bind_front(&SqliteStore::apply, this));
    writer_.run("COMMIT");
  } catch (const Error&) {
    writer_.roll_back();
    throw;
  }
  checkpointer_.review();
}

// Enough for the inner pages of the trees. The kernel caches the rest.
void SqliteStore::fit_cache() {
  auto size = writer_.query("PRAGMA page_count");
  const std::uint64_t pages = size.step() ? size.number(0) : 0;
  writer_.execute(fmt::format("PRAGMA cache_size = {}", least_cached_pages + (pages / 20)).c_str());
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
  for (const auto& [number, ended_at] : changes.retired_jobs) {
    writer_.run(
        "INSERT OR IGNORE INTO history SELECT ?, ?, record, details FROM jobs WHERE number = ?",
        place_in_line(number), as_number(ended_at), number);
    erase_job(number);
  }
  for (const JobNumber number : changes.erased_jobs) erase_job(number);
  if (changes.history_since) {
    writer_.run(
        "DELETE FROM history WHERE place IN (SELECT place FROM history WHERE ended_at < ? ORDER BY "
        "ended_at LIMIT ?)",
        as_number(*changes.history_since), most_to_purge(changes));
  }
  for (const auto& [key, record] : changes.entries) {
    record ? writer_.run(
                 "INSERT INTO entries VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET record = ?3",
                 key.first, key.second, *record)
           : writer_.run("DELETE FROM entries WHERE kind = ? AND name = ?", key.first, key.second);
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
