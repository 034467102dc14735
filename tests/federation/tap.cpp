#include "tests/federation/tap.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/os/tcp.hpp"
#include "common/os/worker.hpp"
#include "tests/support/sandbox.hpp"

namespace sublet::test {

Tap::Tap(std::string address, std::uint16_t port)
    : address_(std::move(address)),
      port_(port),
      listener_(os::listen_on_port("", 0)),
      thread_(os::start_thread(std::bind_front(&Tap::serve, this))) {}

std::uint16_t Tap::port() const { return os::local_port(listener_.get()); }

void Tap::break_and_mend() {
  must_break_ = true;
  wait_until("the tap has hung up", [this] { return !must_break_; });
}

void Tap::serve(const std::stop_token& stop) {
  os::Fd home;
  os::Fd site;
  while (!stop.stop_requested()) {
    std::array<pollfd, 3> events{
        {{listener_.get(), POLLIN}, {home.get(), POLLIN}, {site.get(), POLLIN}}};
    ::poll(events.data(), events.size(), 10);
    const bool breaks = must_break_;
    if (breaks || (events[1].revents != 0 && !pass(home, site, true)) ||
        (events[2].revents != 0 && !pass(site, home, false))) {
      home = {};
      site = {};
    }
    if (breaks) {
      loss_ = Loss::nothing;
      must_break_ = false;
    }
    if (events[0].revents == 0) continue;
    home = os::Fd(::accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    site = os::start_connecting(address_, port_);
    ::fcntl(site.get(), F_SETFL, 0);
  }
}

bool Tap::pass(const os::Fd& from, const os::Fd& to, bool is_from_home) {
  std::array<char, 65536> bytes{};
  const ssize_t count = ::read(from.get(), bytes.data(), bytes.size());
  if (count <= 0) return false;
  if (is_from_home && static_cast<std::size_t>(count) >= size_of_an_order)
    has_seen_the_order_ = true;
  const Loss loss = loss_;
  const bool is_lost =
      loss == Loss::everything || (is_from_home && loss == Loss::from_home) ||
      (has_seen_the_order_ && loss == (is_from_home ? Loss::the_order : Loss::after_the_order));
  return is_lost || ::send(to.get(), bytes.data(), count, MSG_NOSIGNAL) == count;
}

}  // namespace sublet::test
