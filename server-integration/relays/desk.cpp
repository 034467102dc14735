#include "server-integration/relays/desk.hpp"

#include <algorithm>

#include "common/wire/versions.hpp"

namespace sublet::server {
namespace {

using Command = pb::RelayCommand;

constexpr std::size_t strangers_named = 5;

bool knows_relays(const HostState& host) {
  return host.is_remote() && wire::protocol_of(host.description) >= wire::protocol_with_relays;
}

}  // namespace

RelayDesk::RelayDesk(const Batch& batch, HostLinks& links, const Entries& stored, KeyOf key_of)
    : batch_(batch),
      links_(links),
      key_of_(std::move(key_of)),
      tree_(stored),
      port_(batch.settings().server.number("relay_port")) {}

pb::Reply RelayDesk::on_request(const Command& command, const Caller& caller) {
  pb::Reply reply;
  if (command.verb() == Command::LIST) {
    *reply.mutable_relays() = list(command);
    return reply;
  }
  if (!Command::Verb_IsValid(command.verb()))
    fail(Fault::bad_request, "this server is too old for that request");
  if (!is_manager(batch_.settings(), caller))
    fail(Fault::unauthorized, "only a manager may arrange relays");
  if (!batch_.settings().networked)
    fail(Fault::bad_state, "this cluster is on no network; run `sublet server init` first");
  stale_.merge(tree_.change(command));
  for (std::string& warning : warnings_for(command)) reply.add_warnings(std::move(warning));
  return reply;
}

std::vector<std::string> RelayDesk::warnings_for(const Command& command) const {
  std::set<std::string> absent;
  std::set<std::string> warnings;
  for (const Command::Branch& branch : command.branches()) {
    for (const std::string& host : branch.hosts()) {
      if (!branch.relays().empty() && !batch_.hosts().contains(host)) absent.insert(host);
    }
    for (const std::string& relay : branch.relays()) {
      if (!batch_.hosts().contains(relay)) {
        absent.insert(relay);
      } else if (const std::string why = why_no_relay(relay); !why.empty()) {
        warnings.insert(fmt::format("{} cannot be a relay: {}", relay, why));
      }
    }
  }
  if (!absent.empty()) {
    const std::vector<std::string> named(
        absent.begin(), std::ranges::next(absent.begin(), strangers_named, absent.end()));
    const std::size_t more = absent.size() - named.size();
    warnings.insert(fmt::format("no host has joined under the name of {}{}", join(named, ", "),
                                more > 0 ? fmt::format(" or {} more", more) : ""));
  }
  return {warnings.begin(), warnings.end()};
}

std::string RelayDesk::why_no_relay(const std::string& host) const {
  const auto known = batch_.hosts().find(host);
  if (known == batch_.hosts().end()) return "it has not joined";
  if (!known->second.is_remote()) return "it is the server's own, and has no certificate";
  if (key_of_(host).empty()) return "it has been revoked";
  return knows_relays(known->second) ? "" : "its daemon is too old";
}

pb::RelayList RelayDesk::list(const Command& command) const {
  pb::RelayList list;
  const auto add = [&](const std::string& host) {
    pb::RelayList::Entry& entry = *list.add_entries();
    entry.set_host(host);
    entry.set_connected(links_.is_connected(host));
    entry.set_through(links_.relay_of(host));
    entry.mutable_relays()->Assign(tree_.relays_of(host).begin(), tree_.relays_of(host).end());
    const auto children = tree_.relays().find(host);
    if (children == tree_.relays().end()) return;
    entry.set_assigned(static_cast<std::uint32_t>(children->second.size()));
    entry.set_carried(static_cast<std::uint32_t>(links_.hosts_carried_by(host)));
    entry.set_trouble(troubles_.contains(host) ? troubles_.at(host) : why_no_relay(host));
  };
  for (const std::string& host : command.hosts()) {
    if (tree_.relays_of(host).empty() && !tree_.relays().contains(host)) batch_.find_host(host);
    add(host);
  }
  if (command.hosts().empty()) {
    for (const auto& [relay, children] : tree_.relays()) add(relay);
  }
  return list;
}

bool RelayDesk::may_carry(const std::string& relay, const std::string& host) const {
  return std::ranges::count(tree_.route_of(host), relay) > 0;
}

// Without a name if it is of no use.
pb::Route::Relay RelayDesk::entry_for(const std::string& relay) const {
  pb::Route::Relay entry;
  if (!why_no_relay(relay).empty()) return entry;
  const pb::HostDescription& description = batch_.hosts().at(relay).description;
  entry.set_host(relay);
  entry.set_address(description.fabric().address().empty() ? description.link_address()
                                                           : description.fabric().address());
  entry.set_key(key_of_(relay));
  return entry;
}

void RelayDesk::on_change_of(const std::string& host) {
  stale_.insert(host);
  troubles_.erase(host);
  const auto announced = announced_.find(host);
  if (announced == announced_.end() || announced->second == entry_for(host).SerializeAsString())
    return;
  announced_.erase(announced);
  std::set<std::string> beneath;
  tree_.add_hosts_beneath(host, beneath);
  stale_.merge(beneath);
}

void RelayDesk::on_report(const std::string& host, const pb::FromHost& report) {
  if (!report.relay_trouble().empty()) troubles_[host] = report.relay_trouble().substr(0, kibibyte);
}

void RelayDesk::add_to(Effects& effects) {
  tree_.take_changes(effects.changes);
  if (effects.changes.server) {
    const std::int64_t port = batch_.settings().server.number("relay_port");
    for (const auto& [relay, children] : tree_.relays()) {
      if (port == port_) break;
      stale_.insert(relay);
      stale_.insert(children.begin(), children.end());
    }
    port_ = port;
  }
  for (const std::string& host : std::exchange(stale_, {})) {
    if (links_.is_connected(host))
      effects.orders.emplace_back(HostOrder{host}).message.mutable_route();
  }
}

void RelayDesk::send_route(const std::string& host) {
  const auto known = batch_.hosts().find(host);
  if (known == batch_.hosts().end() || !knows_relays(known->second)) return;
  pb::ToHost message;
  pb::Route& route = *message.mutable_route();
  for (const std::string& relay : tree_.route_of(host)) {
    pb::Route::Relay entry = entry_for(relay);
    announced_.try_emplace(relay, entry.SerializeAsString());
    if (!entry.host().empty()) *route.add_relays() = std::move(entry);
  }
  route.set_is_relay(tree_.relays().contains(host));
  if (route.ByteSizeLong() > 0) route.set_port(static_cast<std::uint32_t>(port_));
  troubles_.erase(host);
  links_.send(host, std::move(message));
  if (const std::string relay = links_.relay_of(host); !relay.empty() && !may_carry(relay, host))
    links_.hang_up(host, fmt::format("{} is its relay no more", relay));
}

}  // namespace sublet::server
