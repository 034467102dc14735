#include "server-integration/federation/departures.hpp"

#include "common/model/text.hpp"
#include "common/wire/convert.hpp"
#include "scheduler-hooks/quotas.hpp"
#include "server-integration/federation/passport.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;
using scheduler::Shape;
using scheduler::SharedShape;

constexpr Milliseconds first_bar = 250ms;
constexpr Milliseconds longest_passing_bar = 8s;
constexpr Milliseconds lasting_bar = 5min;
// So that an owner's job waits for neither a long review nor a large commit.
constexpr int most_moves_at_once = 32;
constexpr int rest_per_work = 10;

struct Candidate {
  scheduler::Rank rank;
  int priority = 0;
  SharedShape shape;
};

// One for each lane that may travel, the best first.
std::vector<Candidate> candidates_in(const scheduler::Scheduler& scheduler) {
  const scheduler::ClusterView& cluster = scheduler.cluster();
  std::vector<Candidate> found;
  scheduler.lanes().visit(
      cluster, scheduler.usage(), [&](const scheduler::Lane& lane, double floor) {
        if (!may_travel(*lane.shape) || !cluster.queues.at(lane.shape->queue).started) return;
        const JobNumber job = lane.head();
        const double score = score_of(contender_in(lane, job, cluster, scheduler.usage()));
        found.push_back({{cluster.precedence_of(*lane.shape), false, std::max(score, floor), job,
                          lane.place_of(job)},
                         lane.priority,
                         lane.shape});
      });
  std::ranges::sort(found, &scheduler::Rank::is_before, &Candidate::rank);
  return found;
}

bool are_reached_alike(const SiteConfig& one, const SiteConfig& other) {
  return one.key() == other.key() && one.port() == other.port() &&
         std::ranges::equal(one.servers(), other.servers());
}

template <class Sites>
auto* find_site(Sites& sites, const std::string& name) {
  const auto found = std::ranges::find(sites, name, [](auto& site) { return site.config.name(); });
  return found == sites.end() ? nullptr : &*found;
}

}  // namespace

Departures::Departures(const SourceServices& services)
    : services_(services),
      batch_(services.batch),
      review_(services.loop),
      bars_end_(services.loop) {}

void Departures::configure(const pb::SitesConfig& config) {
  std::vector<Site> former = std::exchange(sites_, {});
  for (const SiteConfig& wanted : config.sites()) {
    if (wanted.servers().empty()) continue;
    Site& site = sites_.emplace_back(Site{wanted});
    const std::string& name = wanted.name();
    if (Site* same = find_site(former, name);
        same != nullptr && are_reached_alike(same->config, wanted)) {
      site.link = std::move(same->link);
      site.offer = std::move(same->offer);
      continue;
    }
    const auto on_lost = [this, name] {
      services_.on_event([&] { batch_.site_disconnected(name); }, {});
    };
    site.link = std::make_unique<SiteLink>(
        services_.loop, *services_.gate, wanted,
        SiteLink::Events{std::bind_front(&Departures::on_message, this, name), on_lost});
  }
  for (const Site& site : former) {
    if (site.link && site.link->is_up()) batch_.site_disconnected(site.config.name());
  }
  batch_.set_other_sites(nullptr);
  if (!sites_.empty()) batch_.set_other_sites(std::bind_front(&Departures::fits_some_site, this));
  has_news_ = true;
}

void Departures::on_message(const std::string& name, pb::FromSite message) {
  if (message.has_job_call()) services_.on_job_call(host_for_site(name), message.job_call());
  const auto take_in = [&] {
    Site& site = *find_site(sites_, name);
    has_news_ = true;
    if (message.is_snapshot()) site.bars.clear();
    if (message.has_offer()) {
      site.offer = std::move(*message.mutable_offer());
      sanitise(site.offer);
    }
    pb::FromHost report;
    for (VisitReport& run : *message.mutable_runs()) {
      sanitise(run, name);
      note_refusal(site, run);
      if (!run.node().empty())
        batch_.locate(name, wire::to_model(run.report().run()), run.node(), run.exec_hosts());
      *report.add_runs() = std::move(*run.mutable_report());
    }
    if (message.is_snapshot()) return batch_.site_connected(name, report);
    if (!report.runs().empty()) batch_.host_reported(host_for_site(name), report);
  };
  services_.on_event(take_in, {});
}

void Departures::note_refusal(Site& site, const VisitReport& run) {
  const pb::RunReport& report = run.report();
  const Job* job = batch_.placed_job(wire::to_model(report.run()));
  if (job == nullptr || job->state() == 'E') return;
  if (report.phase() != pb::RunReport::ENDED || report.outcome() != pb::RunReport::REFUSED) return;
  Bar& bar = site.bars[job->shape];
  if (bar.until > batch_.now() && !run.is_lasting()) return;
  bar.pause =
      run.is_lasting() ? lasting_bar : std::clamp(2 * bar.pause, first_bar, longest_passing_bar);
  bar.until = batch_.now() + bar.pause;
  bar.why = report.reason();
}

void Departures::send(const HostOrder& order) {
  Site* site = find_site(sites_, site_of_host(order.host));
  if (site == nullptr || !site->link->is_up()) return;
  pb::ToSite message;
  if (!order.message.has_start()) {
    *message.mutable_order() = order.message;
    return site->link->send(message);
  }
  const RunId run = wire::to_model(order.message.start().run());
  const auto index = batch_.part_on(order.host, run);
  if (!index) return;
  const Job& job = *batch_.placed_job(run);
  *message.mutable_visitor() = visitor_for(
      batch_, job, *index, contents_of(reader_of(services_.store, true), job.record).value());
  if (HostLinks::fits(message)) return site->link->send(message);
  services_.loop.post([this, run, host = order.host] {
    services_.on_event(
        [&] { batch_.fail_start(run, host, "its script and variables are too large together"); },
        {});
  });
}

void Departures::review_soon() {
  if (sites_.empty() || review_.pending() || batch_.scheduler().lanes().empty() ||
      !batch_.is_settled() || (!has_news_ && batch_.scheduler().version() == reviewed_version_))
    return;
  review_.start(std::max<Clock::duration>(next_review_ - Clock::now(), 0s), [this] {
    const Clock::time_point began = Clock::now();
    services_.on_event(
        [&] {
          review();
          next_review_ = Clock::now() + rest_per_work * (Clock::now() - began);
        },
        {});
  });
}

// The lanes take turns, as they would under fair share.
void Departures::review() {
  if (!batch_.is_settled()) return;
  has_news_ = false;
  reviewed_version_ = batch_.scheduler().version();
  Time next_end = Time::max();
  for (Site& site : sites_) {
    std::erase_if(site.bars, [this](auto& entry) {
      return batch_.now() > entry.second.until + longest_passing_bar;
    });
    for (const auto& [shape, bar] : site.bars) {
      if (bar.until > batch_.now()) next_end = std::min(next_end, bar.until);
    }
  }
  if (next_end != Time::max()) {
    bars_end_.start(next_end - batch_.now(), [this] {
      has_news_ = true;
      review_soon();
    });
  }

  std::vector<Candidate> candidates = candidates_in(batch_.scheduler());
  for (int moves = 0; !candidates.empty();) {
    std::erase_if(candidates, [&](const Candidate& candidate) {
      const auto* lane = batch_.scheduler().lanes().find(candidate.priority, *candidate.shape);
      if (moves == most_moves_at_once || lane == nullptr ||
          !try_to_move(lane->head(), candidate.shape))
        return true;
      ++moves;
      has_news_ = true;
      return false;
    });
  }
}

bool Departures::takes(const Site& site, const Shape& shape) {
  return std::ranges::count(site.config.queues_sent(), shape.queue) > 0 &&
         std::ranges::count(site.offer.users(), shape.user) > 0;
}

bool Departures::try_to_move(JobNumber job, const SharedShape& shape) {
  std::vector<Site*> open;
  for (Site& site : sites_) {
    const auto bar = site.bars.find(shape);
    if (site.link->is_up() && takes(site, *shape) &&
        (bar == site.bars.end() || bar->second.until <= batch_.now()))
      open.push_back(&site);
  }
  if (open.empty() || why_over_a_limit(batch_.cluster(), *shape)) return false;
  // A site that has been quiet is asked first, and its answer brings another review.
  while (true) {
    const std::vector<Vacancy> chosen = find_nodes(*shape, open, true);
    if (chosen.empty()) return false;
    const auto is_quiet = [&chosen](Site* site) {
      return std::ranges::count(chosen, site->config.name(), &Vacancy::site) > 0 &&
             !site->link->check_alive();
    };
    if (std::erase_if(open, is_quiet) > 0) continue;
    if (!batch_.send_abroad(job, postings_for(chosen))) return false;
    take_room(chosen);
    return true;
  }
}

std::vector<Vacancy> Departures::find_nodes(const Shape& shape, std::span<Site* const> sites,
                                            bool counts_jobs) {
  std::vector<Vacancy> vacancies;
  for (Site* site : sites) {
    vacancies.clear();
    add_vacancies(vacancies, site->config.name(), site->offer);
    if (auto chosen = choose_nodes(shape, vacancies, {counts_jobs}); !chosen.empty()) return chosen;
  }
  if (shape.reach != scheduler::Reach::several_sites) return {};
  vacancies.clear();
  own_offer_ = make_offer(batch_, shape.queue);
  add_vacancies(vacancies, "", own_offer_);
  for (Site* site : sites) add_vacancies(vacancies, site->config.name(), site->offer);
  std::vector<Vacancy> chosen = choose_nodes(shape, vacancies, {counts_jobs, true});
  // Then it is for the scheduler, which has its reasons.
  if (std::ranges::all_of(chosen, &std::string::empty, &Vacancy::site)) chosen.clear();
  return chosen;
}

bool Departures::fits_some_site(const Shape& shape) {
  std::vector<Site*> takers;
  for (Site& site : sites_) {
    if (takes(site, shape)) takers.push_back(&site);
  }
  return may_travel(shape) && !find_nodes(shape, takers, false).empty();
}

std::string Departures::why_not_moved(const SharedShape& shape) {
  constexpr std::size_t most_named = 8;
  std::vector<std::string> reasons;
  for (Site& site : sites_) {
    if (!may_travel(*shape) || std::ranges::count(site.config.queues_sent(), shape->queue) == 0)
      continue;
    if (reasons.size() == most_named) return join(reasons, "; ") + "; and more";
    const std::string& name = site.config.name();
    const auto bar = site.bars.find(shape);
    const std::array alone{&site};
    if (!site.link->is_up()) {
      reasons.push_back(fmt::format("site {} is out of reach", name));
    } else if (!takes(site, *shape)) {
      reasons.push_back(fmt::format("site {} takes no jobs of {}", name, printable(shape->user)));
    } else if (!site.offer.closed().empty()) {
      reasons.push_back(fmt::format("at site {}, {}", name, site.offer.closed()));
    } else if (bar != site.bars.end() && bar->second.until > batch_.now()) {
      reasons.push_back(bar->second.why);
    } else if (find_nodes(*shape, alone, false).empty()) {
      reasons.push_back(fmt::format("site {} offers no nodes that would do", name));
    } else if (find_nodes(*shape, alone, true).empty()) {
      reasons.push_back(fmt::format("site {} has no room at present", name));
    }
  }
  return join(reasons, "; ");
}

std::size_t Departures::jobs_at(const std::string& site) const {
  const auto host = batch_.hosts().find(host_for_site(site));
  return host == batch_.hosts().end() ? 0 : host->second.parts.size();
}

void Departures::show(pb::SourceList::Site& entry) const {
  entry.set_jobs_there(jobs_at(entry.name()));
  const Site* site = find_site(sites_, entry.name());
  if (site == nullptr) return;
  const pb::Offer& offer = site->offer;
  entry.set_connected(site->link->is_up());
  entry.set_note(entry.connected() ? offer.closed() : site->link->trouble());
  if (!entry.connected()) return;
  entry.set_hosts(offer.hosts());
  entry.set_cpus(offer.cpus());
  entry.set_queued_jobs(offer.queued_jobs());
  entry.set_running_jobs(offer.running_jobs());
  for (const pb::Offer::Node& node : offer.nodes())
    entry.set_offered_cpus(entry.offered_cpus() + node.room().cpus());
}

}  // namespace sublet::server
