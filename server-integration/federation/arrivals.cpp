#include "server-integration/federation/arrivals.hpp"

#include "common/model/text.hpp"
#include "common/os/log.hpp"
#include "common/wire/convert.hpp"
#include "server-integration/federation/offers.hpp"
#include "server-integration/federation/site_link.hpp"

namespace sublet::server {
namespace {

using namespace std::chrono_literals;

constexpr const char* results = "visit_result";
// A job holds its CPUs until its output has left.
constexpr Milliseconds patience_for_home = 1h;
constexpr Bytes largest_backlog = 64 * mebibyte;
constexpr std::size_t most_knocks = 1000;

std::optional<RunId> run_named_in(const pb::ToHost& order) {
  for (const pb::RunId* run : {&order.end(), &order.forget(), &order.discard(),
                               &order.proceed().run(), &order.hold().run(), &order.abort().run(),
                               &order.signal().run(), &order.revision().run()}) {
    if (run->job() != 0) return wire::to_model(*run);
  }
  return std::nullopt;
}

bool are_let_in_alike(const SiteConfig& one, const SiteConfig& other) {
  const auto users_of = [](const SiteConfig& site) {
    return std::map<std::string, std::string>(site.users().begin(), site.users().end());
  };
  return one.key() == other.key() && one.queue() == other.queue() &&
         users_of(one) == users_of(other);
}

// The first report on a part tells its home that the room is held.
bool awaits_its_host(const Job& job) {
  return job.is_placed() && job.record.visit().has_share() && !job.exchanges[0].reported &&
         !job.record.visit().has_proceed();
}

}  // namespace

Arrivals::Arrivals(const SourceServices& services)
    : services_(services),
      batch_(services.batch),
      report_(services.loop),
      next_offers_(services.loop) {
  for (const auto& [name, host] : batch_.hosts()) {
    for (const auto& [number, index] : host.parts) {
      const pb::JobRecord& job = batch_.jobs().at(number).record;
      if (job.has_visit())
        homes_[job.visit().site()].visits[wire::to_model(job.visit().run())].job = number;
    }
  }
  for (const auto& [job, result] : services_.notebook.recall<pb::VisitResult>(results)) {
    homes_[result.site()].visits[wire::to_model(result.run().report().run())] = {
        .job = parse_unsigned(job).value_or(0), .end = result.run()};
  }
  for (auto& [name, home] : homes_) home.away_since = batch_.now();
}

void Arrivals::configure(const pb::SitesConfig& config) {
  for (const SiteConfig& site : config.sites()) homes_.try_emplace(site.name());
  for (auto& [name, home] : homes_) {
    const auto wanted = std::ranges::find(config.sites(), name, &SiteConfig::name);
    const SiteConfig former =
        std::exchange(home.config, wanted == config.sites().end() ? SiteConfig() : *wanted);
    // A home that connects anew also forgets what it has been refused.
    if (home.link && !are_let_in_alike(former, home.config))
      services_.loop.post([this, &home = home] { drop_link(home); });
  }
}

void Arrivals::add_link(std::unique_ptr<wire::Channel> channel, const std::string& name) {
  Home& home = homes_.at(name);
  drop_link(home);
  home.link = std::make_unique<Link>(services_.loop);
  home.link->serial = ++last_serial_;
  home.link->channel = std::move(channel);
  home.link->channel->set_handlers(
      {std::bind_front(&Arrivals::on_message, this, name), [this, &home] { drop_link(home); }});
  home.link->silence.start(longest_silence_of_a_site, [this, &home] { drop_link(home); });
  log::info("site {} connected", name);
  report_soon();
}

// The next snapshot will lack those that have not been admitted, so they never may be.
void Arrivals::drop_link(Home& home) {
  const std::unique_ptr<Link> link = std::move(home.link);
  if (!link) return;
  home.away_since = batch_.now();
  std::erase_if(home.visits, [this](const auto& entry) {
    knocks_.erase(entry.second.knocking);
    return entry.second.job == 0;
  });
  for (const auto& [id, send_back] : link->calls) send_back("");
}

void Arrivals::on_message(const std::string& name, const std::string& bytes) {
  Home& home = homes_.at(name);
  pb::ToSite message;
  if (!message.ParseFromString(bytes) || !home.link->is_open ||
      home.link->channel->backlog() > 2 * largest_backlog)
    return drop_link(home);
  home.link->silence.start(longest_silence_of_a_site, [this, &home] { drop_link(home); });
  if (message.asks_for_offer() || message.has_visitor()) {
    home.link->wants_offer |= message.asks_for_offer();
    report_soon();
  }
  if (message.has_visitor()) return knock(name, std::move(*message.mutable_visitor()));
  const pb::ToHost& order = message.order();
  if (!order.has_job_reply()) return obey(home, order);
  if (const auto call = home.link->calls.extract(order.job_reply().id()))
    call.mapped()(order.job_reply().message());
}

void Arrivals::knock(const std::string& name, Visitor visitor) {
  Home& home = homes_.at(name);
  const RunId run = wire::to_model(visitor.run());
  const auto [visit, is_new] = home.visits.try_emplace(run);
  if (!is_new) return note_change(home, run);
  const Serial serial = visit->second.knocking = ++last_serial_;
  Visitor& kept = (knocks_[serial] = {name, std::move(visitor)}).visitor;
  if (knocks_.size() > most_knocks) return refuse(serial, "too many jobs knock at once", false);
  const auto user = home.config.users().find(kept.user());
  if (user == home.config.users().end())
    return refuse(serial, fmt::format("no account stands for {}", printable(kept.user())), true);
  try {
    services_.directory.look_up(
        user->second,
        std::bind_front(&Arrivals::submit, this, serial, submission_of(kept, queue_for(home))));
    kept.clear_submit();
  } catch (const Error& error) {
    refuse(serial, error.what(), true);
  }
}

void Arrivals::submit(Serial serial, const pb::Request& request,
                      const std::optional<pb::Account>& account, const std::string& trouble) {
  if (!knocks_.contains(serial)) return;
  if (!trouble.empty()) return refuse(serial, trouble, false);
  if (!account || account->uid() == 0) return refuse(serial, "its user has no account", true);
  Caller caller{
      .from = Caller::From::job, .host = host_for_site(knocks_.at(serial).site), .visit = serial};
  fill_in(caller, *account);
  const Respond respond = [this, serial](const pb::Reply& reply) {
    const auto fault = static_cast<Fault>(reply.fault());
    const bool may_pass = fault == Fault::no_room || fault == Fault::queue_disabled ||
                          fault == Fault::queue_full || fault == Fault::queue_full_for_user;
    if (reply.fault() != 0) refuse(serial, reply.error(), !may_pass);
  };
  const auto hand_in = [&] {
    try {
      check_admitted(batch_.settings(), caller);
      services_.submit(caller, request, respond);
    } catch (const Error& error) {
      respond(refusal(error.fault(), error.what()));
    }
  };
  services_.on_event(hand_in, {});
}

pb::Reply Arrivals::admit(const Caller& caller, const pb::Submit& submission) {
  const auto found = knocks_.find(caller.visit);
  if (found == knocks_.end()) fail("its home has gone");
  const auto& [site, visitor] = found->second;
  const std::vector<std::string> required(visitor.required().begin(), visitor.required().end());
  const JobNumber job = batch_.admit(submission, caller, visit_of(visitor, site), required);
  const RunId run = wire::to_model(visitor.run());
  homes_.at(site).visits.at(run) = {.job = job};
  note_change(homes_.at(site), run);
  knocks_.erase(found);
  pb::Reply reply;
  reply.set_job_id(batch_.settings().job_id(job));
  return reply;
}

// It is kept like any end, since the order may have been repeated meanwhile.
void Arrivals::refuse(Serial serial, const std::string& why, bool is_lasting) {
  const auto knock = knocks_.extract(serial);
  if (!knock) return;
  const auto& [site, visitor] = knock.mapped();
  if (is_lasting)
    log::info("refused job {} of site {}: {}", visitor.job_id().substr(0, 100), site, why);
  Home& home = homes_.at(site);
  home.visits.at(wire::to_model(visitor.run())) = {.end =
                                                       refusal_of(visitor.run(), why, is_lasting)};
  home.link->wants_offer = true;
  note_change(home, wire::to_model(visitor.run()));
}

void Arrivals::obey(Home& home, const pb::ToHost& order) {
  const auto run = run_named_in(order);
  const auto found = run ? home.visits.find(*run) : home.visits.end();
  if (found == home.visits.end()) return;
  const Visit& visit = found->second;
  if (visit.knocking != 0) {
    if (order.has_end() || order.has_abort() || order.has_discard())
      refuse(visit.knocking, "", false);
  } else if (!visit.end) {
    services_.on_event([&] { batch_.obey_home(visit.job, order); }, {});
  } else if (order.has_forget()) {
    if (visit.job != 0) services_.notebook.erase_soon(results, std::to_string(visit.job));
    home.visits.erase(found);
  }
}

void Arrivals::record(const Effects& effects) {
  if (homes_.empty()) return;
  for (const JobNumber number : effects.visitors) {
    const pb::JobRecord::Visit& visit = batch_.jobs().at(number).record.visit();
    note_change(homes_[visit.site()], wire::to_model(visit.run()));
  }
  for (const JobEvent& event : effects.job_events) {
    if (event.kind != JobEvent::Kind::ended || !event.record.has_visit()) continue;
    const Job job{event.record};
    Home& home = homes_[job.record.visit().site()];
    const auto visit = home.visits.find(wire::to_model(job.record.visit().run()));
    if (visit == home.visits.end()) continue;
    pb::VisitResult result;
    result.set_site(job.record.visit().site());
    // One that was taken back, as its record could not be stored, has none.
    visit->second.end = *result.mutable_run() =
        job.record.visit().has_result()
            ? report_on(job)
            : refusal_of(job.record.visit().run(), job.record.comment(), false);
    services_.notebook.put(results, std::to_string(job.number()), result.SerializeAsString());
    note_change(home, visit->first);
  }
  if (next_offers_.pending()) return;
  const auto is_outdated = [this](const auto& entry) {
    return entry.second.link && entry.second.link->offered_version != batch_.scheduler().version();
  };
  if (std::ranges::none_of(homes_, is_outdated)) return;
  // An offer takes a look at every host.
  next_offers_.start(20ms + Milliseconds(batch_.hosts().size() * homes_.size() / 50), [this] {
    for (auto& [name, home] : homes_) {
      if (home.link) home.link->wants_offer = true;
    }
    report_soon();
  });
}

void Arrivals::note_change(Home& home, RunId run) {
  if (!home.link) return;
  home.link->changed.insert(run);
  report_soon();
}

void Arrivals::report_soon() {
  if (!report_.pending()) report_.start(0s, [this] { report(); });
}

void Arrivals::report() {
  struct Letter {
    Home* home;
    Serial link;
    pb::FromSite message;
  };
  const auto letters = std::make_shared<std::vector<Letter>>();
  const auto write = [&] {
    for (auto& [name, home] : homes_) {
      if (home.link && (home.link->wants_offer || !home.link->changed.empty()))
        letters->push_back({&home, home.link->serial, news_for(home)});
    }
  };
  services_.on_event(write, [letters] {
    for (const auto& [home, serial, message] : *letters) {
      if (!home->link || home->link->serial != serial) continue;
      home->link->channel->send(message);
      home->link->is_open = true;
    }
  });
}

pb::FromSite Arrivals::news_for(Home& home) {
  Link& link = *home.link;
  pb::FromSite news;
  news.set_is_snapshot(!std::exchange(link.has_snapshot, true));
  if (news.is_snapshot()) {
    for (const auto& [run, visit] : home.visits) link.changed.insert(run);
  }
  for (const RunId& run : std::exchange(link.changed, {})) {
    const auto visit = home.visits.find(run);
    if (visit == home.visits.end() || visit->second.knocking != 0) continue;
    if (visit->second.end) {
      *news.add_runs() = *visit->second.end;
    } else if (const Job& job = batch_.jobs().at(visit->second.job); !awaits_its_host(job)) {
      *news.add_runs() = report_on(job);
    }
  }
  if (std::exchange(link.wants_offer, false)) {
    *news.mutable_offer() = offer_to(home);
    link.offered_version = batch_.scheduler().version();
  }
  return news;
}

std::string Arrivals::queue_for(const Home& home) const {
  return home.config.queue().empty() ? std::string(batch_.settings().server.text("default_queue"))
                                     : home.config.queue();
}

pb::Offer Arrivals::offer_to(const Home& home) const {
  pb::Offer offer = make_offer(batch_, queue_for(home));
  for (const auto& [theirs, ours] : home.config.users()) offer.add_users(theirs);
  if (!offer.users().empty()) return offer;
  offer.clear_nodes();
  offer.set_closed("it takes none of this site's users");
  return offer;
}

void Arrivals::pass_home(const Job& job, const pb::JobCall& call, SendBack send_back) {
  Home& home = homes_[job.record.visit().site()];
  if (!home.link && batch_.now() > home.away_since + patience_for_home)
    return send_back(
        refusal(Fault::other, "its home has been out of reach for an hour").SerializeAsString());
  if (!home.link || !home.link->is_open || home.link->channel->backlog() > largest_backlog)
    return send_back("");
  pb::FromSite message;
  *message.mutable_job_call()->mutable_run() = job.record.visit().run();
  message.mutable_job_call()->set_id(++last_serial_);
  message.mutable_job_call()->set_message(call.message());
  home.link->calls[last_serial_] = std::move(send_back);
  home.link->channel->send(message);
}

std::size_t Arrivals::jobs_from(const std::string& site) const {
  const auto home = homes_.find(site);
  if (home == homes_.end()) return 0;
  return std::ranges::count_if(home->second.visits,
                               [](auto& entry) { return entry.second.job != 0; });
}

void Arrivals::forget(const std::string& name) {
  for (const auto& [run, visit] : std::exchange(homes_[name].visits, {})) {
    if (visit.end) services_.notebook.erase(results, std::to_string(visit.job));
    if (!visit.end) batch_.reject(visit.job, "site", "Deleted, as its home has been given up");
  }
}

void Arrivals::show(pb::SourceList::Site& entry) const {
  entry.set_jobs_here(jobs_from(entry.name()));
  entry.set_visits(homes_.contains(entry.name()) && homes_.at(entry.name()).link);
}

}  // namespace sublet::server
