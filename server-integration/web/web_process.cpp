#include "server-integration/web/web_process.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "common/model/duration.hpp"
#include "common/os/log.hpp"
#include "common/os/machine.hpp"
#include "common/os/process.hpp"

namespace sublet::server {

WebProcess::WebProcess(wire::EventLoop& loop, const config::WebConfig& config, int listener,
                       Events events)
    : events_(std::move(events)) {
  pb::WebSetup setup;
  setup.set_takes_kerberos(!config.keytab.empty());
  if (!config.certificate.empty()) {
    setup.set_certificate(os::read_file(config.certificate));
    setup.set_key(os::read_file(config.key));
    if (setup.certificate().empty()) fail("{} is empty", config.certificate.string());
  }
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    os::fail_errno("cannot make a socket");
  os::Fd ours(ends[0]);
  const os::Fd theirs(ends[1]);
  os::spawn_detached({.arguments = {os::sibling_program("sublet-web"), "--serve"},
                      .descriptors = {-1, -1, STDERR_FILENO, theirs.get(), listener}});
  const auto on_close = [this] {
    process_ = 0;
    std::exchange(events_.on_end, nullptr)("sublet-web has ended");
  };
  channel_ = std::make_unique<wire::Channel>(
      loop, std::move(ours), wire::Framing::stream,
      wire::Channel::Handlers{std::bind_front(&WebProcess::on_message, this), on_close});
  channel_->send(setup);
}

// So that its port is free, and `sublet down` leaves nothing.
WebProcess::~WebProcess() {
  try {
    if (process_ > 0) os::signal_and_wait(process_, SIGKILL, Seconds(2));
  } catch (const std::exception& error) {
    log::write(log::Level::warning, error.what());
  }
}

void WebProcess::on_message(const std::string& bytes) {
  if (process_ > 0) {
    if (pb::WebCall call; call.ParseFromString(bytes)) events_.on_call(std::move(call));
    return;
  }
  pb::WebStarted started;
  if (!started.ParseFromString(bytes) || started.process() <= 0)
    return std::exchange(events_.on_end, nullptr)(started.error());
  process_ = started.process();
  std::exchange(events_.on_ready, nullptr)();
}

}  // namespace sublet::server
