#include "server-integration/store/committer.hpp"

#include <utility>

namespace sublet::server {
namespace {

constexpr Milliseconds pause_while_full{500};
constexpr Milliseconds pause_between_looks{100};

}  // namespace

Committer::Committer(wire::EventLoop& loop, Store& store, wire::Callback on_trouble)
    : loop_(loop),
      store_(store),
      on_trouble_(std::move(on_trouble)),
      tenure_watch_(loop),
      writer_([this](const std::stop_token& stop) { write_until(stop); }) {
  if (store_.is_shared()) watch_tenure();
}

void Committer::commit(Changes changes, wire::Callback then) {
  if (changes.empty() && waiters_.empty() && store_.is_ours()) return then();
  if (!changes.empty()) {
    ++given_;
    {
      const std::scoped_lock lock(mutex_);
      changes_.push_back(std::move(changes));
    }
    wake_.notify_one();
  }
  waiters_.push_back({given_, std::move(then)});
}

// A waiter stays in line while it is called, so that those which it adds come after it.
void Committer::release() {
  for (; store_.is_ours() && !waiters_.empty() && waiters_.front().serial <= stored_;
       waiters_.pop_front())
    waiters_.front().then();
}

void Committer::watch_tenure() {
  tenure_watch_.start(pause_between_looks, [this] {
    watch_tenure();
    release();
  });
}

void Committer::write_until(const std::stop_token& stop) {
  std::vector<Changes> batch;
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [&] { return !changes_.empty() || !batch.empty(); })) {
    std::ranges::move(std::exchange(changes_, {}), std::back_inserter(batch));
    lock.unlock();
    try {
      store_.commit(batch);
    } catch (const StoreFull& error) {
      loop_.post([this, why = std::string(error.what())] {
        if (std::exchange(trouble_, why).empty()) on_trouble_();
      });
      lock.lock();
      if (wake_.wait_for(lock, stop, pause_while_full, [&stop] { return stop.stop_requested(); }))
        return;
      continue;
    } catch (const std::exception&) {
      return loop_.post([error = std::current_exception()] { std::rethrow_exception(error); });
    }
    loop_.post([this, count = batch.size()] {
      stored_ += count;
      release();
      if (!std::exchange(trouble_, {}).empty()) on_trouble_();
    });
    batch = {};
    lock.lock();
  }
}

}  // namespace sublet::server
