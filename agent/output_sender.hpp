#pragma once

#include "agent/job_files.hpp"

namespace sublet::agent {

// In a child of the agent that has become the job's user: sends the job's output to the machine
// where it was submitted. Returns a sentence for each stream that is elsewhere instead.
std::vector<std::string> send_output(const pb::Program& program, const JobFiles& files);

// NFS, Lustre, GPFS, BeeGFS, Ceph, AFS in its two forms, and SMB: a path on one of these means the
// same on the submit host, which therefore need not even be up.
bool is_on_network(int file);

}  // namespace sublet::agent
