// Where the web page and the REST API are served: see docs/web.md.
#pragma once

#include <cstdint>

#include "common/os/cluster_dir.hpp"

namespace sublet::config {

struct WebConfig {
  std::string listen = "127.0.0.1";  // numeric; empty for all
  std::uint16_t port = 0;
  std::string name;      // by which browsers reach it
  os::Path certificate;  // empty: no TLS
  os::Path key;
  os::Path keytab;  // empty: no Kerberos

  std::string address() const;
};

// Nothing if there is no such file.
std::optional<WebConfig> read_web_config(const os::ClusterDir& dir);

}  // namespace sublet::config
