// What qstat shows of one job.
#pragma once

#include "server-integration/views/attribute_list.hpp"
#include "server-integration/views/comments.hpp"

namespace sublet::server {

// Whether the latest attempt is worth showing: one that was requeued is not.
inline bool shows_run(const Job& job) { return job.is_placed() || job.record.has_exit_status(); }
bool is_private_to(const Caller& caller, const Job& job, const Settings& settings);

// For -f, and for -a.
void add_attributes(AttributeList list, const Batch& batch, const Job& job, JobContents contents,
                    bool is_private, Comments& comments);
void add_wide(pb::JobSummary::Wide& wide, const Batch& batch, const Job& job, Comments& comments);

}  // namespace sublet::server
