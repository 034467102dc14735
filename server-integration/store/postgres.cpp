#include "server-integration/store/postgres.hpp"

#include <fmt/format.h>
#include <libpq-fe.h>

#include <array>

#include "common/os/shared_library.hpp"
#include "server-integration/store/store.hpp"

#define LIBPQ(function) SUBLET_IMPORT("libpq.so.5", function)

namespace sublet::server::postgres {
namespace {

constexpr std::string_view disk_full = "53100";
constexpr std::string_view read_only = "25006";
constexpr int binary = 1;

std::string in_one_line(const char* message) {
  return fmt::format("PostgreSQL: {}", fmt::join(words(message), " "));
}

}  // namespace

std::string literal(std::string_view bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string text = "E'\\\\x";
  text.reserve(2 * bytes.size() + text.size() + 1);
  for (const char c : bytes) {
    const auto byte = static_cast<unsigned char>(c);
    (text += digits[byte / 16]) += digits[byte % 16];
  }
  return text += '\'';
}

std::string_view Row::bytes(int column) const {
  return {LIBPQ(PQgetvalue)(result_, 0, column),
          static_cast<std::size_t>(LIBPQ(PQgetlength)(result_, 0, column))};
}

std::uint64_t Row::number(int column) const {
  std::uint64_t number = 0;
  for (const char byte : bytes(column)) number = number << 8 | static_cast<unsigned char>(byte);
  return number;
}

void Connection::Close::operator()(pg_conn* connection) const { LIBPQ(PQfinish)(connection); }

void Connection::Close::operator()(pg_result* result) const { LIBPQ(PQclear)(result); }

// The URL comes last, so that it can override the rest.
Connection::Connection(const std::string& url) {
  constexpr auto keys = std::to_array<const char*>(
      {"application_name", "connect_timeout", "tcp_user_timeout", "keepalives_idle",
       "keepalives_interval", "target_session_attrs", "dbname", nullptr});
  const auto values = std::to_array<const char*>(
      {"sublet", "3", "5000", "2", "1", "read-write", url.c_str(), nullptr});
  connection_.reset(LIBPQ(PQconnectdbParams)(keys.data(), values.data(), 1));
  if (LIBPQ(PQstatus)(connection_.get()) != CONNECTION_OK)
    throw StoreLost(in_one_line(LIBPQ(PQerrorMessage)(connection_.get())));
  LIBPQ(PQsetNoticeProcessor)(connection_.get(), [](void*, const char*) {}, nullptr);
  execute("SET search_path = sublet; SET statement_timeout = 0");
}

void Connection::check(const Result& result) const {
  const ExecStatusType status = LIBPQ(PQresultStatus)(result.get());
  if (status != PGRES_FATAL_ERROR && status != PGRES_BAD_RESPONSE) return;
  const auto field = [&result](int name) {
    const char* value = LIBPQ(PQresultErrorField)(result.get(), name);
    return value == nullptr ? "" : value;
  };
  const std::string_view severity = field(PG_DIAG_SEVERITY_NONLOCALIZED);
  const std::string why = in_one_line(severity.empty() ? LIBPQ(PQerrorMessage)(connection_.get())
                                                       : field(PG_DIAG_MESSAGE_PRIMARY));
  if (severity != "ERROR" || field(PG_DIAG_SQLSTATE) == read_only) throw StoreLost(why);
  if (field(PG_DIAG_SQLSTATE) == disk_full) throw StoreFull(why);
  fail("{}", why);
}

void Connection::execute(const std::string& script) {
  check(Result(LIBPQ(PQexec)(connection_.get(), script.c_str())));
}

void Connection::query(const std::string& sql, const std::function<void(const Row&)>& take) {
  while (Result(LIBPQ(PQgetResult)(connection_.get()))) {  // what an exception has left unread
  }
  if (LIBPQ(PQsendQueryParams)(connection_.get(), sql.c_str(), 0, nullptr, nullptr, nullptr,
                               nullptr, binary) == 0)
    check(nullptr);
  LIBPQ(PQsetSingleRowMode)(connection_.get());
  while (const Result result{LIBPQ(PQgetResult)(connection_.get())}) {
    check(result);
    if (LIBPQ(PQntuples)(result.get()) > 0) take(Row(result.get()));
  }
}

std::uint64_t Connection::number(const std::string& sql) {
  std::uint64_t number = 0;
  query(sql, [&number](const Row& row) { number = row.number(0); });
  return number;
}

void Connection::roll_back() {
  if (LIBPQ(PQtransactionStatus)(connection_.get()) != PQTRANS_IDLE) execute("ROLLBACK");
}

}  // namespace sublet::server::postgres
