#pragma once

#include "hostd/duties/health.hpp"
#include "hostd/duties/host_duties.hpp"
#include "hostd/duties/job_scripts.hpp"
#include "hostd/duties/scratch.hpp"
#include "hostd/duties/site_script.hpp"

namespace sublet::hostd {

// What the host's duties share with those of its runs.
struct HostDuties::State {
  State(wire::EventLoop& event_loop, const os::Path& state, DutyConfig duties,
        wire::Callback on_change);

  bool has_scripts() const { return !config.prologue.empty() || !config.epilogue.empty(); }
  // Runs the epilogues that are owed for other runs than these, and then removes their scratch.
  void clear_away(const std::set<RunId>& runs);

  wire::EventLoop& loop;
  DutyConfig config;
  os::Path script_folders;  // one for each run, named after it
  Health health;
  Scratch scratch;
  std::map<std::string, JobScripts> orphans;  // of runs that ended with an earlier daemon
  SiteScript rebooter{loop};
  wire::Timer patience;
  bool has_given_up = false;
};

}  // namespace sublet::hostd
