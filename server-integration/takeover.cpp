#include "server-integration/takeover.hpp"

#include <thread>

#include "common/config/server_config.hpp"
#include "common/joining/files.hpp"
#include "common/os/log.hpp"
#include "server-integration/gate/description.hpp"
#include "server-integration/store/kept_files.hpp"
#include "server-integration/store/places.hpp"
#include "server-integration/store/postgres_store.hpp"
#include "server-integration/store/sqlite_store.hpp"

namespace sublet::server {
namespace {

constexpr Milliseconds pause_between_tries{100};
// A server that was killed a moment ago may still seem to be active.
constexpr std::uint64_t tries_before_standing_by = 3;

[[noreturn]] void fail_for_two_sites(const os::ClusterDir& dir) {
  fail(
      "both the database and {} hold a site; name an empty database to move this one there, or "
      "use a new --dir to be a standby",
      sqlite_file(dir).string());
}

// A new site would delete them as unused, and they may be on a file system that another shares.
void require_no_images(const os::ClusterDir& dir) {
  const os::Path folder = dir.server_state() / "images";
  if (exists(folder) && !is_empty(folder))
    fail(
        "{} holds the images of a site, and this server would begin a new one; name that site's "
        "database, run `sublet restore`, or move the folder away",
        folder.string());
}

// The old file is renamed last, so after a crash in between both hold the same.
void move_site(const os::ClusterDir& dir, PostgresStore& store) {
  const os::Path file = sqlite_file(dir);
  {
    SqliteStore old(file);
    if (store.is_empty()) {
      Changes files;
      KeptFiles(dir, {}).take_changes(files);
      store.transact([&](const Store::Apply& apply) {
        old.dump(apply);
        apply(files);
      });
    } else if (const StoredCluster here = old.load(), there = store.load();
               here.counters.epoch != there.counters.epoch ||
               here.counters.next_job != there.counters.next_job ||
               store.entries_of(
                   KeptFiles::kind)[{KeptFiles::kind, joining::authority_file(dir).filename()}] !=
                   os::try_read_file(joining::authority_file(dir))) {
      fail_for_two_sites(dir);
    }
  }
  joining::write_durably(joining::postgres_marker(dir), "");
  std::filesystem::rename(file, file.string() + ".moved");
  log::info("moved the site to PostgreSQL; {}.moved is no longer used", file.string());
}

// So that this machine's commands find the active server, and trust it.
void describe_site(const os::ClusterDir& dir, const config::ServerConfig& config,
                   PostgresStore& store) {
  if (exists(sqlite_file(dir))) fail_for_two_sites(dir);
  const Entries stored = store.is_empty() ? Entries() : store.entries_of(KeptFiles::kind);
  if (stored.empty()) return;
  const KeptFiles files(dir, stored);
  const auto known = config::read_membership(dir);
  describe_cluster(
      dir, config,
      joining::read_identity(joining::authority_file(dir), "run `sublet server init`").certificate,
      known ? known->service : "");
  joining::write_durably(joining::postgres_marker(dir), "");
}

void adopt_site(const os::ClusterDir& dir, const config::ServerConfig& config,
                PostgresStore& store) {
  if (exists(sqlite_file(dir))) return move_site(dir, store);
  if (exists(joining::postgres_marker(dir)) && !store.is_empty()) return;
  if (exists(joining::postgres_marker(dir))) {
    fail(
        "the database {} is empty, and this server has had a site in PostgreSQL; mend the setting, "
        "or run `sublet restore`",
        config.database);
  }
  if (store.is_empty()) {
    require_no_images(dir);
    store.commit({{Counters{.epoch = 1}}});
  }
  joining::write_durably(joining::postgres_marker(dir), "");
}

std::unique_ptr<Store> take_postgres(const os::ClusterDir& dir, const config::ServerConfig& config,
                                     const std::function<void(const std::string&)>& wait_as) {
  auto store = std::make_unique<PostgresStore>(config.database);
  for (std::uint64_t tries = 1; !store->try_to_take(); ++tries) {
    std::this_thread::sleep_for(pause_between_tries);
    if (tries != tries_before_standing_by) continue;
    describe_site(dir, config, *store);
    wait_as("stands by, since another server is active");
  }
  adopt_site(dir, config, *store);
  return store;
}

}  // namespace

std::unique_ptr<Store> take_store(const os::ClusterDir& dir,
                                  const std::function<void()>& on_waiting) {
  const config::ServerConfig config =
      exists(dir.server_config()) ? config::read_server_config(dir) : config::ServerConfig();
  std::filesystem::remove(joining::waiting_file(dir));
  if (config.database.empty()) {
    if (exists(joining::postgres_marker(dir)))
      fail("the site is in PostgreSQL; name that as `database` in {}, or run `sublet restore`",
           dir.server_config().string());
    if (!exists(sqlite_file(dir))) require_no_images(dir);
    return std::make_unique<SqliteStore>(sqlite_file(dir));
  }
  if (!config.standby.empty() && exists(dir.host_config()) && !dir.host_has_joined())
    fail(
        "the host on this machine could not follow to a standby; first run `sublet host join` "
        "here");

  std::string role;
  const auto wait_as = [&](const std::string& news) {
    if (std::exchange(role, news) == news) return;
    log::info("this server {}", news);
    os::replace_file(joining::waiting_file(dir), news + "\n");
    on_waiting();
  };
  for (;; std::this_thread::sleep_for(pause_between_tries)) {
    try {
      auto store = take_postgres(dir, config, wait_as);
      std::filesystem::remove(joining::waiting_file(dir));
      return store;
    } catch (const StoreLost& error) {
      // A database that has never answered is more likely a slip than an outage.
      if (!exists(joining::postgres_marker(dir))) fail("{}", error.what());
      wait_as(fmt::format("waits for {}", error.what()));
    }
  }
}

}  // namespace sublet::server
