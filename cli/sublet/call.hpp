#pragma once

#include "cli/sublet/output.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {

inline pb::Reply with_warnings_shown(pb::Reply reply) {
  for (const std::string& warning : reply.warnings()) warn(warning);
  return reply;
}

}  // namespace sublet::cli
