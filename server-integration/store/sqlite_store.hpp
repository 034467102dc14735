#pragma once

#include "server-integration/store/checkpointer.hpp"
#include "server-integration/store/store.hpp"

namespace sublet::server {

class SqliteStore final : public Store {
 public:
  // Makes the store if the file is missing. Refuses one from a newer version, untouched.
  explicit SqliteStore(const os::Path& file);
  // As it is at one moment, in whatever format it has. A server may be using it.
  static void copy(const os::Path& from, const os::Path& to);

  StoredCluster load() override;
  std::optional<JobContents> contents(JobNumber job, bool with_script) override;
  std::vector<pb::JobRecord> history(JobNumber from, std::size_t most) override;
  void dump(const Apply& take) override;
  void transact(const std::function<void(const Apply&)>& body) override;

 private:
  StoredCluster load_all_but_jobs();
  void fit_cache();
  void apply(const Changes& changes);
  std::uint64_t share_text(const std::string& text);
  void erase_job(JobNumber job);

  sqlite::Database writer_;
  sqlite::Database reader_;
  sqlite::Checkpointer checkpointer_;
  std::uint64_t commits_ = 0;
};

}  // namespace sublet::server
