#include "server-integration/relays/tree.hpp"

#include <algorithm>
#include <utility>

namespace sublet::server {
namespace {

// Each entry is named after a host, and holds its relays with commas between them.
constexpr const char* entry_kind = "relays";
constexpr std::size_t deepest = 8;

std::string checked(const std::string& name) {
  if (!is_plain_name(name)) fail(Fault::bad_value, "'{}' is not a host's name", printable(name));
  return name;
}

void add_once(RelayTree::Names& names, const RelayTree::Names& more) {
  for (const std::string& name : more) {
    if (names.size() < RelayTree::longest_route && std::ranges::count(names, name) == 0)
      names.push_back(name);
  }
}

}  // namespace

RelayTree::RelayTree(const Entries& stored) {
  for (auto entry = stored.lower_bound({entry_kind, ""});
       entry != stored.end() && entry->first.first == entry_kind; ++entry) {
    const auto relays = split(entry->second, ',');
    assign(entry->first.second, {relays.begin(), relays.end()});
  }
}

std::set<std::string> RelayTree::change(const pb::RelayCommand& command) {
  Parents changed;
  if (command.verb() == pb::RelayCommand::REPLACE) {
    for (const auto& [host, relays] : parents_) changed[host];
  }
  for (const pb::RelayCommand::Branch& branch : command.branches()) {
    if (std::cmp_greater(branch.relays_size(), longest_route))
      fail(Fault::bad_value, "a host can have at most {} relays", longest_route);
    Names relays;
    for (const std::string& relay : branch.relays()) add_once(relays, {checked(relay)});
    for (const std::string& host : branch.hosts()) changed[checked(host)] = relays;
  }
  std::erase_if(changed, [this](auto& entry) { return relays_of(entry.first) == entry.second; });
  check_no_circle(changed);

  std::set<std::string> moved;
  std::set<std::string> relays;
  for (auto& [host, parents] : changed) {
    relays.insert(relays_of(host).begin(), relays_of(host).end());
    relays.insert(parents.begin(), parents.end());
    unsaved_[{entry_kind, host}] =
        parents.empty() ? std::nullopt : std::optional(join(parents, ","));
    assign(host, std::move(parents));
  }
  for (const auto& [host, parents] : changed) add_hosts_beneath(host, moved);
  for (const auto& [host, parents] : changed) moved.insert(host);
  moved.merge(relays);
  return moved;
}

// Level by level upwards, from every host that has moved or is beneath one that has.
void RelayTree::check_no_circle(const Parents& changed) const {
  std::set<std::string> level;
  for (const auto& [host, relays] : changed) add_hosts_beneath(host, level);
  for (const auto& [host, relays] : changed) level.insert(host);
  for (std::size_t depth = 0; !level.empty(); ++depth) {
    if (depth > deepest) {
      fail(Fault::bad_value,
           "{} would be its own relay, or have over {} levels of hosts beneath it", *level.begin(),
           deepest);
    }
    for (const std::string& host : std::exchange(level, {})) {
      const Names& relays = changed.contains(host) ? changed.at(host) : relays_of(host);
      level.insert(relays.begin(), relays.end());
    }
  }
}

void RelayTree::assign(const std::string& host, Names relays) {
  for (const std::string& relay : relays_of(host)) {
    children_.at(relay).erase(host);
    if (children_.at(relay).empty()) children_.erase(relay);
  }
  for (const std::string& relay : relays) children_[relay].insert(host);
  relays.empty() ? void(parents_.erase(host)) : void(parents_[host] = std::move(relays));
}

const RelayTree::Names& RelayTree::relays_of(const std::string& host) const {
  static const Names none;
  const auto found = parents_.find(host);
  return found == parents_.end() ? none : found->second;
}

RelayTree::Names RelayTree::route_of(const std::string& host) const {
  Names route = relays_of(host);
  for (std::size_t index = 0; index < route.size(); ++index)
    add_once(route, relays_of(route[index]));
  return route;
}

void RelayTree::add_hosts_beneath(const std::string& relay, std::set<std::string>& hosts) const {
  const auto found = children_.find(relay);
  if (found == children_.end()) return;
  for (const std::string& host : found->second) {
    if (hosts.insert(host).second) add_hosts_beneath(host, hosts);
  }
}

}  // namespace sublet::server
