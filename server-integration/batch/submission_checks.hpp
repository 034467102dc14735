// Checks of what qsub has sent that depend on nothing of the cluster's. Each throws what is wrong.
#pragma once

#include "common/wire/client.pb.h"

namespace sublet::server {

void check_request(const pb::Submit& request);
void check_options(const pb::JobOptions& options);
void check_path(std::string_view attribute, const std::string& path);

}  // namespace sublet::server
