// From a server's start until the store is its own.
#pragma once

#include <functional>
#include <memory>

#include "common/os/cluster_dir.hpp"
#include "server-integration/store/store.hpp"

namespace sublet::server {

// Blocks for as long as PostgreSQL is away or another server is active, and calls `on_waiting`
// meanwhile. A site in SQLite is moved to a database that is empty.
std::unique_ptr<Store> take_store(const os::ClusterDir& dir,
                                  const std::function<void()>& on_waiting);

}  // namespace sublet::server
