#include "hostd/config/cluster_keys.hpp"

#include <net/if.h>

#include "common/os/script.hpp"
#include "hostd/config/network_keys.hpp"
#include "hostd/config/values.hpp"

namespace sublet::hostd {

void read_cluster_keys(config::TableReader& table, const os::Path& file, ClusterConfig& clusters) {
  table.text("trunk", [&](auto& text) { clusters.trunk = parse_interface(text); });
  table.text("network_hook", [&](auto& text) { clusters.network_hook = parse_path(text, file); });
  table.text("volumes", [&](auto& text) { clusters.volumes = parse_path(text, file); });
}

void write_cluster_keys(const ClusterConfig& clusters, toml::table& table) {
  if (!clusters.trunk.empty()) table.insert("trunk", clusters.trunk);
  if (!clusters.network_hook.empty()) table.insert("network_hook", clusters.network_hook.string());
  if (!clusters.volumes.empty()) table.insert("volumes", clusters.volumes.string());
}

void check_cluster_keys(const ClusterConfig& clusters) {
  if (!clusters.trunk.empty() && ::if_nametoindex(clusters.trunk.c_str()) == 0)
    fail("trunk: this host has no interface {}; `ip link` lists them", clusters.trunk);
  if (std::error_code ignored;
      !clusters.volumes.empty() && !is_directory(clusters.volumes, ignored))
    fail("volumes: {} is not a directory; make or mount it first", clusters.volumes.string());
  try {
    if (!clusters.network_hook.empty()) os::check_trusted_script(clusters.network_hook);
  } catch (const Error& error) {
    fail("network_hook: {}", error.what());
  }
}

}  // namespace sublet::hostd
