#include "server-integration/store/sqlite.hpp"

#include <sqlite3.h>

#include <cerrno>

#include "server-integration/store/store.hpp"

namespace sublet::server::sqlite {
namespace {

[[noreturn]] void fail_in(sqlite3* connection) {
  const std::string why =
      fmt::format("{}: {}", sqlite3_db_filename(connection, "main"), sqlite3_errmsg(connection));
  const int code = sqlite3_extended_errcode(connection);
  const int cause = sqlite3_system_errno(connection);
  // After a failed sync the transaction may be on disk all the same, so that is not tried again.
  if (code == SQLITE_FULL || code == SQLITE_IOERR_SHMSIZE ||
      (code == SQLITE_IOERR_WRITE && (cause == ENOSPC || cause == EDQUOT)))
    throw StoreFull(why);
  fail("the store {}", why);
}

}  // namespace

void Query::Reset::operator()(sqlite3_stmt* statement) const { sqlite3_reset(statement); }

void Query::check(int result) const {
  if (result != SQLITE_OK) fail_in(sqlite3_db_handle(statement_.get()));
}

void Query::bind(int position, std::uint64_t number) {
  check(sqlite3_bind_int64(statement_.get(), position, static_cast<sqlite3_int64>(number)));
}

void Query::bind(int position, std::string_view bytes) {
  // A null pointer would bind NULL, not an empty value.
  check(sqlite3_bind_blob64(statement_.get(), position, bytes.empty() ? "" : bytes.data(),
                            bytes.size(), SQLITE_STATIC));
}

bool Query::step() {
  const int result = sqlite3_step(statement_.get());
  if (result != SQLITE_ROW && result != SQLITE_DONE) check(result);
  return result == SQLITE_ROW;
}

std::uint64_t Query::number(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}

std::string_view Query::bytes(int column) const {
  const auto* data = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {data, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Database::Close::operator()(sqlite3* connection) const { sqlite3_close(connection); }
void Database::Close::operator()(sqlite3_stmt* statement) const { sqlite3_finalize(statement); }

Database::Database(const os::Path& file) {
  sqlite3* connection = nullptr;
  const int result =
      sqlite3_open_v2(file.c_str(), &connection,
                      SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, nullptr);
  connection_.reset(connection);
  if (result != SQLITE_OK)
    fail("cannot open the store {}: {}", file.string(), sqlite3_errstr(result));
  sqlite3_busy_timeout(connection, 10'000);
}

void Database::execute(const char* script) {
  if (sqlite3_exec(connection_.get(), script, nullptr, nullptr, nullptr) != SQLITE_OK)
    fail_in(connection_.get());
}

void Database::roll_back() {
  if (sqlite3_get_autocommit(connection_.get()) == 0) execute("ROLLBACK");
}

void Database::on_commit(std::function<void(int)> hook) {
  on_commit_ = std::move(hook);
  const auto call = [](void* database, sqlite3*, const char*, int pages) {
    static_cast<Database*>(database)->on_commit_(pages);
    return SQLITE_OK;
  };
  sqlite3_wal_hook(connection_.get(), call, this);
}

void Database::checkpoint() {
  sqlite3_exec(connection_.get(), "PRAGMA wal_checkpoint(PASSIVE)", nullptr, nullptr, nullptr);
}

sqlite3_stmt* Database::prepared(const char* sql) {
  auto& statement = statements_[sql];
  if (!statement) {
    sqlite3_stmt* compiled = nullptr;
    if (sqlite3_prepare_v3(connection_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &compiled,
                           nullptr) != SQLITE_OK) {
      fail_in(connection_.get());
    }
    statement.reset(compiled);
  }
  return statement.get();
}

}  // namespace sublet::server::sqlite
