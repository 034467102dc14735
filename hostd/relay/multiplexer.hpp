#pragma once

#include <map>

#include "common/wire/channel.hpp"
#include "common/wire/host.pb.h"

namespace sublet::hostd {

// Carries the links of the hosts beneath a relay within the relay's own. Their reports are merged
// into few messages on the way up; orders are passed down at once.
class Multiplexer {
 public:
  using Link = std::uint64_t;

  // Either may remove any host.
  struct Host {
    pb::Relayed::Arrival arrival;
    std::function<void(const std::string& message)> on_message;
    wire::Callback on_close;  // it is removed by then
  };

  struct Upstream {
    std::function<void(const pb::FromHost&)> send;
    std::function<Bytes()> backlog;
  };

  explicit Multiplexer(wire::EventLoop& loop) : pause_(loop) {}

  // Hosts that come while there is none wait for it.
  void connect(Upstream upstream);
  // Closes the links that the server knew of.
  void disconnect();

  Link add(Host host);
  void remove(Link link);
  // False if the host has no right to send that, or is the cause of a backlog.
  [[nodiscard]] bool pass_up(Link link, std::string message);
  void pass_down(const pb::ToHost& parcel);

 private:
  struct Carried {
    Host host;
    bool is_answered = false;
    Bytes in_backlog = 0;
  };

  void announce(Link link, const Carried& carried);
  void pack(pb::Relayed item, bool can_wait = false);
  void send_parcel();
  void close(Link link);

  std::optional<Upstream> upstream_;
  std::map<Link, Carried> carried_;
  Link last_link_ = 0;
  pb::FromHost parcel_;
  Bytes parcel_size_ = 0;
  wire::Timer pause_;
  std::chrono::steady_clock::time_point sent_at_;
  bool is_urgent_ = false;
};

}  // namespace sublet::hostd
