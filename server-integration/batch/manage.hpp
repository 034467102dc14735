#pragma once

#include "server-integration/batch/batch.hpp"

namespace sublet::server {

// Carries out one of qmgr's commands other than `list`: all of its changes, or none. Returns
// warnings.
std::vector<std::string> manage(Batch& batch, const pb::Manage& command, const Caller& caller);

// The programs that it would have the server run, by attribute. Throws if manage() would.
std::map<std::string, std::string> programs_set_by(const Batch& batch, const pb::Manage& command,
                                                   const Caller& caller);

// Throws if one setting names what another has taken away.
void check_consistent(const Batch& batch, const Settings& settings);

void manage_owner(Batch& batch, const pb::OwnerCommand& command, const Caller& caller);

// Carries out the server's part of a command of `sublet host`, or throws. What is left is to pass
// it on to the host, or to cut the host off.
void manage_host(Batch& batch, const pb::HostCommand& command, const Caller& caller);

// Throws unless the caller may give this command of `sublet slot`.
void authorise(const Batch& batch, const pb::SlotCommand& command, const Caller& caller);

}  // namespace sublet::server
