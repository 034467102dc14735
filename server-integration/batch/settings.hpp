// What managers have set: the attributes of the server, its queues, hosts and nodes.
#pragma once

#include <sys/types.h>

#include "server-integration/batch/attributes.hpp"
#include "server-integration/records.pb.h"

namespace sublet::server {

// How the server was started, which is not stored.
struct Circumstances {
  std::string name;  // used only if the store is new
  uid_t starter = 0;
  bool networked = false;
};

struct Settings {
  // A new cluster: one queue, `batch`.
  explicit Settings(const Circumstances& circumstances);
  Settings(const pb::ServerRecord& record, const Circumstances& circumstances);

  pb::ServerRecord to_record() const;

  // Like TORQUE's, a new queue is neither enabled nor started. Throws Fault::queue_exists.
  Attributes& create_queue(const std::string& queue_name);
  // Throw Fault::unknown_queue.
  Attributes& queue(const std::string& queue_name);
  const Attributes& queue(const std::string& queue_name) const;

  // Every name has attributes, if only the defaults.
  Attributes& host(const std::string& host_name);
  const Attributes& host(const std::string& host_name) const;
  Attributes& node(const std::string& node_name);
  const Attributes& node(const std::string& node_name) const;

  // The queue that owns each owned host. Throws Fault::bad_value if two claim one.
  std::map<std::string, std::string> owning_queues() const;

  std::vector<std::string> licences() const;

  // "12.head", or "12[7].head". Only its record shows that a job is an array, "12[].head".
  std::string job_id(JobNumber number) const;
  std::string job_id(const pb::JobRecord& job) const;

  std::string name;
  uid_t starter;
  bool networked;
  Attributes server;
  std::map<std::string, Attributes> queues;
  std::map<std::string, Attributes> hosts;
  std::map<std::string, Attributes> nodes;
  std::vector<pb::Window> windows;
  std::map<std::string, pb::Owners> tenants;  // and their members; stored with the cloud's pools
};

}  // namespace sublet::server
