#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <stdexcept>
#include <vector>

#include "common/model/duration.hpp"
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
  // Each with the time of its end. They go to the history, without scripts and environments.
  std::vector<std::pair<JobNumber, Time>> retired_jobs;
  std::optional<Time> history_since;  // what has ended earlier is erased from that
  std::map<EntryKey, std::optional<std::string>> entries;  // nothing: erase

  bool empty() const {
    return !counters && !server && hosts.empty() && jobs.empty() && erased_jobs.empty() &&
           retired_jobs.empty() && !history_since && entries.empty();
  }
};

struct StoredCluster {
  Counters counters;
  std::optional<pb::ServerRecord> server;  // nothing in a new store
  std::vector<pb::HostDescription> hosts;
  std::deque<pb::JobRecord> jobs;  // which gives its memory back as it is read
  Entries entries;
};

// Nothing of the transaction is stored, and it can be repeated when there is space.
class StoreFull : public Error {
 public:
  explicit StoreFull(const std::string& sentence) : Error(Fault::no_room, sentence) {}
};

// The store is out of reach, and may be another server's by now. No Error, since it is no reason to
// refuse a request: it ends the server.
class StoreLost : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// One thread may write while another reads.
class Store {
 public:
  using Apply = std::function<void(const Changes&)>;
  virtual ~Store() = default;

  virtual StoredCluster load() = 0;
  // Nothing for a job that is not committed. One in the history has only its details.
  virtual std::optional<JobContents> contents(JobNumber job, bool with_script) = 0;
  // Retired jobs in the order of submission, from this number on.
  virtual std::vector<pb::JobRecord> history(JobNumber from, std::size_t most) = 0;
  // All that it holds at one moment, as changes to an empty store. Writers carry on meanwhile.
  virtual void dump(const Apply& take) = 0;

  // Applies what `body` passes, in one transaction, and returns once that is on disk.
  virtual void transact(const std::function<void(const Apply&)>& body) = 0;
  void commit(const std::vector<Changes>& batch) {
    transact([&batch](const Apply& apply) {
      for (const Changes& changes : batch) apply(changes);
    });
  }

  // Whether another server could take it over.
  virtual bool is_shared() const { return false; }
  // Whether it is certain that none has. Never blocks. Throws StoreLost.
  virtual bool is_ours() const { return true; }
};

}  // namespace sublet::server
