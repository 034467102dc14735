#include "server-integration/store/postgres_store.hpp"

#include <condition_variable>
#include <ctime>

#include "common/model/size.hpp"
#include "common/os/worker.hpp"
#include "server-integration/store/formats.hpp"

namespace sublet::server {
namespace {

using postgres::literal;
using postgres::Row;

constexpr std::uint64_t lock_key = 0x7375626c6574;  // "sublet"
constexpr Milliseconds heartbeat{250};
// A server whose loop hangs must not keep its standby out for ever.
constexpr Seconds longest_stall{120};
constexpr Bytes largest_script = 8 * mebibyte;

// As in SQLite, except that a text is known by its SHA-256.
constexpr const char* schema = R"(
  CREATE SCHEMA IF NOT EXISTS sublet;
  CREATE TABLE cluster (format bigint NOT NULL, epoch bigint NOT NULL, next_job bigint NOT NULL,
                        record bytea);
  INSERT INTO cluster VALUES (4, 0, 1, NULL);
  CREATE TABLE hosts (name bytea PRIMARY KEY, description bytea NOT NULL);
  CREATE TABLE entries (kind bytea, name bytea, record bytea NOT NULL, PRIMARY KEY (kind, name));
  CREATE TABLE jobs (number bigint PRIMARY KEY, record bytea NOT NULL, details bytea NOT NULL,
                     script bytea, environment bytea);
  CREATE TABLE texts (hash bytea PRIMARY KEY, jobs bigint NOT NULL, bytes bytea NOT NULL);
  CREATE TABLE history (place bigint PRIMARY KEY, ended_at bigint NOT NULL, record bytea NOT NULL,
                        details bytea NOT NULL);
  CREATE INDEX ON history (ended_at);
)";

// The plans last as long as the session, and most are made while the tables are empty.
constexpr const char* statements = R"(
  SET enable_seqscan = off;
  SET jit = off;
  PREPARE put_host (bytea, bytea) AS
    INSERT INTO hosts VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET description = $2;
  PREPARE put_entry (bytea, bytea, bytea) AS
    INSERT INTO entries VALUES ($1, $2, $3) ON CONFLICT (kind, name) DO UPDATE SET record = $3;
  PREPARE erase_entry (bytea, bytea) AS DELETE FROM entries WHERE kind = $1 AND name = $2;
  PREPARE put_job (bigint, bytea) AS
    INSERT INTO jobs VALUES ($1, $2, '') ON CONFLICT (number) DO UPDATE SET record = $2;
  PREPARE add_job (bigint, bytea, bytea, bytea, bytea) AS
    WITH shared AS (
      INSERT INTO texts SELECT sha256(bytes), count(*), bytes FROM unnest(ARRAY[$4, $5]) AS bytes
      GROUP BY bytes ON CONFLICT (hash) DO UPDATE SET jobs = texts.jobs + excluded.jobs)
    INSERT INTO jobs VALUES ($1, $2, $3, sha256($4), sha256($5));
  PREPARE retire_job (bigint, bigint, bigint) AS
    INSERT INTO history SELECT $2, $3, record, details FROM jobs WHERE number = $1
    ON CONFLICT DO NOTHING;
  PREPARE erase_job (bigint) AS
    WITH gone AS (DELETE FROM jobs WHERE number = $1 RETURNING script, environment),
    used AS (SELECT hash, count(*) AS uses FROM gone, unnest(ARRAY[script, environment]) AS hash
             GROUP BY hash),
    unused AS (DELETE FROM texts USING used WHERE texts.hash = used.hash AND jobs <= uses)
    UPDATE texts SET jobs = jobs - uses FROM used WHERE texts.hash = used.hash AND jobs > uses;
)";

// Runs on while the machine is suspended.
Milliseconds boot_time() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return Seconds(now.tv_sec) + Milliseconds(now.tv_nsec / 1'000'000);
}

JobContents contents_in(const Row& row) {
  return {parse_stored<pb::JobDetails>(row.bytes(0)), std::string(row.bytes(1)),
          parse_stored<pb::Environment>(row.bytes(2))};
}

template <class... Values>
void add(std::string& script, fmt::format_string<Values...> statement, Values&&... values) {
  (script += fmt::format(statement, std::forward<Values>(values)...)) += ';';
}

std::string literal_of(const google::protobuf::MessageLite& message) {
  return literal(message.SerializeAsString());
}

void add_jobs(std::string& script, const Changes& changes) {
  for (const auto& [number, record] : changes.jobs) {
    const auto added = changes.new_jobs.find(number);
    if (added == changes.new_jobs.end()) {
      add(script, "EXECUTE put_job({}, {})", number, literal_of(record));
      continue;
    }
    const JobContents& job = added->second;
    add(script, "EXECUTE add_job({}, {}, {}, {}, {})", number, literal_of(record),
        literal_of(job.details), literal(job.script), literal_of(job.environment));
  }
  for (const auto& [number, ended_at] : changes.retired_jobs) {
    add(script, "EXECUTE retire_job({0}, {1}, {2}); EXECUTE erase_job({0})", number,
        place_in_line(number), ended_at.count());
  }
  for (const JobNumber number : changes.erased_jobs) add(script, "EXECUTE erase_job({})", number);
  if (changes.history_since) {
    add(script,
        "DELETE FROM history WHERE place = ANY (ARRAY (SELECT place FROM history WHERE ended_at < "
        "{} ORDER BY ended_at LIMIT {}))",
        changes.history_since->count(), most_to_purge(changes));
  }
}

void add_changes(std::string& script, const Changes& changes) {
  if (changes.counters) {
    add(script, "UPDATE cluster SET epoch = {}, next_job = {}", changes.counters->epoch,
        changes.counters->next_job);
  }
  if (changes.server) add(script, "UPDATE cluster SET record = {}", literal_of(*changes.server));
  for (const auto& [name, host] : changes.hosts) {
    host ? add(script, "EXECUTE put_host({}, {})", literal(name), literal_of(*host))
         : add(script, "DELETE FROM hosts WHERE name = {}", literal(name));
  }
  add_jobs(script, changes);
  for (const auto& [key, record] : changes.entries) {
    record ? add(script, "EXECUTE put_entry({}, {}, {})", literal(key.first), literal(key.second),
                 literal(*record))
           : add(script, "EXECUTE erase_entry({}, {})", literal(key.first), literal(key.second));
  }
}

}  // namespace

PostgresStore::PostgresStore(std::string url) : url_(std::move(url)), reader_(url_), writer_(url_) {
  if (reader_.number("SELECT current_setting('server_version_num')::bigint") < 140'000)
    fail("the store {} needs PostgreSQL 14 or later", url_);
  checked_format(reader_);
  reader_.execute("SET idle_session_timeout = 0; SET idle_in_transaction_session_timeout = 0");
  // A stricter synchronous_commit than "on" is the site's choice.
  writer_.execute(
      fmt::format("SET idle_session_timeout = {0}; SET idle_in_transaction_session_timeout = {0};"
                  "SET tcp_user_timeout = {0};"
                  "SELECT set_config(name, 'on', false) FROM pg_settings"
                  " WHERE name = 'synchronous_commit' AND setting = 'off'",
                  session_timeout.count()));
}

std::uint64_t PostgresStore::checked_format(postgres::Connection& connection) const {
  if (connection.number("SELECT count(to_regclass('sublet.cluster'))") == 0) return 0;
  const std::uint64_t format = connection.number("SELECT format FROM cluster");
  check_format(url_, format);
  return format;
}

bool PostgresStore::try_to_take() {
  if (writer_.number(fmt::format("SELECT pg_try_advisory_lock({})::int::bigint", lock_key)) == 0)
    return false;
  if (checked_format(writer_) == 0) writer_.execute(schema);
  write(statements);
  keeper_ = os::start_thread(std::bind_front(&PostgresStore::keep_session, this));
  return true;
}

void PostgresStore::keep_session(const std::stop_token& stop) {
  std::condition_variable_any never;
  std::unique_lock lock(writing_);
  while (!is_lost_ &&
         !never.wait_for(lock, stop, heartbeat, [&stop] { return stop.stop_requested(); })) {
    const Milliseconds asked_at = asked_at_.load();
    if (asked_at != Milliseconds() && boot_time() - asked_at > longest_stall) continue;
    try {
      if (boot_time() - heard_at_.load() >= heartbeat / 2) write("");
    } catch (const std::exception&) {
      continue;  // is_ours() tells
    }
  }
}

// The session was the lock's holder at some moment after the script had left.
void PostgresStore::write(const std::string& script) {
  const Milliseconds sent_at = boot_time();
  try {
    writer_.execute(script);
  } catch (const StoreLost& error) {
    if (!is_lost_) loss_ = error.what();
    is_lost_ = true;
    throw;
  }
  heard_at_ = sent_at;
}

bool PostgresStore::is_ours() const {
  if (is_lost_) throw StoreLost(loss_);
  asked_at_ = boot_time();
  return boot_time() - heard_at_.load() < tenure;
}

// In whole messages of the simple protocol: between those of the extended one, PostgreSQL would
// wait for a paused server without any timeout.
void PostgresStore::transact(const std::function<void(const Apply&)>& body) {
  if (!keeper_.joinable()) fail("the store {} has not been taken", url_);
  const std::scoped_lock lock(writing_);
  std::string script = "BEGIN;";
  try {
    body([&](const Changes& changes) {
      add_changes(script, changes);
      if (script.size() > largest_script || boot_time() - heard_at_.load() > tenure / 2)
        write(std::exchange(script, {}));
    });
    write(script + "COMMIT");
  } catch (const Error&) {
    writer_.roll_back();
    throw;
  }
}

bool PostgresStore::has_active_server() {
  return reader_.number(fmt::format(
             "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND granted"
             " AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
             " AND (classid::bigint << 32 | objid::bigint) = {}",
             lock_key)) > 0;
}

bool PostgresStore::is_empty() {
  return checked_format(reader_) == 0 || reader_.number("SELECT epoch FROM cluster") == 0;
}

Entries PostgresStore::entries_of(const std::string& kind) {
  Entries entries;
  reader_.query("SELECT name, record FROM entries WHERE kind = " + literal(kind),
                [&](const Row& row) { entries[{kind, std::string(row.bytes(0))}] = row.bytes(1); });
  return entries;
}

StoredCluster PostgresStore::load_all_but_jobs() {
  StoredCluster stored;
  reader_.query("SELECT epoch, next_job, record FROM cluster", [&](const Row& row) {
    stored.counters = {row.number(0), row.number(1)};
    if (!row.bytes(2).empty()) stored.server = parse_stored<pb::ServerRecord>(row.bytes(2));
  });
  reader_.query("SELECT description FROM hosts", [&](const Row& row) {
    stored.hosts.push_back(parse_stored<pb::HostDescription>(row.bytes(0)));
  });
  reader_.query("SELECT kind, name, record FROM entries", [&](const Row& row) {
    stored.entries[{std::string(row.bytes(0)), std::string(row.bytes(1))}] = row.bytes(2);
  });
  return stored;
}

StoredCluster PostgresStore::load() {
  StoredCluster stored = load_all_but_jobs();
  reader_.query("SELECT record FROM jobs ORDER BY number",
                [&](const Row& row) { stored.jobs.push_back(parse_job(row.bytes(0))); });
  add_walltimes(stored, *this);
  return stored;
}

std::optional<JobContents> PostgresStore::contents(JobNumber job, bool with_script) {
  std::optional<JobContents> found;
  reader_.query(
      fmt::format("SELECT details, (SELECT bytes FROM texts WHERE hash = script AND {}),"
                  " (SELECT bytes FROM texts WHERE hash = environment) FROM jobs WHERE number = {}"
                  " UNION ALL SELECT details, '', '' FROM history WHERE place = {} LIMIT 1",
                  with_script, std::min<JobNumber>(job, INT64_MAX), place_to_seek(job)),
      [&](const Row& row) { found = contents_in(row); });
  return found;
}

std::vector<pb::JobRecord> PostgresStore::history(JobNumber from, std::size_t most) {
  std::vector<pb::JobRecord> records;
  reader_.query(fmt::format("SELECT record FROM history WHERE place >= {} ORDER BY place LIMIT {}",
                            place_to_seek(from), most),
                [&](const Row& row) { records.push_back(parse_job(row.bytes(0))); });
  return records;
}

void PostgresStore::dump(const Apply& take) {
  reader_.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY");
  take(without_jobs(load_all_but_jobs()));
  reader_.query(
      "SELECT details, (SELECT bytes FROM texts WHERE hash = script),"
      " (SELECT bytes FROM texts WHERE hash = environment), record, 0::bigint FROM jobs"
      " UNION ALL SELECT details, '', '', record, 1 FROM history",
      [&](const Row& row) {
        take(adding(parse_job(row.bytes(3)), contents_in(row), row.number(4) != 0));
      });
  reader_.execute("COMMIT");
}

}  // namespace sublet::server
