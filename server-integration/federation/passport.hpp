// What travels of a job: from its home, into the other site, and back.
#pragma once

#include "server-integration/batch/batch.hpp"
#include "server-integration/federation/federation.pb.h"

namespace sublet::server {

using Visitor = pb::ToSite::Visitor;
using VisitReport = pb::FromSite::Run;

// At home, for the part with that index.
Visitor visitor_for(const Batch& batch, const Job& job, int index, JobContents contents);

// At the other site: only what a visitor may ask for, in that queue. Throws for a malformed one.
pb::Request submission_of(const Visitor& visitor, const std::string& queue);
pb::JobRecord::Visit visit_of(const Visitor& visitor, const std::string& site);
// Of one that runs, or whose record has its result.
VisitReport report_on(const Job& job);
VisitReport refusal_of(const pb::RunId& run, const std::string& why, bool is_lasting);

// At home again. Another site's words are shown to users, and written into the accounting log.
void sanitise(VisitReport& run, const std::string& site);

}  // namespace sublet::server
