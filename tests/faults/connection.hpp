#pragma once

#include <memory>

#include "common/wire/host.pb.h"
#include "tests/faults/timeline.hpp"

namespace sublet::faults {

// Between a host and the server. As with TCP, messages keep their order, and once one is lost so
// are all after it. Any may come late, and any but the first may come twice.
struct Connection {
  template <class Message>
  struct Direction {
    std::function<void(const Message&)> receive;  // empty once the receiver has hung up
    wire::Callback on_close;
    bool is_lost = false;
    Time last_arrival{-1};
  };

  std::uint64_t serial = 0;
  Direction<pb::ToHost> to_host;
  Direction<pb::FromHost> to_server;
};
using SharedConnection = std::shared_ptr<Connection>;

template <class Message>
void in_turn(Timeline& time, Connection::Direction<Message>& way, wire::Callback arrival) {
  way.is_lost |= time.fault_in(400);
  if (way.is_lost) return;
  const Milliseconds delay = time.fault_in(60) ? time.between(0ms, 15s) : time.between(0ms, 5ms);
  way.last_arrival = std::max(way.last_arrival, time.now() + delay);
  time.after(way.last_arrival - time.now(), std::move(arrival));
}

template <class Message>
void send(Timeline& time, const SharedConnection& connection, Connection::Direction<Message>& way,
          const Message& message) {
  const bool is_first = way.last_arrival < Time();
  for (int copies = !is_first && time.fault_in(20) ? 2 : 1; copies > 0; --copies) {
    in_turn(time, way, [connection, &way, message] {
      if (const auto receive = way.receive) receive(message);
    });
  }
}

// The other end hears of it after what was sent before, unless this one has lost its power.
template <class In, class Out>
void hang_up(Timeline& time, const SharedConnection& connection, Connection::Direction<In>& in,
             Connection::Direction<Out>& out, bool silently = false) {
  in.receive = nullptr;
  in.on_close = nullptr;
  out.is_lost |= silently;
  in_turn(time, out, [connection, &out] {
    if (const auto on_close = out.on_close) on_close();
  });
}

}  // namespace sublet::faults
