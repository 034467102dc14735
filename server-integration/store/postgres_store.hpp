#pragma once

#include <atomic>
#include <mutex>
#include <thread>

#include "server-integration/store/postgres.hpp"
#include "server-integration/store/store.hpp"

namespace sublet::server {

// A store that two servers can share. The one that holds PostgreSQL's advisory lock is active.
//
// It writes through the very session that holds the lock, so a server that has lost the lock can
// write nothing. PostgreSQL ends that session when it has been silent for `session_timeout`. The
// server takes the store for its own only for `tenure` after it was last heard, which is shorter.
class PostgresStore final : public Store {
 public:
  static constexpr Milliseconds session_timeout{2500};
  static constexpr Milliseconds tenure{1500};

  // Changes nothing. Refuses a store from a newer version.
  explicit PostgresStore(std::string url);

  // False while another server has it. Makes the tables if they are missing. Only then can it be
  // written.
  bool try_to_take();
  bool has_active_server();
  // Whether no server has ever started on it.
  bool is_empty();
  Entries entries_of(const std::string& kind);

  StoredCluster load() override;
  std::optional<JobContents> contents(JobNumber job, bool with_script) override;
  std::vector<pb::JobRecord> history(JobNumber from, std::size_t most) override;
  void dump(const Apply& take) override;
  void transact(const std::function<void(const Apply&)>& body) override;
  bool is_shared() const override { return true; }
  bool is_ours() const override;

 private:
  // 0 if there are no tables.
  std::uint64_t checked_format(postgres::Connection& connection) const;
  StoredCluster load_all_but_jobs();
  void write(const std::string& script);
  void keep_session(const std::stop_token& stop);

  std::string url_;
  postgres::Connection reader_;
  std::mutex writing_;
  postgres::Connection writer_;
  std::atomic<Milliseconds> heard_at_{};
  mutable std::atomic<Milliseconds> asked_at_{};  // by is_ours(), which a live loop keeps calling
  std::atomic<bool> is_lost_ = false;
  std::string loss_;  // set before is_lost_
  std::jthread keeper_;
};

}  // namespace sublet::server
