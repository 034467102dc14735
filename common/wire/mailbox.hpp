#pragma once

#include <mutex>

#include "common/wire/event_loop.hpp"

namespace sublet::wire {

// For threads that nobody waits for, and that may call when the loop is gone. Its owner shares it
// with them, and closes it on the way out.
class Mailbox {
 public:
  explicit Mailbox(EventLoop& loop) : loop_(&loop) {}

  void post(Callback callback) {
    const std::lock_guard lock(mutex_);
    if (loop_ != nullptr) loop_->post(std::move(callback));
  }

  void close() {
    const std::lock_guard lock(mutex_);
    loop_ = nullptr;
  }

 private:
  std::mutex mutex_;
  EventLoop* loop_;
};

}  // namespace sublet::wire
