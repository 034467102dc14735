#pragma once

#include <set>

#include "server-integration/store/store.hpp"

namespace sublet::server {

// Which relays each host has been given. The hosts need not have joined. No I/O.
class RelayTree {
 public:
  using Names = std::vector<std::string>;
  using Parents = std::map<std::string, Names>;

  // A host tries no more before it turns to the server, so that it gets there within its lease.
  static constexpr std::size_t longest_route = 4;

  explicit RelayTree(const Entries& stored);

  // Returns the hosts whose place has changed. Throws Fault::bad_value, and has then changed
  // nothing.
  std::set<std::string> change(const pb::RelayCommand& command);
  void take_changes(Changes& changes) { changes.entries.merge(unsaved_); }

  const Names& relays_of(const std::string& host) const;
  // Its own relays, then theirs.
  Names route_of(const std::string& host) const;
  // The hosts that have each relay as one of their own.
  const std::map<std::string, std::set<std::string>>& relays() const { return children_; }
  void add_hosts_beneath(const std::string& relay, std::set<std::string>& hosts) const;

 private:
  void assign(const std::string& host, Names relays);
  void check_no_circle(const Parents& changed) const;

  Parents parents_;
  std::map<std::string, std::set<std::string>> children_;
  std::map<EntryKey, std::optional<std::string>> unsaved_;
};

}  // namespace sublet::server
