#include "tests/durability/postgres.hpp"

#include <gtest/gtest.h>
#include <unistd.h>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "common/os/process.hpp"
#include "tests/support/sandbox.hpp"

namespace sublet::test {

std::optional<os::Path> Postgres::find_programs() {
  std::optional<os::Path> newest;
  std::error_code missing;
  for (const auto& version : std::filesystem::directory_iterator("/usr/lib/postgresql", missing)) {
    if (exists(version.path() / "bin/initdb"))
      newest = std::max(newest.value_or(""), version.path() / "bin");
  }
  return newest;
}

Postgres::Postgres(os::Path directory, std::string address)
    : directory_(std::move(directory)), address_(std::move(address)) {
  os::make_directory(directory_, 0755);
  if (::geteuid() == 0 && ::chown(directory_.c_str(), bob_uid, bob_uid) != 0)
    os::fail_errno("cannot give {} away", directory_.string());
  run("initdb", {"--pgdata", directory_ / "data", "--username", "sublet", "--auth", "trust",
                 "--no-sync", "--no-locale"});
  os::replace_file(directory_ / "access", "local all all trust\nhost all all samenet trust\n",
                   0644);
  start();
}

Postgres::~Postgres() {
  try {
    if (exists(directory_ / "data/postmaster.pid")) stop();
    std::filesystem::remove_all(directory_);
  } catch (const std::exception& error) {
    ADD_FAILURE() << error.what();
  }
}

std::string Postgres::url(const std::string& database) const {
  return address_.empty()
             ? fmt::format("postgresql://sublet@/{}?host={}", database, directory_.string())
             : fmt::format("postgresql://sublet@{}/{}", address_, database);
}

std::string Postgres::sql(const std::string& statements) const {
  return run("psql", {"-XAtq", "-v", "ON_ERROR_STOP=1", "-c", statements, url()});
}

// After a crash it would first sync every file that initdb has left unsynced.
void Postgres::start() const {
  run("pg_ctl", {"start", "--pgdata", directory_ / "data", "--log", directory_ / "log", "--options",
                 fmt::format("-k {0} -h '{1}' -c hba_file={0}/access -c shared_buffers=16MB -c "
                             "recovery_init_sync_method=syncfs",
                             directory_.string(), address_)});
}

void Postgres::stop() const {
  run("pg_ctl", {"stop", "--pgdata", directory_ / "data", "--mode", "immediate"});
}

std::string Postgres::run(const std::string& program, std::vector<std::string> arguments) const {
  arguments.insert(arguments.begin(),
                   {"/usr/bin/env", "-C", directory_, find_programs().value() / program});
  if (::geteuid() == 0)
    arguments.insert(arguments.begin(),
                     {"/usr/bin/setpriv", "--reuid", "bob", "--regid", "bob", "--init-groups"});
  const os::Finished finished =
      os::run({arguments, std::vector<std::string>{"PATH=/usr/bin:/bin"}});
  if (finished.status != 0)
    fail("{}: {}{}", program, finished.output, os::last_lines(directory_ / "log", 5));
  return std::string(trim(finished.output));
}

}  // namespace sublet::test
