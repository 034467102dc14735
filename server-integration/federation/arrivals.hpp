#pragma once

#include "server-integration/federation/config.hpp"
#include "server-integration/federation/passport.hpp"
#include "server-integration/sources/services.hpp"

namespace sublet::server {

// Takes in other sites' jobs, and reports on them as a host would on its runs: nothing before it is
// stored, and each end until its home has said that it has it.
class Arrivals {
 public:
  using SendBack = std::function<void(std::string reply)>;

  explicit Arrivals(const SourceServices& services);

  void configure(const pb::SitesConfig& config);
  void add_link(std::unique_ptr<wire::Channel> channel, const std::string& name);
  // For each commit.
  void record(const Effects& effects);

  // The submission of a visitor, after the submit hook. Throws the reason for a refusal.
  pb::Reply admit(const Caller& caller, const pb::Submit& submission);
  // A visitor's output, or its qstat. An empty reply means that its home is away.
  void pass_home(const Job& job, const pb::JobCall& call, SendBack send_back);

  std::size_t jobs_from(const std::string& site) const;
  // Deletes its jobs, and drops their results.
  void forget(const std::string& name);
  void show(pb::SourceList::Site& entry) const;

 private:
  using Serial = std::uint64_t;

  struct Visit {
    Serial knocking = 0;  // while its account and the hook are asked
    JobNumber job = 0;
    std::optional<VisitReport> end;
  };

  struct Link {
    explicit Link(wire::EventLoop& loop) : silence(loop) {}

    Serial serial = 0;
    std::unique_ptr<wire::Channel> channel;
    wire::Timer silence;
    bool has_snapshot = false;  // on its way
    bool is_open = false;       // and that has left
    bool wants_offer = true;
    std::uint64_t offered_version = 0;
    std::set<RunId> changed;
    std::map<std::uint64_t, SendBack> calls;
  };

  struct Home {
    SiteConfig config;
    std::map<RunId, Visit> visits;
    std::unique_ptr<Link> link;
    Time away_since{};
  };

  struct Knock {
    std::string site;
    Visitor visitor;  // without its submission
  };

  void on_message(const std::string& name, const std::string& bytes);
  void knock(const std::string& name, Visitor visitor);
  void submit(Serial serial, const pb::Request& request, const std::optional<pb::Account>& account,
              const std::string& trouble);
  void refuse(Serial serial, const std::string& why, bool is_lasting);
  void obey(Home& home, const pb::ToHost& order);
  void drop_link(Home& home);
  void note_change(Home& home, RunId run);
  void report_soon();
  void report();
  pb::FromSite news_for(Home& home);
  pb::Offer offer_to(const Home& home) const;
  std::string queue_for(const Home& home) const;

  const SourceServices& services_;
  Batch& batch_;
  std::map<std::string, Home> homes_;
  std::map<Serial, Knock> knocks_;
  Serial last_serial_ = 0;
  wire::Timer report_;
  wire::Timer next_offers_;
};

}  // namespace sublet::server
