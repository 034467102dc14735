#pragma once

#include "server-integration/cloud/desk.hpp"
#include "server-integration/federation/federation.hpp"
#include "server-integration/metal/desk.hpp"

namespace sublet::server {

// The three ways to find a machine when the hosts that have joined will not do. Each does nothing
// until it is configured.
class Sources {
 public:
  explicit Sources(SourceServices services);

  // Once the gate is open, and before the first commit.
  void start();
  // For each commit. What it puts into the notebook goes with that.
  void record(const Effects& effects);
  void on_connected(const std::string& host) { metal_.on_connected(host); }
  // May throw the reason for a refusal.
  pb::Reply on_request(const Caller& caller, const pb::SourceCommand& command);

  Federation& federation() { return federation_; }

 private:
  SourceServices services_;
  Federation federation_;
  MetalDesk metal_;
  CloudDesk cloud_;
};

}  // namespace sublet::server
