// qstat's output, which programs read by column.
#pragma once

#include "cli/torque/attribute.hpp"
#include "common/wire/client.pb.h"

namespace sublet::torque {

constexpr std::string_view job_table_header =
    "Job ID                    Name             User            Time Use S Queue\n"
    "------------------------- ---------------- --------------- -------- - -----\n";

std::string job_row(const pb::JobSummary& job);

struct Extras {
  bool nodes = false;
  bool comment = false;
  bool on_one_line = false;
};

std::string wide_table_header(std::string_view server);
std::string wide_row(const pb::JobSummary& job, Extras extras);

// The form of -f. Readers undo the wrapping by deleting every newline that a tab follows.
std::string in_full(std::string_view kind, std::string_view name, const Attributes& attributes,
                    bool wrap);
inline std::string job_in_full(const pb::JobSummary& job, bool wrap) {
  return in_full("Job Id", job.id(), job.attributes(), wrap);
}

}  // namespace sublet::torque
