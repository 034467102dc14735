#include "common/wire/event_loop.hpp"

// Boost 1.74's coroutine support uses std::exchange without including it.
// clang-format off
#include <utility>
// clang-format on

#include <algorithm>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>

#include "common/os/descriptor.hpp"

namespace sublet::wire {
namespace {

namespace asio = boost::asio;
using Descriptor = asio::posix::stream_descriptor;

void spawn(asio::io_context& context, asio::awaitable<void> task) {
  asio::co_spawn(context, std::move(task), [](const std::exception_ptr& error) {
    if (error) std::rethrow_exception(error);
  });
}

asio::awaitable<void> relay_signals(std::unique_ptr<asio::signal_set> signals, Callback callback) {
  for (;;) {
    co_await signals->async_wait(asio::use_awaitable);
    callback();
  }
}

}  // namespace

struct EventLoop::State {
  asio::io_context context{1};
};

EventLoop::EventLoop() : state_(std::make_unique<State>()) {}
EventLoop::~EventLoop() = default;

void EventLoop::run() {
  const auto keep_running = asio::make_work_guard(state_->context);
  state_->context.restart();
  state_->context.run();
}

void EventLoop::stop() { state_->context.stop(); }

void EventLoop::post(Callback callback) { asio::post(state_->context, std::move(callback)); }

void EventLoop::on_signal(int number, Callback callback) {
  auto signals = std::make_unique<asio::signal_set>(state_->context, number);
  spawn(state_->context, relay_signals(std::move(signals), std::move(callback)));
}

// Setting the kernel's timer is slow, above all in a virtual machine. So a deadline that is only
// put off stays armed as it was, and one without a delay is posted.
struct Timer::State : std::enable_shared_from_this<State> {
  using Clock = std::chrono::steady_clock;

  explicit State(asio::io_context& context) : timer(context) {}

  void arm() {
    const auto ring = [weak = weak_from_this(), expected = ++generation](const auto&...) {
      if (const auto state = weak.lock(); state && state->generation == expected) state->ring();
    };
    armed_for = due;
    if (due <= Clock::now()) return asio::post(timer.get_executor(), ring);
    timer.expires_at(due);
    timer.async_wait(ring);
  }

  void ring() {
    const Clock::time_point reached = std::exchange(armed_for, Clock::time_point::max());
    if (!callback) return;
    due > reached ? arm() : std::exchange(callback, nullptr)();
  }

  asio::steady_timer timer;
  Callback callback;
  Clock::time_point due;
  Clock::time_point armed_for = Clock::time_point::max();
  std::uint64_t generation = 0;  // Asio cannot cancel a wait that has expired but not yet run
};

Timer::Timer(EventLoop& loop) : state_(std::make_shared<State>(loop.state_->context)) {}
Timer::~Timer() = default;

void Timer::start(std::chrono::nanoseconds delay, Callback callback) {
  const State::Clock::time_point now = State::Clock::now();
  const auto longest = State::Clock::time_point::max() - now - std::chrono::seconds(1);
  state_->callback = std::move(callback);
  state_->due = now + std::clamp<std::chrono::nanoseconds>(delay, {}, longest);
  if (state_->due < state_->armed_for) state_->arm();
}

void Timer::cancel() { state_->callback = nullptr; }

bool Timer::pending() const { return state_->callback != nullptr; }

struct Watch::State {
  Descriptor descriptor;
  Callback callback;

  static asio::awaitable<void> relay(std::shared_ptr<State> state, Descriptor::wait_type event) {
    while (state->descriptor.is_open()) {
      // An error needs no handling here: the callback meets it when it reads or writes.
      boost::system::error_code error;
      co_await state->descriptor.async_wait(event,
                                            asio::redirect_error(asio::use_awaitable, error));
      if (state->descriptor.is_open()) state->callback();
    }
  }
};

// The descriptor is copied, since Asio takes each number once, and a channel watches both ways.
Watch::Watch(EventLoop& loop, int descriptor, For event, Callback callback)
    : state_(std::make_shared<State>(
          State{Descriptor(loop.state_->context, os::duplicate(descriptor).release()),
                std::move(callback)})) {
  spawn(loop.state_->context, State::relay(state_, event == For::reading ? Descriptor::wait_read
                                                                         : Descriptor::wait_write));
}

Watch::~Watch() { const os::Fd closed(state_->descriptor.release()); }

}  // namespace sublet::wire
