#pragma once

#include "server-integration/batch/batch.hpp"
#include "server-integration/links/host_links.hpp"
#include "server-integration/relays/tree.hpp"

namespace sublet::server {

// Answers `sublet relay`, and keeps each host told of its place among the relays.
class RelayDesk {
 public:
  // Of a member of the cluster; empty for any other.
  using KeyOf = std::function<std::string(const std::string& host)>;

  RelayDesk(const Batch& batch, HostLinks& links, const Entries& stored, KeyOf key_of);

  // Throws the reason for a refusal.
  pb::Reply on_request(const pb::RelayCommand& command, const Caller& caller);
  bool may_carry(const std::string& relay, const std::string& host) const;

  // It has connected, or is a member no more.
  void on_change_of(const std::string& host);
  void on_report(const std::string& host, const pb::FromHost& report);
  void add_to(Effects& effects);
  // For an order from add_to().
  void send_route(const std::string& host);

 private:
  // Empty if it can be one.
  std::string why_no_relay(const std::string& host) const;
  pb::Route::Relay entry_for(const std::string& relay) const;
  pb::RelayList list(const pb::RelayCommand& command) const;
  std::vector<std::string> warnings_for(const pb::RelayCommand& command) const;

  const Batch& batch_;
  HostLinks& links_;
  KeyOf key_of_;
  RelayTree tree_;
  std::int64_t port_;
  std::set<std::string> stale_;                   // the hosts that have yet to be told
  std::map<std::string, std::string> announced_;  // each relay's entry, as hosts have been told
  std::map<std::string, std::string> troubles_;
};

}  // namespace sublet::server
