#include "hostd/lease.hpp"

#include <ctime>

#include "common/model/text.hpp"
#include "common/os/log.hpp"

namespace sublet::hostd {

Lease::Lease(wire::EventLoop& loop, os::Path file, std::string incarnation,
             wire::Callback on_change)
    : file_(std::move(file)),
      incarnation_(std::move(incarnation)),
      on_change_(std::move(on_change)),
      timer_(loop) {
  const std::string recorded = os::try_read_file(file_).value_or("");
  const auto fields = words(recorded);
  if (fields.size() != 3 || fields[0] != incarnation_) return;
  length_ = Milliseconds(parse_signed(fields[1]).value_or(1));
  end_ = Milliseconds(parse_signed(fields[2]).value_or(0));
  watch();
}

Milliseconds Lease::clock() {
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return Seconds(now.tv_sec) + Milliseconds(now.tv_nsec / 1'000'000);
}

void Lease::renew(const pb::ToHost::Lease& lease) {
  length_ = Milliseconds(lease.length_ms());
  end_ = Milliseconds(lease.ping_ms()) + length_;
  usage_interval_ = Seconds(lease.usage_interval_s());
  try {
    os::replace_file(file_, fmt::format("{} {} {}\n", incarnation_, length_.count(), end_.count()));
  } catch (const Error& error) {
    log::warning("{}", error.what());
  }
  watch();
  on_change_();
}

// In short steps, since timers stand still during a suspend.
void Lease::watch() {
  timer_.start(std::min<Milliseconds>(left(), Seconds(1)),
               [this] { has_run_out() ? on_change_() : watch(); });
}

}  // namespace sublet::hostd
