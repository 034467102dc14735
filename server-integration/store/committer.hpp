#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "common/wire/event_loop.hpp"
#include "server-integration/store/store.hpp"

namespace sublet::server {

// Writes to the store on a thread of its own, so that the event loop never waits for the disk.
// Whatever arrives during one sync shares the next.
class Committer {
 public:
  // `on_trouble` is called when the store has become full, and when it has caught up again.
  Committer(wire::EventLoop& loop, Store& store, wire::Callback on_trouble);

  // Calls `then` on the loop once these changes and all earlier ones are on disk, in the order of
  // the calls, and only while the store is certain to be ours; at once if there is nothing to wait
  // for. A full store is tried again until it has room. Any other failure is thrown out of the
  // loop: the state in memory is then ahead of the store, and only a restart brings them together.
  void commit(Changes changes, wire::Callback then);
  // Why nothing can be stored; empty if it can.
  const std::string& trouble() const { return trouble_; }

 private:
  struct Waiter {
    std::uint64_t serial = 0;  // of the last changes before it
    wire::Callback then;
  };

  void release();
  void watch_tenure();
  void write_until(const std::stop_token& stop);

  wire::EventLoop& loop_;
  Store& store_;
  wire::Callback on_trouble_;

  // The loop's own.
  std::uint64_t given_ = 0;
  std::uint64_t stored_ = 0;
  std::deque<Waiter> waiters_;
  std::string trouble_;
  wire::Timer tenure_watch_;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::vector<Changes> changes_;
  std::jthread writer_;
};

}  // namespace sublet::server
