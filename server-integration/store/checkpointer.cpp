#include "server-integration/store/checkpointer.hpp"

#include <utility>

namespace sublet::server::sqlite {
namespace {

constexpr int pages_in_a_full_log = 1000;

}  // namespace

Checkpointer::Checkpointer(const os::Path& file, Database& writer) : writer_(writer), own_(file) {
  writer_.on_commit([this](int pages) { pages_ = pages; });
}

void Checkpointer::open_log() { own_.execute("PRAGMA user_version"); }

// The log begins anew only if all of it has been copied. So the writer copies the last few pages,
// which it has added meanwhile.
void Checkpointer::review() {
  const bool is_full = std::exchange(pages_, 0) >= pages_in_a_full_log;
  if (step_ == Step::copied) {
    if (is_full) writer_.checkpoint();
    step_ = Step::none;
  } else if (is_full && step_ == Step::none) {
    step_ = Step::copying;
    if (!worker_) worker_.emplace();
    worker_->post([this] {
      own_.checkpoint();
      step_ = Step::copied;
    });
  }
}

}  // namespace sublet::server::sqlite
