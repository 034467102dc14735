#pragma once

#include <set>

#include "common/accounts/directory.hpp"
#include "common/os/cluster_dir.hpp"
#include "common/wire/channel.hpp"
#include "common/wire/listener.hpp"
#include "server-integration/batch/access.hpp"

namespace sublet::server {

// Takes the one reply to a request. The asker may have gone by then.
using Respond = std::function<void(pb::Reply)>;

pb::Reply refusal(Fault fault, const std::string& why);
void fill_in(Caller& caller, const pb::Account& account);

// The commands' connections, from this machine and from others.
class Clients {
 public:
  struct Events {
    std::function<void(const Caller&, const pb::Request&, Respond)> on_request;
    // The host daemon in the server's own directory has come in by the same socket.
    std::function<void(std::unique_ptr<wire::Channel>, const pb::Request& hello)> on_host;
    std::function<void(const std::string& principal)> on_left;
  };

  Clients(wire::EventLoop& loop, const os::ClusterDir& dir, accounts::Directory& directory,
          Events events);

  // `caller` has a name, a principal or both, and gets the rest here.
  void add_remote(std::unique_ptr<wire::Channel> channel, Caller caller);
  bool has_principal(const std::string& principal) const;

 private:
  using Id = std::uint64_t;

  struct Client {
    std::string user;  // what its connections are counted under
    Caller caller;
    std::unique_ptr<wire::Channel> channel;
    bool is_known = false;  // the name service has answered
    std::string trouble;    // if its answer was that it cannot tell
    bool awaits_reply = false;
    std::optional<pb::Request> early_request;
    Bytes held = 0;  // when it was last counted
  };
  struct User {
    std::set<Id> connections;
    Bytes held = 0;  // the sum of theirs
  };

  void accept(os::Fd socket);
  // Nothing if there are too many.
  std::optional<Id> add(std::unique_ptr<wire::Channel> channel, Caller caller);
  void identify(Id id, const std::optional<pb::Account>& account, const std::string& trouble);
  void on_message(Id id, const std::string& bytes);
  void pass_on(Id id, const pb::Request& request);
  bool holds_too_much(Client& client, Bytes more);
  void on_fragment(Id id);
  Client remove(Id id);

  wire::EventLoop& loop_;
  accounts::Directory& directory_;
  Events events_;
  std::size_t most_clients_;
  Id last_id_ = 0;
  std::chrono::steady_clock::time_point next_complaint_;
  std::map<Id, Client> clients_;
  std::map<std::string, User> users_;
  wire::Listener listener_;
};

}  // namespace sublet::server
