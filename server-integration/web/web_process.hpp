#pragma once

#include "common/config/web_config.hpp"
#include "common/wire/channel.hpp"
#include "common/wire/web.pb.h"

namespace sublet::server {

// One sublet-web. It speaks HTTP in a process of its own and without privileges, so that neither
// a flood nor a flaw there reaches the scheduler. It ends when its channel does.
class WebProcess {
 public:
  struct Events {
    wire::Callback on_ready;
    std::function<void(pb::WebCall)> on_call;
    std::function<void(const std::string& why)> on_end;  // may destroy it
  };

  // Throws if the configuration's files cannot be read.
  WebProcess(wire::EventLoop& loop, const config::WebConfig& config, int listener, Events events);
  ~WebProcess();
  WebProcess(const WebProcess&) = delete;
  WebProcess& operator=(const WebProcess&) = delete;

  void send(const pb::WebAnswer& answer) { channel_->send(answer); }
  // For callbacks that must not reach its successor.
  const wire::Lifetime& lifetime() const { return lifetime_; }

 private:
  void on_message(const std::string& bytes);

  Events events_;
  pid_t process_ = 0;  // once it is ready, and for as long as it is known to live
  std::unique_ptr<wire::Channel> channel_;
  wire::Lifetime lifetime_;
};

}  // namespace sublet::server
