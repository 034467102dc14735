// Values that several parts of a host's configuration take. Each throws what is wrong with one.
#pragma once

#include "common/config/values.hpp"
#include "common/os/file.hpp"

namespace sublet::hostd {

using config::longest_name;
using config::parse_cpus;
using config::parse_flag;
using config::parse_mac;
using config::parse_memory;
using config::parse_name;
using config::parse_timeout;

// A relative one starts at the directory of `file`.
os::Path parse_path(const std::string& text, const os::Path& file);

}  // namespace sublet::hostd
