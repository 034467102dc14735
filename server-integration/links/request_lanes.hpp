#pragma once

#include <deque>
#include <map>

#include "common/model/duration.hpp"
#include "common/model/size.hpp"
#include "common/wire/event_loop.hpp"
#include "server-integration/links/clients.hpp"

namespace sublet::server {

// Users take turns at the server, one request for each turn of the loop, however many connections
// and jobs they ask from. So a flood holds up only its sender.
class RequestLanes {
 public:
  using Handler = std::function<void(const Caller&, const pb::Request&, const Respond&)>;

  // A user may send this many seconds' worth at once.
  static constexpr Seconds burst{20};
  static constexpr Bytes most_waiting = 256 * mebibyte;

  RequestLanes(wire::EventLoop& loop, Handler handler)
      : loop_(loop), handler_(std::move(handler)) {}

  // Handles the request at once if it is the user's only one. `rate` is their limit for a second,
  // or 0 for none.
  void add(const Caller& caller, const pb::Request& request, const Respond& respond,
           std::uint64_t rate);

 private:
  struct Waiting {
    Caller caller;
    pb::Request request;
    Respond respond;
    Bytes size = 0;
  };
  struct Lane {
    std::deque<Waiting> waiting;
    Bytes size = 0;
    bool is_busy = false;
    bool is_limited = true;
    std::chrono::nanoseconds paid_until{};  // at the rate, for all that it has sent
  };

  void handle(Lane& lane, const Caller& caller, const pb::Request& request, const Respond& respond,
              Bytes size);
  void next_soon(Lane& lane);

  wire::EventLoop& loop_;
  Handler handler_;
  std::map<std::string, Lane> lanes_;  // one for each user who has ever asked
};

}  // namespace sublet::server
