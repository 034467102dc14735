#include "common/wire/terminal_line.hpp"

#include <sys/eventfd.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "common/wire/client.hpp"

namespace sublet::wire {
namespace {

constexpr std::size_t window = 64 * kibibyte;
constexpr std::chrono::milliseconds pause_between_tries{100};

// Waits for the server however long it is away.
pb::TerminalNews insist(Client& client, const pb::Request& request) {
  for (;; std::this_thread::sleep_for(pause_between_tries)) {
    try {
      return client.call(request).terminal();
    } catch (const Unreachable&) {
      continue;
    } catch (const Error& error) {
      pb::TerminalNews over;
      over.set_job_state("C");
      if (error.fault() != Fault::unknown_job) over.set_comment(error.what());
      return over;
    }
  }
}

}  // namespace

struct TerminalLine::State {
  template <class Change>
  void change(const Change& how) {
    const std::scoped_lock lock(mutex);
    how(own);
    own.set_version(own.version() + 1);
    is_due = true;
    wake.notify_one();
  }

  void keep_posting(Client client, pb::Request request) {
    for (;; insist(client, request)) {
      std::unique_lock lock(mutex);
      wake.wait(lock, [this] { return std::exchange(is_due, false); });
      *request.mutable_terminal()->mutable_own() = own;
    }
  }

  void keep_listening(Client client, pb::Request request) {
    pb::TerminalCall& call = *request.mutable_terminal();
    while (call.seen_state() != "C") {
      const pb::TerminalNews news = insist(client, request);
      call.set_seen_version(news.other().version());
      call.set_seen_state(news.job_state());
      hear(news);
    }
  }

  void hear(const pb::TerminalNews& news) {
    const std::scoped_lock lock(mutex);
    latest.set_job_state(news.job_state());
    latest.set_comment(news.comment());
    if (news.other().version() > latest.other().version()) *latest.mutable_other() = news.other();
    if (const std::uint64_t taken = latest.other().taken(); taken > own.offset()) {
      own.mutable_bytes()->erase(0, taken - own.offset());
      own.set_offset(taken);
    }
    is_due |= !news.knows_yours();
    wake.notify_one();
    ::eventfd_write(signal.get(), 1);
  }

  std::mutex mutex;
  std::condition_variable wake;
  os::Fd signal{::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  pb::Terminal own;
  bool is_due = false;
  pb::TerminalNews latest;
};

TerminalLine::TerminalLine(const os::ClusterDir& dir, std::string job)
    : state_(std::make_shared<State>()) {
  if (!state_->signal) os::fail_errno("cannot make an eventfd");
  pb::Request request;
  request.mutable_terminal()->set_job(std::move(job));
  std::thread(&State::keep_posting, state_, Client(dir), request).detach();
  std::thread(&State::keep_listening, state_, Client(dir), request).detach();
}

int TerminalLine::descriptor() const { return state_->signal.get(); }

pb::TerminalNews TerminalLine::news() {
  const std::scoped_lock lock(state_->mutex);
  eventfd_t count = 0;
  ::eventfd_read(descriptor(), &count);
  pb::TerminalNews news = state_->latest;
  news.mutable_other()->mutable_bytes()->erase(0, state_->own.taken() - news.other().offset());
  return news;
}

void TerminalLine::take(std::size_t count) {
  state_->change([count](pb::Terminal& own) { own.set_taken(own.taken() + count); });
}

std::size_t TerminalLine::room() const {
  const std::scoped_lock lock(state_->mutex);
  return window - std::min(window, state_->own.bytes().size());
}

bool TerminalLine::is_all_taken() const { return room() == window; }

void TerminalLine::send(std::string_view bytes) {
  state_->change([bytes](pb::Terminal& own) { own.mutable_bytes()->append(bytes); });
}

void TerminalLine::resize(unsigned rows, unsigned columns) {
  state_->change([=](pb::Terminal& own) {
    own.set_rows(rows);
    own.set_columns(columns);
  });
}

void TerminalLine::end() {
  state_->change([](pb::Terminal& own) { own.set_has_ended(true); });
}

}  // namespace sublet::wire
