#pragma once

#include "common/os/cluster_dir.hpp"

namespace sublet::wire {

// A command's `sublet-remote`, which has what static programs lack: a resolver, Kerberos and MUNGE.
// Over a socket it sends one pb::Opening, and from then on stands for the server.
class Relay {
 public:
  // With `forwards_ticket`, the server gets the user's Kerberos ticket.
  Relay(const os::ClusterDir& dir, bool forwards_ticket, os::Fd& socket);
  ~Relay();
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

 private:
  pid_t process_ = 0;
};

// Guesses that are cheap, and never wrongly false.
bool may_take_kerberos(const os::ClusterDir& dir);
bool has_standby(const os::ClusterDir& dir);

}  // namespace sublet::wire
