#pragma once

#include <unordered_map>

#include "common/joining/joining.pb.h"
#include "server-integration/links/clients.hpp"

namespace sublet::server {

// The hosts' links, by connections of their own or through relays, and the clocks that say when a
// host is silent and when it is lost. These are not the time of day, which may jump.
class HostLinks {
 public:
  struct Events {
    // Throws the reason for a refusal.
    std::function<void(const pb::HostDescription&, const std::string& address)> check;
    std::function<void(const pb::FromHost& snapshot, const std::string& address)> on_connected;
    std::function<void(const std::string& host, const pb::FromHost&)> on_report;
    std::function<void(const std::string& host, const std::string& why)> on_disconnected;
    // Its lease has surely run out.
    std::function<void(const std::string& host)> on_lost;
    // The longest that the host may hold; 0 if it needs none.
    std::function<Milliseconds(const std::string& host)> lease_of;
    std::function<pb::Ruling(const std::string& relay, const pb::Relayed::Arrival&)> judge;
    // Runs what calls many of the above, so that they can share a commit.
    std::function<void(const wire::Callback&)> together;
  };

  HostLinks(wire::EventLoop& loop, std::uint64_t epoch, Events events);

  void add_local(std::unique_ptr<wire::Channel> channel, const pb::Request& hello);
  // `host` is the name in its certificate.
  void add_remote(std::unique_ptr<wire::Channel> channel, const std::string& address,
                  const std::string& host);
  // Starts the clock for a host that is not connected.
  void await_return(const std::string& host, Milliseconds extra = {});
  // Tells the host why, and calls no event.
  void expel(const std::string& host, const std::string& why);

  // As if its connection had broken.
  void hang_up(const std::string& host, const std::string& why) { drop(ids_.at(host), why); }

  bool is_connected(const std::string& host) const { return ids_.contains(host); }
  // Empty unless it is connected through one.
  std::string relay_of(const std::string& host) const;
  std::size_t hosts_carried_by(const std::string& relay) const;
  // An order for a host that is away is dropped: its next snapshot leads to the same order.
  void send(const std::string& host, pb::ToHost message);
  // Orders for relayed hosts are gathered until the loop turns, or until this.
  void dispatch();
  void call(const std::string& host, pb::ToHost::Call call, Respond respond);
  // A host hangs up on a larger message.
  static bool fits(const google::protobuf::MessageLite& order) {
    return order.ByteSizeLong() < wire::largest_message - mebibyte;
  }
  // Responds to the calls that the report answers.
  void take_answers(const std::string& host, const pb::FromHost& report);

 private:
  using Id = std::uint64_t;

  struct Link {
    explicit Link(wire::EventLoop& loop) : silence(loop) {}

    std::unique_ptr<wire::Channel> channel;  // or else it is behind a relay
    Id relay = 0;
    std::uint64_t number = 0;  // that the relay knows it by
    std::string address;
    std::string host;
    enum class State { unknown, accepted, dismissed } state = State::unknown;
    wire::Timer silence;
    std::map<Id, Respond> calls;

    // Of a relay.
    std::unordered_map<std::uint64_t, Id> carried;
    pb::ToHost parcel;
    Bytes parcel_size = 0;
  };

  Id add(std::unique_ptr<wire::Channel> channel, const std::string& address,
         const std::string& host);
  void await_hello(Id id);
  void on_message(Id id, const std::string& bytes);
  void on_hello(Id id, const pb::Request& hello);
  void await_message(Id id);
  void dismiss(Id id, const std::string& why);
  void drop(Id id, const std::string& why);
  void detach(Link& link);
  void transmit(Link& link, std::string bytes);

  // In relayed_links.cpp.
  void on_relayed(Id relay, const pb::Relayed& item);
  void on_arrival(Id relay, std::uint64_t number, const pb::Relayed::Arrival& arrival);
  void pass_down(Id relay, pb::Relayed item);
  void send_parcel(Link& relay);
  void drop_carried(Link& relay);
  void leave_relay(const Link& link);

  wire::EventLoop& loop_;
  std::uint64_t epoch_;
  Events events_;
  Id last_id_ = 0;  // of links and of calls
  std::unordered_map<Id, Link> links_;
  std::unordered_map<std::string, Id> ids_;         // of the accepted links
  std::unordered_map<std::string, Id> latest_ids_;  // the same, also after they have closed
  std::unordered_map<std::string, wire::Timer> absences_;
  std::set<Id> relays_with_parcels_;
  wire::Timer dispatch_;
};

}  // namespace sublet::server
