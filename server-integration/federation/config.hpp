// sites.toml: see docs/federation.md.
#pragma once

#include "common/os/file.hpp"
#include "server-integration/federation/federation.pb.h"

namespace sublet::server {

using SiteConfig = pb::SitesConfig::Site;

pb::SitesConfig parse_sites(std::string_view text, const os::Path& file);

}  // namespace sublet::server
