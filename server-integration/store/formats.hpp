// What the two kinds of store have in common.
#pragma once

#include "server-integration/store/store.hpp"

namespace sublet::server {

// Of the tables and the records together.
constexpr std::uint64_t store_format = 4;

// Throws if a later version of Sublet has written the store.
void check_format(std::string_view store, std::uint64_t format);

template <class Message>
Message parse_stored(std::string_view bytes) {
  Message message;
  if (!message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    fail("the store holds a damaged {}", message.GetTypeName());
  return message;
}

// In today's form. A record keeps an older one in the store until it next changes.
pb::JobRecord parse_job(std::string_view bytes);
// Format 1 had a job's walltime in its details only.
void add_walltimes(StoredCluster& stored, Store& store);

// Of the history that has expired. Enough to keep up, and not so much as to hold a commit up.
inline std::uint64_t most_to_purge(const Changes& changes) {
  return 1000 + 2 * changes.retired_jobs.size();
}

// For Store::dump().
Changes without_jobs(StoredCluster stored);
Changes adding(pb::JobRecord record, JobContents contents, bool is_retired);

// In the history. Both stores count with a sign, and a user may ask for any number.
inline std::uint64_t place_to_seek(JobNumber job) {
  return std::min<std::uint64_t>(place_in_line(job), INT64_MAX);
}

}  // namespace sublet::server
