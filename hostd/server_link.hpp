#pragma once

#include "common/delivery/output_writer.hpp"
#include "hostd/dialer/dialer.hpp"
#include "hostd/relay/relay_port.hpp"
#include "hostd/slot_commands.hpp"
#include "images/netboot/keeper.hpp"

namespace sublet::hostd {

// The host's one connection to the server, made again whenever it breaks or falls silent. Each
// begins with a full snapshot, so nothing needs to be queued in between.
class ServerLink {
 public:
  // The owners' business, which is not the Host's.
  struct Extension {
    std::function<void(const pb::Owners&)> on_owners;
    std::function<PendingCommand(const pb::HostCommand&)> begin_command;
    std::function<void(pb::FromHost&, bool is_snapshot)> add_news;
  };

  ServerLink(wire::EventLoop& loop, const os::ClusterDir& dir, Host& host, Extension extension);

  // Sends what has changed on the host, and the answers that this makes ready.
  void report();

 private:
  void dial();
  void greet(std::unique_ptr<wire::Channel> channel);
  void lose(const std::string& why);
  Milliseconds lease_for_timing() const;
  void add_ping(pb::FromHost& message);
  void await_message();
  void obey(const pb::ToHost& order);
  PendingCommand begin(const pb::ToHost::Call& call);
  // `start` gets what is to be called, in a later turn or at once, with the outcome.
  PendingCommand await_outcome(
      const std::function<void(std::function<void(const delivery::Written&)>)>& start);
  // Returns why it cannot.
  std::string serve_as_relay();
  void on_accepted();
  void publish_state();

  wire::EventLoop& loop_;
  os::ClusterDir dir_;
  Host& host_;
  Extension extension_;
  Dialer dialer_;
  delivery::OutputWriter output_;
  std::unique_ptr<wire::Channel> channel_;
  Multiplexer carried_;
  std::optional<RelayPort> relay_port_;
  netboot::Keeper boot_server_;
  bool accepted_ = false;
  std::string trouble_;  // why there is no link
  std::string published_;
  wire::Timer retry_;
  wire::Timer ping_;
  wire::Timer silence_;
  Milliseconds next_pause_;
  std::uint64_t epoch_ = 0;
  std::map<std::uint64_t, PendingCommand> calls_;
};

}  // namespace sublet::hostd
