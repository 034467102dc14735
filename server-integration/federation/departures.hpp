#pragma once

#include "server-integration/federation/offers.hpp"
#include "server-integration/federation/site_link.hpp"
#include "server-integration/sources/services.hpp"

namespace sublet::server {

// Moves the jobs that cannot start here to sites where they can.
class Departures {
 public:
  explicit Departures(const SourceServices& services);

  void configure(const pb::SitesConfig& config);
  // After each commit.
  void review_soon();
  void send(const HostOrder& order);

  // What keeps a waiting job of this shape from each site; empty if none would ever take it.
  std::string why_not_moved(const scheduler::SharedShape& shape);
  std::size_t jobs_at(const std::string& site) const;
  void show(pb::SourceList::Site& entry) const;

 private:
  // Keeps jobs of one shape from a site that has refused one.
  struct Bar {
    Time until{};
    Milliseconds pause{};
    std::string why;
  };

  struct Site {
    SiteConfig config;
    std::unique_ptr<SiteLink> link;
    pb::Offer offer;  // its latest, less what has been sent since
    std::map<scheduler::SharedShape, Bar> bars;
  };

  void on_message(const std::string& name, pb::FromSite message);
  void note_refusal(Site& site, const pb::FromSite::Run& run);
  void review();
  bool try_to_move(JobNumber job, const scheduler::SharedShape& shape);
  std::vector<Vacancy> find_nodes(const scheduler::Shape& shape, std::span<Site* const> sites,
                                  bool counts_jobs);
  bool fits_some_site(const scheduler::Shape& shape);
  static bool takes(const Site& site, const scheduler::Shape& shape);

  const SourceServices& services_;
  Batch& batch_;
  std::vector<Site> sites_;  // in the order of the file, which is that of preference
  pb::Offer own_offer_;      // for a job that spans sites
  std::uint64_t reviewed_version_ = 0;
  bool has_news_ = false;
  std::chrono::steady_clock::time_point next_review_;
  wire::Timer review_;
  wire::Timer bars_end_;
};

}  // namespace sublet::server
