// The cluster as a whole, and what it has besides hosts and jobs.
#include <algorithm>

#include "cli/json/clusters.hpp"
#include "cli/json/images.hpp"
#include "cli/json/usage.hpp"
#include "common/model/version.hpp"
#include "web/assets.hpp"
#include "web/routes.hpp"
#include "web/surveyor.hpp"

namespace sublet::web {
namespace {

constexpr Seconds patience_for_health{5};

Response health(const Call& call) {
  pb::WebCall question;
  question.mutable_health();
  // Anybody may ask, so it does not say why.
  const bool is_well =
      call.session.line->ask(std::move(question), patience_for_health).reply().fault() == 0;
  if (!is_well) fail(Fault::no_room, "the server can store nothing; see `sublet status`");
  return with_json({{"status", "ok"}});
}

Response description(const Call&) {
  return {200, "application/yaml", std::string(assets().at("openapi.yaml"))};
}

Response me(const Call& call) {
  const pb::WebUser& user = call.session.user;
  return with_json({{"name", user.name()},
                    {"operator", user.is_operator()},
                    {"read_only", user.is_read_only()},
                    {"owner_of", user.owner_of()},
                    {"server", user.server()},
                    {"version", version()}});
}

Json totals_as_json(const Totals& totals) {
  Json whole{{"hosts", {{"total", totals.hosts}}},
             {"cpus", {{"total", totals.cpus}}},
             {"gpus", {{"total", totals.gpus}}}};
  for (std::size_t holder = 0; holder < holder_names.size(); ++holder)
    whole["hosts"][holder_names[holder]] = totals.hosts_by_holder[holder];
  for (const auto& [use, count] : totals.cpus_by_use()) whole["cpus"][use] = count;
  for (const auto& [use, count] : totals.gpus_by_use()) whole["gpus"][use] = count;
  return whole;
}

Response overview(const Call& call) {
  const auto survey = call.surveyor.latest(call.session);
  Totals all;
  std::map<std::string, Totals> owners;
  std::string map;
  for (const pb::Survey::Host& host : survey->hosts()) {
    all.add(host);
    if (!host.owner().empty()) owners[host.owner()].add(host);
    map += holder_names.at(host.holder())[0];
  }
  const pb::Tallies tallies = call.session.tallies();
  std::map<std::string, std::uint64_t> jobs;
  for (const char state : std::string_view("QHWRSEC")) jobs[std::string{state}] = 0;
  for (const auto& [queue, counts] : tallies.jobs()) {
    for (const auto& [state, count] : counts.by_state()) jobs[state] += count;
  }
  Json whole = totals_as_json(all);
  whole["slots"] = std::map(survey->slots().begin(), survey->slots().end());
  whole["jobs"] = jobs;
  whole["scheduling"] = tallies.is_scheduling();
  whole["trouble"] = cli::or_null(tallies.trouble());
  whole["owners"] = Json::object();
  for (const auto& [queue, totals] : owners) whole["owners"][queue] = totals_as_json(totals);
  whole["map"] = map;
  return with_json(whole);
}

Response queues(const Call& call) {
  pb::Request request;
  request.mutable_manage()->set_kind(pb::Manage::QUEUE);
  const pb::Reply reply = call.session.ask(std::move(request));
  Json items = Json::array();
  for (const pb::Objects::Object& queue : reply.objects().objects())
    items.push_back(
        {{"name", queue.name()}, {"attributes", attributes_as_json(queue.attributes())}});
  return with_json(page_of(std::move(items), ""));
}

Response images(const Call& call) {
  pb::Request request;
  request.mutable_image_command();
  const pb::ImageList list = call.session.ask(std::move(request)).images();
  Json items = Json::array();
  for (const pb::ImageList::Entry& entry : list.entries())
    items.push_back(cli::as_json(entry, list.bootable_hosts()));
  return with_json(page_of(std::move(items), ""));
}

pb::ClusterList clusters_named(const Call& call, const std::string& name) {
  pb::Request request;
  request.mutable_cluster_command()->set_name(name);
  return call.session.ask(std::move(request)).clusters();
}

Response clusters(const Call& call) {
  const pb::ClusterList list = clusters_named(call, "");
  Json items = Json::array();
  for (const auto& each : list.clusters()) items.push_back(cli::summary_as_json(each));
  return with_json(page_of(std::move(items), ""));
}

Response cluster(const Call& call) {
  try {
    return with_json(cli::as_json(clusters_named(call, call.text("cluster")).clusters(0)));
  } catch (const Error& error) {
    if (error.fault() != Fault::bad_value) throw;
    throw HttpError(404, error.what());
  }
}

Response usage(const Call& call) {
  constexpr std::uint64_t month = Seconds(std::chrono::days(30)).count();
  pb::Request request;
  pb::UsageQuery& query = *request.mutable_usage();
  query.set_by(static_cast<pb::UsageQuery::By>(call.choice("by", cli::usage_kinds).value_or(0)));
  query.set_name(call.text("name"));
  query.set_until(call.number("until", 0));
  const std::uint64_t end = call.number("until", std::time(nullptr));
  query.set_from(call.number("from", std::max(end, month) - month, 0, end));
  return with_json(cli::as_json(call.session.ask(request).usage(), query.by()));
}

Response reclaims(const Call& call) {
  pb::WebCall question;
  question.mutable_takebacks();
  const pb::WebAnswer answer = call.session.ask(std::move(question));
  const std::uint64_t first = call.number("cursor", UINT64_MAX);
  const std::size_t limit = call.limit();
  const std::string owner = call.text("owner");
  const std::string host = call.text("host");
  Json items = Json::array();
  for (const pb::Takeback& each : answer.takebacks().newest_first()) {
    if (each.serial() > first || (!owner.empty() && each.owner() != owner) ||
        (!host.empty() && std::ranges::count(each.hosts(), host) == 0))
      continue;
    if (items.size() == limit)
      return with_json(page_of(std::move(items), std::to_string(each.serial())));
    items.push_back(as_json(each));
  }
  return with_json(page_of(std::move(items), ""));
}

}  // namespace

Json as_json(const pb::Takeback& takeback) {
  Json guests = Json::array();
  for (const pb::Takeback::Guest& guest : takeback.guests()) {
    guests.push_back(
        {{"job", guest.job()}, {"user", cli::or_null(guest.user())}, {"fate", guest.fate()}});
  }
  return {{"serial", takeback.serial()},
          {"time_ms", takeback.time()},
          {"owner", takeback.owner()},
          {"cause", takeback.cause()},
          {"job", cli::or_null(takeback.job())},
          {"user", cli::or_null(takeback.user())},
          {"hosts", takeback.hosts()},
          {"took_ms", takeback.has_took_ms() ? Json(takeback.took_ms()) : Json()},
          {"guest_count", takeback.guest_count()},
          {"guests", guests}};
}

Routes cluster_routes() {
  return {{.method = "GET", .path = "/health", .handle = health, .is_open = true},
          {.method = "GET", .path = "/api/v1/openapi.yaml", .handle = description, .is_open = true},
          {"GET", "/api/v1/me", me},
          {"GET", "/api/v1/overview", overview},
          {"GET", "/api/v1/queues", queues},
          {"GET", "/api/v1/images", images},
          {"GET", "/api/v1/clusters", clusters},
          {"GET", "/api/v1/clusters/{cluster}", cluster},
          {"GET", "/api/v1/usage", usage, {"by", "name", "from", "until"}},
          {"GET", "/api/v1/reclaims", reclaims, {"owner", "host", "limit", "cursor"}}};
}

}  // namespace sublet::web
