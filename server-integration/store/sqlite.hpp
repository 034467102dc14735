// Owning wrappers of SQLite's handles. Every failure is thrown.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "common/os/file.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace sublet::server::sqlite {

// One use of a prepared statement. What is bound must outlive it.
class Query {
 public:
  explicit Query(sqlite3_stmt* statement) : statement_(statement) {}

  void bind(int position, std::uint64_t number);
  void bind(int position, std::string_view bytes);

  // False when there is no further row.
  bool step();
  std::uint64_t number(int column) const;
  std::string_view bytes(int column) const;

 private:
  struct Reset {
    void operator()(sqlite3_stmt* statement) const;
  };

  void check(int result) const;

  std::unique_ptr<sqlite3_stmt, Reset> statement_;
};

// A connection, for one thread at a time.
class Database {
 public:
  explicit Database(const os::Path& file);

  // Several statements, with no parameters.
  void execute(const char* script);
  // Ends a transaction that has failed, unless SQLite has done so.
  void roll_back();
  // Instead of SQLite's own checkpoints: called after each commit, with the pages in the log.
  void on_commit(std::function<void(int pages)> hook);
  // Moves what it can from the log into the file, and waits for nobody. A failure only leaves the
  // log longer.
  void checkpoint();

  // The statement is prepared once, and remembered by its address: pass literals.
  template <class... Values>
  Query query(const char* sql, const Values&... values) {
    Query query(prepared(sql));
    int position = 0;
    (query.bind(++position, values), ...);
    return query;
  }

  template <class... Values>
  void run(const char* sql, const Values&... values) {
    for (Query rows = query(sql, values...); rows.step();) {
    }
  }

 private:
  struct Close {
    void operator()(sqlite3* connection) const;
    void operator()(sqlite3_stmt* statement) const;
  };

  sqlite3_stmt* prepared(const char* sql);

  std::function<void(int)> on_commit_;
  std::unique_ptr<sqlite3, Close> connection_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, Close>> statements_;
};

}  // namespace sublet::server::sqlite
