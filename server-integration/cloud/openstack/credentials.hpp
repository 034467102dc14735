// The file that says where an OpenStack is, and who we are there: see docs/cloud.md.
#pragma once

#include <nlohmann/json.hpp>

#include "common/http/client.hpp"

namespace sublet::openstack {

using Json = nlohmann::json;

struct Credentials {
  std::string tokens_url;
  std::string region;  // empty for the first
  std::string interface = "public";
  http::Options http;
  std::string request;  // the body that asks Keystone for a token
};

Credentials read_credentials(const os::Path& file);

}  // namespace sublet::openstack
