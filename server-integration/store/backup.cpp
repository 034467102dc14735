#include "server-integration/store/backup.hpp"

#include <fcntl.h>
#include <fmt/chrono.h>
#include <sys/stat.h>
#include <unistd.h>

#include <ctime>

#include "common/config/server_config.hpp"
#include "common/joining/files.hpp"
#include "common/os/pid_file.hpp"
#include "server-integration/store/kept_files.hpp"
#include "server-integration/store/places.hpp"
#include "server-integration/store/postgres_store.hpp"
#include "server-integration/store/sqlite_store.hpp"

namespace sublet::server {
namespace {

namespace fs = std::filesystem;

// Hosts may still have jobs that were submitted after the backup.
constexpr JobNumber skipped_numbers = 1'000'000;

// A directory that is made under another name, and removed unless it is finished.
class Draft {
 public:
  explicit Draft(os::Path destination) : destination_(std::move(destination)) {
    std::string name = destination_.string() + ".partial-XXXXXX";
    if (::mkdtemp(name.data()) == nullptr) os::fail_errno("cannot make {}", destination_.string());
    path_ = name;
  }
  ~Draft() {
    std::error_code ignored;
    fs::remove_all(path_, ignored);
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;

  const os::Path& path() const { return path_; }

  // `part` is the draft itself, or a directory in it.
  void finish(const os::Path& part) const {
    const os::Fd folder = os::open_file(destination_.parent_path(), O_RDONLY | O_DIRECTORY);
    if (::syncfs(folder.get()) != 0 || ::rename(part.c_str(), destination_.c_str()) != 0 ||
        ::fsync(folder.get()) != 0)
      os::fail_errno("cannot write {}", destination_.string());
  }

 private:
  os::Path destination_;
  os::Path path_;
};

// One that is missing, or that the server removes meanwhile, is passed over.
void copy_if_there(const os::Path& from, const os::Path& to) {
  std::error_code error;
  fs::copy_file(from, to, error);
  if (error && exists(from))
    fail("cannot copy {} to {}: {}", from.string(), to.string(), error.message());
}

void copy_folder(const os::ClusterDir& from, const os::ClusterDir& to, const std::string& name) {
  if (!exists(from.server_state() / name)) return;
  os::make_directory(to.server_state() / name, 0700);
  for (const fs::directory_entry& file : fs::directory_iterator(from.server_state() / name)) {
    const os::Path copy = to.server_state() / name / file.path().filename();
    if (file.path().filename().string().starts_with("upload-") || !file.is_regular_file()) continue;
    // An image's file never changes.
    if (name != "images" || ::link(file.path().c_str(), copy.c_str()) != 0)
      copy_if_there(file.path(), copy);
  }
}

void copy_identity(const os::ClusterDir& from, const os::ClusterDir& to) {
  copy_if_there(joining::authority_file(from), joining::authority_file(to));
  copy_if_there(joining::roster_file(from), joining::roster_file(to));
}

// Tickets are left out, so that none outlasts its jobs.
void copy_from_postgres(const std::string& url, const os::ClusterDir& to) {
  PostgresStore source(url);
  if (source.is_empty()) fail("the database {} holds no site", url);
  Entries files;
  SqliteStore(sqlite_file(to)).transact([&](const Store::Apply& apply) {
    source.dump([&](Changes changes) {
      std::erase_if(changes.entries, [&files](const auto& entry) {
        const auto& [kind, name] = entry.first;
        if (kind == KeptFiles::kind && !name.starts_with("tickets/"))
          files[entry.first] = entry.second.value();
        return kind == KeptFiles::kind;
      });
      apply(changes);
    });
  });
  // Or it could not be opened on a medium that is read-only.
  sqlite::Database(sqlite_file(to)).execute("PRAGMA journal_mode = DELETE");
  const KeptFiles written(to, files);
}

std::string describe(const StoredCluster& stored) {
  const auto unfinished = std::ranges::count_if(
      stored.jobs, [](const pb::JobRecord& job) { return job.stage() != pb::JobRecord::COMPLETE; });
  const auto some = [](std::size_t count, std::string_view what) {
    return fmt::format("{} {}{}", count, what, count == 1 ? "" : "s");
  };
  return fmt::format("{} and {}", some(unfinished, "unfinished job"),
                     some(stored.hosts.size(), "host"));
}

// An earlier restore has skipped numbers too. The site may be beyond reading.
JobNumber numbers_used_in(const os::ClusterDir& dir) {
  if (!exists(sqlite_file(dir))) return 0;
  try {
    sqlite::Database store(sqlite_file(dir));
    auto row = store.query("SELECT next_job FROM cluster");
    return row.step() ? row.number(0) : 0;
  } catch (const Error&) {
    return 0;
  }
}

std::string unused_name_beside(const os::Path& state) {
  const std::string stem =
      fmt::format("{}.before-{:%Y%m%d-%H%M%S}", state.string(), fmt::localtime(std::time(nullptr)));
  std::string name = stem;
  for (int count = 2; fs::exists(name); ++count) name = fmt::format("{}.{}", stem, count);
  return name;
}

// The hosts would have two servers, and each would start the same jobs.
void require_no_active_server(const os::ClusterDir& site) {
  if (!exists(site.server_config())) return;
  const std::string database = config::read_server_config(site).database;
  try {
    if (database.empty() || !PostgresStore(database).has_active_server()) return;
  } catch (const std::runtime_error&) {
    return;  // no server can have a database that is out of reach
  }
  fail("a server is active on the database {}; stop both servers with qterm, which harms no job",
       database);
}

// Hosts obey no epoch below the last that they have seen, and no server has started as often as
// there have been seconds.
Changes fresh_start(const StoredCluster& stored, JobNumber numbers_used) {
  const std::uint64_t epoch = stored.counters.epoch;
  const JobNumber next_job = std::max(stored.counters.next_job, numbers_used);
  Changes changes{Counters{std::max<std::uint64_t>(epoch, std::time(nullptr)),
                           (next_job / skipped_numbers + 2) * skipped_numbers},
                  stored.server};
  auto& attributes = *changes.server.value().mutable_attributes();
  auto found = std::ranges::find(attributes, "scheduling", &pb::Variable::name);
  pb::Variable& scheduling = found == attributes.end() ? *attributes.Add() : *found;
  scheduling.set_name("scheduling");
  scheduling.set_value("False");
  return changes;
}

}  // namespace

std::string back_up(const os::ClusterDir& dir, const os::Path& backup, bool with_images) {
  if (dir.has_joined() || !exists(dir.server_state()))
    fail("there is no server in {}; run this on the server's machine", dir.path().string());
  if (::access(dir.server_state().c_str(), R_OK | X_OK) != 0)
    os::fail_errno("run this as the server's user; cannot read {}", dir.server_state().string());
  const os::Path destination = os::ClusterDir(backup).path();
  if (exists(symlink_status(destination)))
    fail("{} exists; name a directory that is new", destination.string());
  const std::string database =
      exists(dir.server_config()) ? config::read_server_config(dir).database : "";

  const Draft draft(destination);
  const os::ClusterDir copy(draft.path());
  os::make_directory(copy.server_state(), 0700);
  if (database.empty()) {
    SqliteStore::copy(sqlite_file(dir), sqlite_file(copy));
    copy_identity(dir, copy);
  } else {
    copy_from_postgres(database, copy);
  }
  // After the store, which keeps each accounting record until the log has it.
  copy_folder(dir, copy, "accounting");
  if (with_images) copy_folder(dir, copy, "images");
  copy_if_there(dir.server_config(), copy.server_config());
  copy_if_there(dir.host_config(), copy.host_config());
  copy_if_there(dir.web_config(), copy.web_config());
  draft.finish(draft.path());
  return fmt::format(
      "The backup is in {}. It holds users' scripts and the cluster's key: keep it private.\n",
      destination.string());
}

std::string restore(const os::ClusterDir& dir, const os::Path& backup, bool force) {
  const os::ClusterDir source(backup);
  if (!exists(sqlite_file(source)))
    fail("{} is no backup; name a directory that `sublet backup` has made", source.path().string());
  if (dir.has_joined())
    fail("{} belongs to a host of a cluster; choose another --dir", dir.path().string());
  if (os::pid_file_holder(dir.server_pid()))
    fail("a server runs in {}; stop it with qterm, which harms no job", dir.path().string());
  if (exists(dir.server_state()) && !force)
    fail("{} holds a site already; --force puts that aside, or choose another --dir",
         dir.path().string());
  require_no_active_server(source);
  require_no_active_server(dir);
  os::make_directory(dir.path(), ::geteuid() == 0 ? 0755 : 0700);
  const os::Fd lock = os::lock_pid_file(dir.server_pid());

  const Draft draft(dir.server_state());
  const os::ClusterDir copy(draft.path());
  os::make_directory(copy.server_state(), 0700);
  SqliteStore::copy(sqlite_file(source), sqlite_file(copy));
  copy_identity(source, copy);
  for (const char* folder : {"accounting", "images"}) copy_folder(source, copy, folder);
  std::string report;
  {
    SqliteStore store(sqlite_file(copy));
    const StoredCluster stored = store.load();
    if (!stored.server) fail("the backup {} holds no site", source.path().string());
    store.commit({fresh_start(stored, numbers_used_in(dir))});
    report = fmt::format("Restored {} in {}.\n", describe(stored), dir.path().string());
  }
  std::optional<config::ServerConfig> settings;
  if (const os::ClusterDir& from = exists(source.server_config()) ? source : dir;
      exists(from.server_config()))
    settings = config::read_server_config(from);

  if (exists(dir.server_state())) {
    const std::string aside = unused_name_beside(dir.server_state());
    copy_if_there(dir.server_config(), dir.server_state() / "server.toml");
    fs::rename(dir.server_state(), aside);
    report += fmt::format("What was there is in {}.\n", aside);
  }
  draft.finish(copy.server_state());
  if (settings) {
    if (!std::exchange(settings->database, "").empty())
      report +=
          "The store is in SQLite; `sublet server init --database` moves it to an empty "
          "database.\n";
    settings->standby.clear();
    joining::write_durably(dir.server_config(), config::to_toml(*settings), 0644);
  }
  if (!exists(dir.host_config())) copy_if_there(source.host_config(), dir.host_config());
  if (!exists(dir.web_config())) copy_if_there(source.web_config(), dir.web_config());
  return report +
         "Jobs that have run since the backup may run again, so scheduling is off. Run `sublet "
         "up`,\n"
         "look at qstat, and then run: qmgr -c 'set server scheduling = True'\n";
}

}  // namespace sublet::server
