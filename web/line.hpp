#pragma once

#include <future>
#include <map>
#include <mutex>

#include "common/model/duration.hpp"
#include "common/os/descriptor.hpp"
#include "common/wire/framing.hpp"
#include "common/wire/web.pb.h"

namespace sublet::web {

// The connection to the server that has started us. All threads share it.
class Line {
 public:
  explicit Line(os::Fd socket) : socket_(std::move(socket)) {}

  // The first words, before there are threads.
  pb::WebSetup await_setup();
  void send(const google::protobuf::MessageLite& message);

  // Hands out the answers, and returns when the server has gone.
  void listen(const std::function<void()>& on_change);
  // Blocks. Throws Fault::host_down if no answer comes in time.
  pb::WebAnswer ask(pb::WebCall call, Seconds patience);

 private:
  std::optional<std::string> receive();

  os::Fd socket_;
  wire::FrameReader reader_;
  std::mutex sending_;
  std::mutex mutex_;
  std::uint64_t last_id_ = 0;
  std::map<std::uint64_t, std::promise<pb::WebAnswer>> waiting_;
};

}  // namespace sublet::web
