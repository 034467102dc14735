#pragma once

#include <array>

#include "common/config/membership.hpp"
#include "common/joining/gate_call.hpp"
#include "common/os/worker.hpp"
#include "common/tls/certificate.hpp"
#include "hostd/dialer/dialer.hpp"
#include "hostd/dialer/relay_dialer.hpp"

namespace sublet::hostd {

// The way to the server of the cluster that this machine has joined. The name service and the disk
// are used from threads, since either may be slow.
class RemoteServer {
 public:
  RemoteServer(wire::EventLoop& loop, os::ClusterDir dir, Dialer::Dialled on_successor);

  void dial(Dialer::Dialled done);

  const pb::Route& route() const { return route_; }
  void set_route(const pb::Route& route);
  void set_lease(Milliseconds length);

 private:
  // In remote_relays.cpp, like the two above.
  void read_route();
  void dial_relays();
  void adopt_relay(const std::string& relay, const pb::Ruling& ruling);
  void seek_a_better_relay(Milliseconds within = Milliseconds(500));

  void dial_server();
  void read_membership();
  void look_up();
  void call();
  std::vector<std::string> addresses() const;
  void adopt_link(const tls::Link& link, const pb::Ruling& ruling);
  void knock_soon();
  void on_knock(tls::Link link, const pb::Ruling& ruling);
  void on_ruling(tls::Link link, const pb::Ruling& ruling);
  void fail_dial(const std::string& why, Milliseconds delay = {});
  std::string describe_failure(const tls::Link& link, const pb::Ruling& ruling) const;

  void renew();
  void on_renewal(const tls::Link& link, const pb::Ruling& ruling);
  void adopt(const tls::Identity& identity);
  void note_settings(const std::string& service, const std::string& standby);
  void store(std::function<void()> write);

  wire::EventLoop& loop_;
  os::ClusterDir dir_;
  config::Membership membership_;
  std::string authority_;
  tls::Identity identity_;
  tls::Certificate certificate_;
  std::optional<tls::Context> context_;

  // The last that `server` and `standby` were known to have.
  std::array<std::vector<std::string>, 2> addresses_;
  std::size_t active_ = 0;   // which of them answered last
  std::uint64_t epoch_ = 0;  // of that one
  bool looking_up_ = false;

  pb::Route route_;
  std::string relay_;  // that the present link goes through
  Milliseconds patience_with_relays_{4000};
  std::unique_ptr<RelayDialer> relay_dialer_;
  wire::Timer relay_timer_;

  Dialer::Dialled dialled_;
  bool awaits_addresses_ = false;
  std::unique_ptr<joining::GateCall> call_;
  wire::Timer dial_timer_;

  Dialer::Dialled on_successor_;
  std::unique_ptr<joining::GateCall> knock_;
  wire::Timer knock_timer_;
  std::unique_ptr<joining::GateCall> renewal_;
  wire::Timer renewal_timer_;
  std::string last_renewal_failure_;

  wire::Lifetime lifetime_;
  os::Worker resolver_;
  os::Worker writer_;
};

}  // namespace sublet::hostd
