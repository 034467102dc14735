#include "server-integration/store/formats.hpp"

namespace sublet::server {

void check_format(std::string_view store, std::uint64_t format) {
  if (format <= store_format) return;
  fail("the store {} has format {}, and this version of Sublet knows only {}; upgrade Sublet",
       store, format, store_format);
}

// Format 1 knew only jobs with one node.
pb::JobRecord parse_job(std::string_view bytes) {
  auto record = parse_stored<pb::JobRecord>(bytes);
  if (record.attempt().old_host().empty()) return record;
  pb::JobRecord::Attempt old = record.attempt();
  pb::JobRecord::Attempt& attempt = *record.mutable_attempt() = {};
  attempt.set_number(old.number());
  attempt.set_placed_at(old.placed_at());
  pb::JobRecord::Part& part = *attempt.add_parts();
  part.set_host(old.old_host());
  part.set_node(old.old_node());
  part.set_exec_host(old.old_node());
  part.set_incarnation(old.old_incarnation());
  part.set_reported_at(old.old_reported_at());
  part.mutable_report()->Swap(old.mutable_old_report());
  *part.mutable_demand() = record.needs(0).demand();
  return record;
}

void add_walltimes(StoredCluster& stored, Store& store) {
  for (pb::JobRecord& record : stored.jobs) {
    const auto job =
        record.has_walltime_s() ? std::nullopt : store.contents(record.number(), false);
    if (!job) continue;
    record.set_walltime_s(0);
    for (const pb::Variable& resource : job->details.options().resources()) {
      if (resource.name() == "walltime")
        record.set_walltime_s(parse_duration(resource.value()).count());
    }
  }
}

Changes without_jobs(StoredCluster stored) {
  Changes changes{stored.counters, std::move(stored.server)};
  for (const pb::HostDescription& host : stored.hosts) changes.hosts[host.name()] = host;
  changes.entries.insert(stored.entries.begin(), stored.entries.end());
  return changes;
}

Changes adding(pb::JobRecord record, JobContents contents, bool is_retired) {
  const JobNumber number = record.number();
  Changes changes;
  if (is_retired) changes.retired_jobs.emplace_back(number, record.completed_at());
  if (!is_task(number)) changes.new_jobs[number] = std::move(contents);
  changes.jobs[number] = std::move(record);
  return changes;
}

}  // namespace sublet::server
