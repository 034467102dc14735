#pragma once

#include "server-integration/federation/arrivals.hpp"
#include "server-integration/federation/departures.hpp"

namespace sublet::server {

// The other sites: which they are, and the jobs that go and come. See docs/federation.md.
class Federation {
 public:
  explicit Federation(const SourceServices& services);

  void start();
  void record(const Effects& effects);

  // Its name; empty for none.
  std::string site_with(const std::string& key) const;
  Departures& departures() { return departures_; }
  Arrivals& arrivals() { return arrivals_; }
  // Adds why a job that waits does not move.
  void explain(pb::Explanation& explanation);

  // For `sublet site`. Each throws the reason for a refusal.
  void reload();
  void forget(const std::string& name);
  pb::SourceList list() const;

 private:
  void apply();

  const SourceServices& services_;
  pb::SitesConfig config_;
  Departures departures_;
  Arrivals arrivals_;
};

}  // namespace sublet::server
