#pragma once

#include "common/joining/joining.pb.h"
#include "common/model/duration.hpp"
#include "common/os/cluster_dir.hpp"
#include "common/tls/context.hpp"
#include "common/wire/host.pb.h"
#include "server-integration/logins/logins.hpp"

namespace sublet::server {

// The server's port on the network. It enrols machines and renews their certificates by itself,
// and hands on only the connections of those who have proved who they are.
class Gate {
 public:
  // `address` is numeric. The receiver must set the channel's handlers before it returns.
  struct Events {
    std::function<void(std::unique_ptr<wire::Channel>, const std::string& address,
                       const std::string& host)>
        on_host;
    std::function<void(std::unique_ptr<wire::Channel>, const std::string& address,
                       const RemoteUser& user)>
        on_user;
    // A machine has joined. It is told so by `then`.
    std::function<void(wire::Callback then)> on_roster_change;
    // The name of the other site that has this key; empty for none.
    std::function<std::string(const std::string& key)> site_with;
    std::function<void(std::unique_ptr<wire::Channel>, const std::string& site)> on_site;
  };

  // For a directory in which `sublet server init` has run.
  Gate(wire::EventLoop& loop, const os::ClusterDir& dir, TicketKeeper& tickets, std::uint64_t epoch,
       Events events);
  ~Gate();

  // A token with which one machine can join, once. With an empty `host` it may take any name that
  // no member has. A `lifetime` of 0 is the default.
  std::string invite(const std::string& host, Seconds lifetime);
  // Its certificates count no more, and its name is free. Closing its link is up to the caller.
  void revoke(const std::string& host);
  bool is_member(const std::string& host) const;
  // Its fingerprint; empty unless the host is a member.
  std::string key_of(const std::string& host) const;
  // For a host that has shown this key to a relay. `objection` is the caller's own, if it has one.
  pb::Ruling judge(const pb::Relayed::Arrival& arrival, const std::string& objection);

  // By which other machines reach this server.
  const std::string& name() const;
  // What other sites know this one by: its authority's fingerprint, in hexadecimal.
  std::string site_key() const;
  // For a call to another site's gate.
  struct Credentials {
    tls::Identity identity;
    pb::Petition petition;
  };
  Credentials credentials();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace sublet::server
