#include "cli/json/hosts.hpp"

#include "common/model/text.hpp"
#include "web/routes.hpp"
#include "web/surveyor.hpp"

namespace sublet::web {
namespace {

constexpr std::size_t hosts_in_a_call = 64;

using Summary = pb::Survey::Host;

// Without those that have gone since the survey.
Json in_detail(const Session& session, std::span<const Summary* const> hosts) {
  Json items = Json::array();
  while (!hosts.empty()) {
    std::map<std::string, const Summary*> summaries;
    pb::WebCall call;
    for (; !hosts.empty() && summaries.size() < hosts_in_a_call; hosts = hosts.subspan(1)) {
      summaries[hosts[0]->name()] = hosts[0];
      call.mutable_hosts()->add_names(hosts[0]->name());
    }
    const pb::WebAnswer answer = session.ask(std::move(call));
    cli::CardHolders holders;
    for (const pb::HostDetails::Card& card : answer.hosts().busy_cards())
      holders[{card.host(), card.index()}] = card.job();
    for (const cli::Host& host : answer.hosts().hosts()) {
      const Summary& summary = *summaries.at(host.description().name());
      Json& item = items.emplace_back(cli::host_as_json(host, holders));
      item["holder"] = holder_names.at(summary.holder());
      item["owner"] = cli::or_null(summary.owner());
    }
  }
  return items;
}

Response list(const Call& call) {
  const auto holder = call.choice("holder", holder_names);
  const std::string search = lower_case(trim(call.text("search")));
  const std::string owner = call.text("owner");
  const std::string cursor = call.text("cursor");
  const bool needs_gpus = call.flag("gpus");
  const std::size_t limit = call.limit();
  const std::uint64_t offset = call.number("offset", 0);
  const auto is_held = [&holder](const Summary& host) {
    return std::cmp_equal(*holder, int{host.holder()}) ||
           (holder == pb::Survey::CLOSED && host.is_closed());
  };

  const auto survey = call.surveyor.latest(call.session);
  std::vector<const Summary*> page;
  std::string next;
  std::uint64_t total = 0;
  for (const Summary& host : survey->hosts()) {
    if ((holder && !is_held(host)) || (!owner.empty() && host.owner() != owner) ||
        (needs_gpus && host.gpus() == 0) ||
        (!search.empty() && lower_case(host.name()).find(search) == std::string::npos))
      continue;
    if (++total <= offset || host.name() < cursor || !next.empty()) continue;
    page.size() < limit ? page.push_back(&host) : void(next = host.name());
  }
  Json whole = page_of(in_detail(call.session, page), next);
  whole["total"] = total;
  return with_json(whole);
}

Response show(const Call& call) {
  const auto survey = call.surveyor.latest(call.session);
  const std::string name = call.text("host");
  const auto found = std::ranges::lower_bound(survey->hosts(), name, {}, &Summary::name);
  const Json items = found == survey->hosts().end() || found->name() != name
                         ? Json::array()
                         : in_detail(call.session, std::array{&*found});
  if (items.empty()) throw HttpError(404, "no host with slots is named " + printable(name));
  return with_json(items[0]);
}

template <pb::HostCommand::Verb verb>
Response command(const Call& call) {
  pb::Request request;
  pb::HostCommand& order = *request.mutable_host_command();
  order.set_host(call.text("host"));
  order.set_verb(verb);
  order.set_note(call.field<std::string>("note", "a string"));
  if (const Json seconds = call.field<Json>("seconds", "a number"); !seconds.is_null()) {
    if (!seconds.is_number_unsigned() || seconds < 1 || seconds > INT32_MAX)
      fail(Fault::bad_value, "seconds must be a whole number from 1 to {}", INT32_MAX);
    order.set_seconds(seconds);
  }
  return with_warnings(call.session.ask(std::move(request)));
}

}  // namespace

Routes host_routes() {
  using Command = pb::HostCommand;
  return {{"GET",
           "/api/v1/hosts",
           list,
           {"search", "holder", "owner", "gpus", "limit", "cursor", "offset"}},
          {"GET", "/api/v1/hosts/{host}", show},
          {"POST", "/api/v1/hosts/{host}/drain", command<Command::DRAIN>, {}, {"note"}},
          {"POST", "/api/v1/hosts/{host}/resume", command<Command::RESUME>},
          {"POST", "/api/v1/hosts/{host}/reclaim", command<Command::RECLAIM>, {}, {"seconds"}},
          {"POST", "/api/v1/hosts/{host}/release", command<Command::RELEASE>}};
}

}  // namespace sublet::web
