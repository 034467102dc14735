#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "common/model/error.hpp"
#include "common/model/job.hpp"
#include "common/model/text.hpp"
#include "server-integration/records.pb.h"

namespace sublet::server {

// The bulky part of a job, which stays in the store.
struct JobContents {
  pb::JobDetails details;
  std::string script;
  pb::Environment environment;
};

struct Counters {
  std::uint64_t epoch = 0;
  JobNumber next_job = 1;
};

// Small records that their keepers read whole when the server starts: by kind, then by name.
using EntryKey = std::pair<std::string, std::string>;
using Entries = std::map<EntryKey, std::string>;

template <class Message>
Message parse_entry(const EntryKey& key, const std::string& bytes) {
  Message message;
  if (!message.ParseFromString(bytes))
    fail("the store's record of {} '{}' cannot be read", key.first, printable(key.second));
  return message;
}

// What is to be written together, or not at all.
struct Changes {
  std::optional<Counters> counters;
  std::optional<pb::ServerRecord> server;
  std::map<std::string, std::optional<pb::HostDescription>> hosts;  // nothing: erase
  std::map<JobNumber, JobContents> new_jobs;                        // each has a record below
  std::map<JobNumber, pb::JobRecord> jobs;
  std::vector<JobNumber> erased_jobs;
  std::map<EntryKey, std::optional<std::string>> entries;  // nothing: erase

  bool empty() const {
    return !counters && !server && hosts.empty() && jobs.empty() && erased_jobs.empty() &&
           entries.empty();
  }
};

struct StoredCluster {
  Counters counters;
  std::optional<pb::ServerRecord> server;  // nothing in a new store
  std::vector<pb::HostDescription> hosts;
  std::vector<pb::JobRecord> jobs;
  Entries entries;
};

// commit() may run on one thread while another reads.
class Store {
 public:
  virtual ~Store() = default;

  virtual StoredCluster load() = 0;
  // Nothing for a job that is not committed.
  virtual std::optional<JobContents> contents(JobNumber job, bool with_script) = 0;
  // Applies them in order, in one transaction, and returns once that is on disk.
  virtual void commit(const std::vector<Changes>& batch) = 0;
};

}  // namespace sublet::server
