#include "common/wire/errand.hpp"

#include <sys/eventfd.h>

#include <atomic>

#include "common/os/descriptor.hpp"
#include "common/os/worker.hpp"

namespace sublet::wire {
namespace {

struct Bell {
  os::Fd descriptor{::eventfd(0, EFD_CLOEXEC)};
  // To the language a descriptor orders nothing: this is what hands the result over.
  std::atomic<bool> is_done = false;
};

}  // namespace

// The thread may outlive the loop, so it cannot post to it.
void Errand::begin(std::function<void(const std::stop_token&)> work, const Callback& done) {
  cancel();
  try {
    const auto bell = std::make_shared<Bell>();
    if (!bell->descriptor) os::fail_errno("cannot make a descriptor");
    finished_.emplace(loop_, bell->descriptor.get(), Watch::For::reading, [this, bell, done] {
      if (!bell->is_done) return;
      finished_.reset();
      done();
    });
    std::jthread thread =
        os::start_thread([bell, work = std::move(work)](const std::stop_token& token) {
          work(token);
          bell->is_done = true;
          ::eventfd_write(bell->descriptor.get(), 1);
        });
    stop_ = thread.get_stop_source();
    thread.detach();
  } catch (const std::exception&) {
    finished_.reset();
    failure_.start({}, done);
  }
}

void Errand::cancel() {
  stop();
  finished_.reset();
  failure_.cancel();
}

}  // namespace sublet::wire
