#pragma once

#include <atomic>
#include <optional>

#include "common/os/worker.hpp"
#include "server-integration/store/sqlite.hpp"

namespace sublet::server::sqlite {

// Keeps the write-ahead log short. Left to SQLite, that would hold up one commit in a few hundred
// for as long as a thousand scattered writes take.
class Checkpointer {
 public:
  Checkpointer(const os::Path& file, Database& writer);

  // Call once the store has a log. SQLite would open that at the first checkpoint, when there may
  // be no descriptor to spare.
  void open_log();
  // Call from the writer's thread after each transaction.
  void review();

 private:
  enum class Step { none, copying, copied };

  Database& writer_;
  Database own_;
  int pages_ = 0;
  std::atomic<Step> step_ = Step::none;
  std::optional<os::Worker> worker_;
};

}  // namespace sublet::server::sqlite
