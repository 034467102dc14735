// An owning wrapper of libpq's connection. Every failure is thrown: as StoreLost if the connection
// is gone, as StoreFull, or else as an Error.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

struct pg_conn;
struct pg_result;

namespace sublet::server::postgres {

// Bytes as an SQL literal. It is hexadecimal, so nothing in them can end it.
std::string literal(std::string_view bytes);

class Row {
 public:
  explicit Row(const pg_result* result) : result_(result) {}

  // NULL reads as empty, or as 0. A number must be a bigint.
  std::string_view bytes(int column) const;
  std::uint64_t number(int column) const;

 private:
  const pg_result* result_;
};

// For one thread at a time.
class Connection {
 public:
  explicit Connection(const std::string& url);

  // Several statements, as one message and so as one transaction unless they say otherwise.
  void execute(const std::string& script);
  // The rows are passed on as they come.
  void query(const std::string& sql, const std::function<void(const Row&)>& take);
  // The first column of the last row; 0 if there is none.
  std::uint64_t number(const std::string& sql);
  // Ends a transaction that has failed.
  void roll_back();

 private:
  struct Close {
    void operator()(pg_conn* connection) const;
    void operator()(pg_result* result) const;
  };
  using Result = std::unique_ptr<pg_result, Close>;

  void check(const Result& result) const;

  std::unique_ptr<pg_conn, Close> connection_;
};

}  // namespace sublet::server::postgres
