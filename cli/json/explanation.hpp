#pragma once

#include "cli/json/values.hpp"
#include "common/wire/client.pb.h"

namespace sublet::cli {

Json as_json(const pb::Explanation& explanation);

}  // namespace sublet::cli
