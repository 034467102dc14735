#include "server-integration/federation/federation.hpp"

#include "common/model/text.hpp"
#include "common/os/log.hpp"

namespace sublet::server {
namespace {

constexpr const char* config_kind = "sites_config";

const SiteConfig* find_site(const pb::SitesConfig& config, const std::string& name) {
  const auto found = std::ranges::find(config.sites(), name, &SiteConfig::name);
  return found == config.sites().end() ? nullptr : &*found;
}

}  // namespace

Federation::Federation(const SourceServices& services)
    : services_(services),
      config_(recall_config<pb::SitesConfig>(services.notebook, config_kind)),
      departures_(services),
      arrivals_(services) {}

void Federation::start() {
  if (services_.gate) apply();
}

void Federation::apply() {
  departures_.configure(config_);
  arrivals_.configure(config_);
}

void Federation::record(const Effects& effects) {
  arrivals_.record(effects);
  departures_.review_soon();
}

std::string Federation::site_with(const std::string& key) const {
  const auto found = std::ranges::find(config_.sites(), key, &SiteConfig::key);
  return found == config_.sites().end() ? "" : found->name();
}

// The answer may have taken a while, and the job may be gone.
void Federation::explain(pb::Explanation& explanation) {
  const auto reference = parse_job_reference(explanation.job_id());
  if (!reference || explanation.state() != "Q") return;
  const Jobs& jobs = services_.batch.jobs();
  auto job = jobs.find(reference->number);
  if (job == jobs.end()) job = jobs.find(array_of(reference->number));
  if (job == jobs.end()) return;
  const std::string why = departures_.why_not_moved(job->second.shape);
  if (!why.empty()) explanation.set_summary(explanation.summary() + ". It cannot move: " + why);
}

void Federation::reload() {
  const os::Path file = services_.dir.path() / "sites.toml";
  pb::SitesConfig wanted = parse_sites(services_.read_config(file), file);
  for (const SiteConfig& site : wanted.sites()) {
    if (site.key() == services_.gate->site_key())
      fail("{}: the key of site {} is this site's own", file.string(), site.name());
    std::vector<std::string> queues(site.queues_sent().begin(), site.queues_sent().end());
    if (!site.queue().empty()) queues.push_back(site.queue());
    for (const std::string& queue : queues) {
      if (!services_.batch.settings().queues.contains(queue))
        fail(Fault::unknown_queue, "{}: site {}: there is no queue {}; create it first",
             file.string(), site.name(), queue);
    }
  }
  for (const SiteConfig& site : config_.sites()) {
    const SiteConfig* next = find_site(wanted, site.name());
    const bool stays = next != nullptr && next->key() == site.key();
    const bool strands_ours =
        departures_.jobs_at(site.name()) > 0 && (!stays || next->servers().empty());
    if (strands_ours || (!stays && arrivals_.jobs_from(site.name()) > 0))
      fail(Fault::bad_state,
           "jobs are still under way between here and site {0}; empty its `send` and `users` and "
           "wait for them, or run `sublet site forget {0}`",
           site.name());
  }
  config_ = std::move(wanted);
  store_config(services_.notebook, config_kind, config_);
  log::info("read {}, which has {} sites", file.string(), config_.sites_size());
  apply();
}

void Federation::forget(const std::string& name) {
  if (find_site(config_, name) == nullptr) fail("there is no site {}", printable(name));
  pb::SourceList::Site state;
  state.set_name(name);
  departures_.show(state);
  arrivals_.show(state);
  if (state.connected() || state.visits())
    fail(Fault::bad_state, "site {} is connected, and answers for its jobs; use qdel", name);
  log::warning("site {} is given up", name);
  if (state.jobs_there() > 0)
    services_.batch.give_up_on(host_for_site(name), fmt::format("site {} has been given up", name));
  arrivals_.forget(name);
}

pb::SourceList Federation::list() const {
  pb::SourceList list;
  if (services_.gate) list.set_key(services_.gate->site_key());
  for (const SiteConfig& site : config_.sites()) {
    pb::SourceList::Site& entry = *list.add_sites();
    entry.set_name(site.name());
    departures_.show(entry);
    arrivals_.show(entry);
  }
  return list;
}

}  // namespace sublet::server
