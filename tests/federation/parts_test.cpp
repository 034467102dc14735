// What needs no second site.
#include <gmock/gmock.h>

#include "server-integration/federation/config.hpp"
#include "server-integration/federation/offers.hpp"
#include "server-integration/federation/passport.hpp"

namespace sublet::server {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string site_with(const std::string& keys) {
  return fmt::format("[[site]]\nname = 'brno'\nkey = '{}'\n{}\n", std::string(64, 'a'), keys);
}

TEST(SitesFile, IsReadAsPeopleSaveIt) {
  const auto config =
      parse_sites(fmt::format("\xef\xbb\xbf\r\n[[Site]]\r\nName = 'Brno'\r\nKEY = ' {} "
                              "'\r\n\r\nserver = 'a, b'\r\nusers = ['ann', 'bo = guest']\r\n",
                              std::string(64, 'A')),
                  "sites.toml");
  const SiteConfig& site = config.sites(0);
  EXPECT_EQ(site.name(), "brno");
  EXPECT_EQ(site.key(), std::string(64, 'a'));
  EXPECT_THAT(site.servers(), testing::ElementsAre("a", "b"));
  EXPECT_EQ(site.users().at("ann"), "ann");
  EXPECT_EQ(site.users().at("bo"), "guest");
}

TEST(SitesFile, SaysWhatIsWrongAndWhere) {
  for (const auto& [text, error] : std::map<std::string, std::string>{
           {site_with("users = 'ann=root'"),
            "sites.toml:4: users: no other site's job may run as root"},
           {site_with("users = 'a=b=c'"), "THEIRS=OURS"},
           {site_with("send = 'batch'"), "send: it needs a server"},
           {site_with("sever = 'a'"), "did you mean 'server'"},
           {site_with("") + site_with(""), "another site has this name"},
           {"[[site]]\nname = 'a'\nkey = 'abc'", "sublet site key"}})
    EXPECT_THAT([&text = text] { parse_sites(text, "sites.toml"); },
                ThrowsMessage<Error>(HasSubstr(error)));
}

pb::Offer offer_of(const std::vector<unsigned>& free_cpus) {
  pb::Offer offer;
  for (const unsigned cpus : free_cpus) {
    pb::Offer::Node& node = *offer.add_nodes();
    node.set_name(fmt::format("n{}", offer.nodes_size()));
    node.add_words(node.name());
    node.set_ip("192.0.2.1");
    node.mutable_size()->set_cpus(8);
    node.mutable_room()->set_cpus(cpus);
  }
  return offer;
}

std::string choice(pb::Offer& offer, const NodeRequest& request, Search search = {}) {
  std::vector<Vacancy> vacancies;
  add_vacancies(vacancies, "away", offer);
  const auto chosen = choose_nodes({.parts = {request}}, vacancies, search);
  if (search.counts_jobs) take_room(chosen);
  std::string text;
  for (const Vacancy& each : chosen)
    text += fmt::format("{}:{} ", each.node->name(), each.demand.cpus);
  return text;
}

TEST(Offers, AreUsedUpUntilTheNext) {
  pb::Offer offer = offer_of({4, 3, 1});
  EXPECT_EQ(choice(offer, {.nodes = 3, .demand = {2}}), "");
  EXPECT_EQ(choice(offer, {.nodes = 2, .demand = {2}}), "n1:2 n2:2 ");
  EXPECT_EQ(choice(offer, {.excluded = {"N1"}}), "n2:1 ");
  EXPECT_EQ(choice(offer, {.demand = {3}, .divisible = true}), "n1:2 n3:1 ");
  EXPECT_EQ(choice(offer, {}), "");
  EXPECT_EQ(choice(offer, {.demand = {8}, .required = {"n3"}}, {.counts_jobs = false}), "n3:8 ");
}

TEST(Visitors, GetNothingThatWouldReachIntoTheSite) {
  Visitor visitor;
  visitor.set_job_id("7.home");
  pb::JobOptions& wish = *visitor.mutable_submit()->mutable_options();
  wish.set_queue("owner");
  wish.set_account("physics");
  wish.set_proxy_for("root");
  wish.set_depend("before:1");
  wish.set_stage_out("a@b:c");
  wish.set_mail_users("everyone@example.org");
  wish.set_priority(1000);
  pb::JobOptions granted;
  granted.set_queue("guests");
  granted.set_mail_points("n");
  granted.set_reach(pb::JobOptions::HOME);
  EXPECT_EQ(submission_of(visitor, "guests").submit().options().SerializeAsString(),
            granted.SerializeAsString());
  Visitor forger = visitor;
  forger.mutable_share();
  wire::append(*forger.mutable_submit()->mutable_environment(), "PBS_NP", "a[$(id)]");
  EXPECT_THROW(submission_of(forger, "guests"), Error);
  for (const char* id : {"7./../../etc", "", "7.a\nb", "7.$(id)", "7.a@/b"}) {
    visitor.set_job_id(id);
    EXPECT_THROW(submission_of(visitor, "guests"), Error) << id;
  }
}

TEST(Visitors, ReportsCannotForgeALineAtHome) {
  VisitReport run = refusal_of({}, "no\nroom", false);
  run.set_node("a b");
  run.set_exec_hosts("n1/0 user=root");
  sanitise(run, "away");
  EXPECT_EQ(run.report().reason(), "at site away, no\\nroom");
  EXPECT_EQ(run.node() + run.exec_hosts(), "");
}

}  // namespace
}  // namespace sublet::server
