// The files of `-W stagein` and `-W stageout`. They are copied by a process that has become the
// user.
#pragma once

#include "agent/job_files.hpp"

namespace sublet::agent {

// In the agent, while it has the job's variables: makes the paths final.
void resolve_stages(pb::ToAgent::Launch& launch);

// Throws at the first that fails.
void stage_in(const pb::Program& program, const JobFiles& files);
// Then removes what was staged in. Returns a sentence for each file that has stayed.
std::vector<std::string> stage_out(const pb::Program& program, const JobFiles& files);

}  // namespace sublet::agent
