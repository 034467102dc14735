// Facts about the machine that this runs on.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "common/model/size.hpp"
#include "common/os/file.hpp"

namespace sublet::os {

// Without its domain.
std::string host_name();
std::string boot_id();

// The CPUs that this process may run on.
std::vector<unsigned> usable_cpus();
// The first CPU's highest, or else its present one; 0 if the kernel does not say.
unsigned cpu_megahertz();
Bytes physical_memory();
Bytes free_swap();

// Time since boot, which unlike the time of day never jumps, and is the same for every process.
std::chrono::milliseconds uptime();

std::uint64_t random_number();

// A program that is installed beside this one.
Path sibling_program(std::string_view name);
// For a library, which is part of somebody else's program. Call it before any thread asks.
void set_programs_directory(Path directory);

}  // namespace sublet::os
