#pragma once

#include <optional>
#include <string>
#include <vector>

#include "common/os/file.hpp"

namespace sublet::test {

// A real PostgreSQL, in a directory and on an address of the test's own. Root runs it as bob.
class Postgres {
 public:
  // Nothing if it is not installed.
  static std::optional<os::Path> find_programs();

  // Without an address, it has only a socket in the directory.
  explicit Postgres(os::Path directory, std::string address = "");
  ~Postgres();
  Postgres(const Postgres&) = delete;
  Postgres& operator=(const Postgres&) = delete;

  std::string url(const std::string& database = "postgres") const;
  std::string sql(const std::string& statements) const;
  void start() const;
  // As if it had crashed.
  void stop() const;

 private:
  std::string run(const std::string& program, std::vector<std::string> arguments) const;

  os::Path directory_;
  std::string address_;
};

}  // namespace sublet::test
