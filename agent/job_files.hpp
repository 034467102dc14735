#pragma once

#include "common/os/file.hpp"
#include "common/wire/agent.pb.h"

namespace sublet::agent {

// The files that the agent makes for a job, and removes with it. The directory stays the agent's,
// so the user cannot put links where the agent will write.
class JobFiles {
 public:
  JobFiles(const pb::ToAgent::Launch& launch, os::Path directory);
  ~JobFiles();
  JobFiles(const JobFiles&) = delete;
  JobFiles& operator=(const JobFiles&) = delete;

  void create();
  void write_ticket(std::string_view cache) const;
  // Overwrites it first, in case the spool is on a disk.
  void destroy_ticket() const;

  const os::Path& directory() const { return directory_; }
  os::Path script() const { return directory_ / (launch_.program().job_id() + ".SC"); }
  // Open MPI finds it by the job's id.
  os::Path node_file() const { return directory_ / launch_.program().job_id(); }
  os::Path gpu_file() const { return node_file().string() + "gpu"; }
  // Staging's notes.
  os::Path staged() const { return directory_ / "staged"; }
  os::Path ticket() const { return directory_ / "krb5cc"; }

  // For a job that was submitted on another machine, whose directories this one may lack: a
  // directory of the user's on a disk, which is left there if it is not empty. Else an empty path.
  const os::Path& stand_in() const { return stand_in_; }
  os::Path stand_in_for(bool is_error) const;
  // Before each last report, since a slot of the job's own is killed without another word.
  void drop_unused_stand_in();

 private:
  const pb::ToAgent::Launch& launch_;
  os::Path directory_;
  os::Path stand_in_;
};

}  // namespace sublet::agent
