#pragma once

#include <string>

namespace sublet::torque {

// Holds back the signals that stay_with() acts on. Call it before the job is submitted.
void defer_signals();

// qsub -I: waits for the job, joins this process's streams to it, and returns the exit code when it
// has ended. Leaving deletes it.
int stay_with(const std::string& job, bool has_terminal);

}  // namespace sublet::torque
