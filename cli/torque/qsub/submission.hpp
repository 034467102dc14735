// From qsub's settings to the request that the server gets.
#pragma once

#include <set>

#include "cli/torque/qsub/settings.hpp"
#include "cli/torque/qsub/submitter.hpp"
#include "cli/torque/text_file.hpp"
#include "common/wire/client.pb.h"

namespace sublet::torque {

// The script's directives, overridden by what is `given`. Puts the script's "#!" first.
std::vector<Setting> settings_for(std::string& script, std::string_view name,
                                  std::string_view prefix, std::span<const Setting> given,
                                  Notes& notes);

// The job's options and environment. The first bad value throws, worded for the user.
pb::Submit describe_job(std::span<const Setting> settings, std::string_view script_name,
                        const Submitter& submitter);

// By their names in `qstat -f`.
std::set<std::string> attributes_set_by(std::span<const Setting> settings);
// The option that sets it; 'W' if it has none of its own.
char letter_for(std::string_view attribute);

}  // namespace sublet::torque
