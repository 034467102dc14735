#pragma once

#include "cli/json/values.hpp"
#include "common/wire/client.pb.h"

namespace sublet::cli {

std::string state_of(const pb::ImageList::Entry& entry);
Json as_json(const pb::ImageList::Entry& entry, unsigned bootable);

}  // namespace sublet::cli
