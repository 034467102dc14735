#pragma once

#include "common/model/duration.hpp"
#include "common/os/cluster_dir.hpp"
#include "common/tls/handshake.hpp"
#include "common/wire/listener.hpp"
#include "hostd/relay/multiplexer.hpp"

namespace sublet::hostd {

// Where the hosts beneath a relay connect. It checks their certificates, and leaves it to the
// server to say whether they are members, and this relay's.
class RelayPort {
 public:
  // Throws if it cannot listen.
  RelayPort(wire::EventLoop& loop, const os::ClusterDir& dir, std::uint16_t port,
            Multiplexer& multiplexer);
  ~RelayPort();
  RelayPort(const RelayPort&) = delete;
  RelayPort& operator=(const RelayPort&) = delete;

  std::uint16_t port() const { return port_; }

 private:
  using Id = std::uint64_t;

  struct Stranger {
    std::string address;
    std::unique_ptr<tls::Handshake> handshake;
  };

  struct Beneath {
    explicit Beneath(wire::EventLoop& loop) : farewell(loop) {}

    std::unique_ptr<wire::Channel> channel;
    Multiplexer::Link link = 0;
    wire::Timer farewell;
  };

  void on_connection(os::Fd socket);
  void on_link(Id id, tls::Link link);
  void pass_down(Id id, const std::string& message);
  void dismiss(Id id);
  void remove(Id id);

  wire::EventLoop& loop_;
  std::uint16_t port_;
  Multiplexer& multiplexer_;
  std::string authority_;
  tls::Context context_;
  Id last_id_ = 0;
  std::map<Id, Stranger> strangers_;  // the oldest first
  std::map<Id, Beneath> hosts_;
  wire::Listener listener_;
};

}  // namespace sublet::hostd
