#pragma once

#include <span>

#include "common/os/cluster_dir.hpp"
#include "server-integration/batch/batch.hpp"
#include "server-integration/site/turns.hpp"

namespace sublet::server {

// Tells users of their jobs through the site's sendmail. An array is one job to it. Nothing waits
// for a letter, and one that is not yet sent when the server ends is lost.
class Mail {
 public:
  Mail(wire::EventLoop& loop, os::ClusterDir dir, const Batch& batch, Store& store);

  // Call once the events are on disk.
  void announce(std::span<const JobEvent> events);
  // Why a job that asks for mail will get none.
  std::optional<std::string> warning_for(const pb::JobOptions& options) const;

 private:
  std::string program() const;
  // Empty if nothing does.
  std::string obstacle() const;
  void send(const JobEvent& event, const std::string& headline);

  os::ClusterDir dir_;
  const Batch& batch_;
  Store& store_;
  Turns turns_;
};

}  // namespace sublet::server
