// What bare metal and cloud workers have in common: one slot, which is named like its host.
#pragma once

#include "common/config/table_reader.hpp"
#include "common/model/duration.hpp"
#include "common/wire/host.pb.h"
#include "server-integration/sources/worker.pb.h"

namespace sublet::server {

// Throws unless it is a regular one, which can be read without waiting.
os::Path parse_file(const std::string& text, const os::Path& folder);

pb::WorkerSpec default_worker_spec();
// All but the driver and `bootable`.
void read_worker_keys(config::TableReader& table, pb::WorkerSpec& spec);
// Refuses the table unless the spec is whole.
void require_size(const config::TableReader& table, const pb::WorkerSpec& spec);

// Stands for the host until its daemon describes it.
pb::HostDescription describe_worker(const std::string& name, const pb::WorkerSpec& spec,
                                    pb::HostDescription::Source source);
// Its daemon's host.toml.
std::string host_config_for(const std::string& name, const pb::WorkerSpec& spec);

// For the scheduler: from the start's order to the daemon's first report. `known` may be 0.
Milliseconds next_estimate(Milliseconds known, Milliseconds measured);

}  // namespace sublet::server
