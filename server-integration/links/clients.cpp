#include "server-integration/links/clients.hpp"

#include <unistd.h>

#include <algorithm>

#include "common/os/descriptor_limit.hpp"
#include "common/os/log.hpp"
#include "common/os/socket.hpp"

namespace sublet::server {
namespace {

constexpr std::size_t most_connections_each = 4096;
// In requests that have not wholly come, and in replies that have not been taken.
constexpr Bytes most_held_each = 256 * mebibyte;
constexpr Bytes most_held_uncounted = 64 * kibibyte;

pb::Reply refusal_for_size() {
  return refusal(
      Fault::no_room,
      fmt::format("your connections hold {} of unfinished requests and unread replies; close some",
                  format_size(most_held_each)));
}

// A connection takes up to three descriptors.
std::size_t room_for_connections() {
  constexpr std::size_t for_the_rest = 64;
  return (std::max(os::raise_descriptor_limit(), 2 * for_the_rest) - for_the_rest) / 3;
}

bool is_own(const Caller& caller) {
  return caller.from == Caller::From::here && caller.uid == ::geteuid();
}

}  // namespace

pb::Reply refusal(Fault fault, const std::string& why) {
  pb::Reply reply;
  reply.set_fault(static_cast<int>(fault));
  reply.set_error(why);
  return reply;
}

void fill_in(Caller& caller, const pb::Account& account) {
  caller.uid = account.uid();
  caller.name = account.name();
  caller.home = account.home();
  caller.groups = {account.group_names().begin(), account.group_names().end()};
  const auto primary =
      std::ranges::find(account.groups(), account.gid()) - account.groups().begin();
  if (primary < std::ssize(caller.groups)) caller.group = caller.groups[primary];
}

Clients::Clients(wire::EventLoop& loop, const os::ClusterDir& dir, accounts::Directory& directory,
                 Events events)
    : loop_(loop),
      directory_(directory),
      events_(std::move(events)),
      most_clients_(room_for_connections()),
      listener_(loop, os::listen_on(dir.server_socket(), ::geteuid() == 0 ? 0666 : 0600),
                [this](os::Fd socket) { accept(std::move(socket)); }) {}

void Clients::accept(os::Fd socket) {
  const uid_t uid = os::peer_user(socket.get());
  auto channel = std::make_unique<wire::Channel>(loop_, std::move(socket), wire::Framing::stream,
                                                 wire::Channel::Handlers{});
  if (const auto id = add(std::move(channel), {uid}))
    directory_.look_up(uid, std::bind_front(&Clients::identify, this, *id));
}

void Clients::add_remote(std::unique_ptr<wire::Channel> channel, Caller caller) {
  const std::string name = caller.name;
  const auto id = add(std::move(channel), std::move(caller));
  if (!id) return;
  if (name.empty()) return identify(*id, std::nullopt, "");
  directory_.look_up(name, std::bind_front(&Clients::identify, this, *id));
}

// Nobody may use up the descriptors, and other users only half, so that hosts always get in.
std::optional<Clients::Id> Clients::add(std::unique_ptr<wire::Channel> channel, Caller caller) {
  const std::string user = caller.from == Caller::From::here ? std::to_string(caller.uid)
                                                             : caller.name + caller.principal;
  const auto present = users_.find(user);
  const std::size_t most_each = std::min(most_clients_ / 8, most_connections_each);
  const bool has_too_many =
      !is_own(caller) && present != users_.end() && present->second.connections.size() >= most_each;
  if (has_too_many || clients_.size() >= most_clients_ / (is_own(caller) ? 1 : 2)) {
    if (const auto now = std::chrono::steady_clock::now(); now >= next_complaint_) {
      log::warning("refusing connections of {}: there are too many", caller.describe());
      next_complaint_ = now + std::chrono::minutes(1);
    }
    channel->send(refusal(
        Fault::no_room,
        has_too_many
            ? fmt::format("you have {} connections to the server already; close some", most_each)
            : "the server has no room for more connections; try again later"));
    return std::nullopt;
  }
  const Id id = ++last_id_;
  users_[user].connections.insert(id);
  channel->set_handlers({.on_message = std::bind_front(&Clients::on_message, this, id),
                         .on_close = [this, id] { remove(id); },
                         .on_fragment = [this, id] { on_fragment(id); }});
  clients_[id] = {user, std::move(caller), std::move(channel)};
  return id;
}

void Clients::identify(Id id, const std::optional<pb::Account>& account,
                       const std::string& trouble) {
  const auto found = clients_.find(id);
  if (found == clients_.end()) return;
  Client& client = found->second;
  client.caller.name.clear();
  if (account) fill_in(client.caller, *account);
  // A cluster must stay manageable while its directory is down.
  if (!is_own(client.caller)) client.trouble = trouble;
  client.is_known = true;
  if (const auto request = std::exchange(client.early_request, std::nullopt)) pass_on(id, *request);
}

void Clients::on_message(Id id, const std::string& bytes) {
  Client& client = clients_.at(id);
  // One request at a time, and the last reply taken: that bounds what a client can make us hold.
  pb::Request request;
  if (std::exchange(client.awaits_reply, true) || client.channel->backlog() > 0 ||
      !request.ParseFromString(bytes)) {
    remove(id);
  } else if (request.has_host_hello() && is_own(client.caller)) {
    events_.on_host(remove(id).channel, request);
  } else if (client.is_known) {
    pass_on(id, request);
  } else {
    client.early_request = std::move(request);
  }
}

void Clients::pass_on(Id id, const pb::Request& request) {
  const Respond respond = [this, id](const pb::Reply& reply) {
    const auto client = clients_.find(id);
    if (client == clients_.end()) return;
    client->second.awaits_reply = false;
    const bool fits = !holds_too_much(client->second, reply.ByteSizeLong());
    fits ? client->second.channel->send(reply) : client->second.channel->send(refusal_for_size());
  };
  const Client& client = clients_.at(id);
  if (client.trouble.empty()) return events_.on_request(client.caller, request, respond);
  respond(refusal(Fault::other, fmt::format("the server cannot look you up: {}", client.trouble)));
}

// What the others held when they were last counted is enough to tell that there is room.
bool Clients::holds_too_much(Client& client, Bytes more) {
  if (client.channel->fragment_size() + more <= most_held_uncounted) return false;
  User& user = users_.at(client.user);
  const auto count = [&user](Client& each, Bytes extra) {
    const Bytes held = each.channel->fragment_size() + each.channel->backlog() + extra;
    user.held = user.held - std::exchange(each.held, held) + held;
  };
  count(client, more);
  if (user.held <= most_held_each) return false;
  for (const Id id : user.connections) count(clients_.at(id), 0);
  if (user.held + more > most_held_each) return true;
  count(client, more);
  return false;
}

void Clients::on_fragment(Id id) {
  if (holds_too_much(clients_.at(id), 0)) remove(id).channel->send(refusal_for_size());
}

Clients::Client Clients::remove(Id id) {
  Client client = std::move(clients_.extract(id).mapped());
  User& user = users_.at(client.user);
  user.held -= client.held;
  user.connections.erase(id);
  if (user.connections.empty()) users_.erase(client.user);
  if (!client.caller.principal.empty()) events_.on_left(client.caller.principal);
  return client;
}

bool Clients::has_principal(const std::string& principal) const {
  return std::ranges::any_of(
      clients_, [&](const auto& client) { return client.second.caller.principal == principal; });
}

}  // namespace sublet::server
