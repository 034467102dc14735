// The accounts of a sealed cluster, in one of its nodes.
#pragma once

#include "common/wire/cluster.pb.h"

namespace sublet::agent {

// Holds a file of SSH keys for each account.
constexpr const char* member_keys = "/etc/ssh/sublet_keys";

// Gives each member an account, a home and their keys, and takes those of former members away with
// their processes. Their files stay. The node's root decides where these paths lead, so this is for
// a child that holds none of the agent's descriptors.
void settle(const pb::Membership& membership);

}  // namespace sublet::agent
