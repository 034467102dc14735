#pragma once

#include "common/model/text.hpp"
#include "tests/support/network.hpp"

namespace sublet::test {

// Sites that are one machine each, with a server and a host. Commands run as alice, at `home`.
class SitesTest : public NetworkTest {
 protected:
  void add_site(const std::string& name, const std::string& flags = "--cpus 1 --driver native");
  // One [[site]], with these further keys.
  std::string entry_for(const std::string& site, const std::string& keys);
  void configure(const std::string& site, const std::string& text);
  // Each sends the queue `batch` to every other, and takes alice's jobs.
  void peer(const std::vector<std::string>& sites);
  void await_link(const std::string& from, const std::string& to);
  void go_home();

  // Takes a CPU of that site until the gate `free-SITE` opens.
  void occupy(const std::string& site);
  // A line of a script: notes the site that it runs at in the file JOB.runs.
  static constexpr const char* note_run = "hostname >>$PBS_JOBID.runs\n";
  // It has begun, and lasts until the gate `end` opens.
  std::string start_job(const std::string& options = "") const;
  // Of the site's list, as jq has it.
  std::string listed(const std::string& at, const std::string& site, const std::string& field);

 private:
  std::map<std::string, std::string> keys_;
};

}  // namespace sublet::test
