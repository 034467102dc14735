#pragma once

#include "agent/job_files.hpp"

namespace sublet::agent {

// The files of `-W stagein` and `-W stageout`.
class Staging {
 public:
  // Needs the job's variables.
  Staging(const pb::ToAgent::Launch& launch, const JobFiles& files);

  // Both are for a process that has become the user. The first throws, and then leaves nothing.
  void stage_in() const;
  // Then removes what was staged in. Returns a sentence for each failure.
  std::vector<std::string> stage_out() const;

 private:
  struct Stage {
    os::Path local;
    std::string host;
    os::Path remote;
    bool may_share = false;  // the host is the site's, so a network file system is the same there

    bool is_within_reach() const;
  };

  std::vector<os::Path> listed(char mark) const;
  void list(char mark, const os::Path& path) const;
  void remove_staged() const;
  void fetch(const Stage& stage) const;
  void send(const Stage& stage) const;
  std::string rescue(const Stage& stage) const;

  os::Path list_;
  std::string scratch_;
  os::Path refuge_;
  std::vector<Stage> in_;
  std::vector<Stage> out_;
};

}  // namespace sublet::agent
