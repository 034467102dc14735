// From qsub's settings to the request that the server gets.
#pragma once

#include <set>

#include "cli/torque/qsub/settings.hpp"
#include "cli/torque/qsub/submitter.hpp"
#include "common/wire/client.pb.h"

namespace sublet::torque {

// The job's options and environment. The first bad value throws, worded for the user.
pb::Submit describe_job(std::span<const Setting> settings, std::string_view script_name,
                        const Submitter& submitter);

// By their names in `qstat -f`.
std::set<std::string> attributes_set_by(std::span<const Setting> settings);
// The option that sets it; 'W' if it has none of its own.
char letter_for(std::string_view attribute);

}  // namespace sublet::torque
