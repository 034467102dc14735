// What happens in a child of the agent, between fork and exec. Paths that a user chose are opened
// only here, after the child has become that user.
#pragma once

#include "agent/job_files.hpp"
#include "agent/parallel.hpp"

namespace sublet::agent {

// The agent needs a few descriptors for each job. The jobs get the limit that it was started with.
void raise_descriptor_limit();

// Makes the calling process, and its children, the first to go if memory runs out.
void offer_to_oom_killer();

void become(const pb::Account& account);

// Becomes the job. Throws if the script cannot be started.
[[noreturn]] void execute_job(const pb::ToAgent::Launch& launch, const JobFiles& files,
                              const Parallel& parallel);

// Adds a line to the job's standard error. For a process that has become the user.
void append_to_error_file(const pb::Program& program, const JobFiles& files, std::string_view line);

}  // namespace sublet::agent
