// Server-sent events. Each piece is asked for with the user's token, so a stream ends with it.
#include "common/model/text.hpp"
#include "web/routes.hpp"

namespace sublet::web {
namespace {

constexpr std::size_t most_streams_each = 64;
constexpr std::string_view heartbeat = ":\n\n";

std::shared_ptr<void> count_stream(const std::string& user) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<bool>> streams;
  const std::scoped_lock lock(mutex);
  const std::shared_ptr<bool>& count =
      streams.try_emplace(user, std::make_shared<bool>()).first->second;
  if (std::cmp_greater(count.use_count(), most_streams_each))
    throw HttpError(429, fmt::format("you have {} streams of events open", most_streams_each));
  return count;
}

std::string text_of(const pb::WebEvent& event) {
  const char* kind = "reclaim";
  Json data{{"time_ms", event.time()}};
  if (event.has_takeback()) data = as_json(event.takeback());
  if (const auto& job = event.job(); event.has_job()) {
    kind = "job";
    data.update({{"id", job.id()},
                 {"event", job.event()},
                 {"name", job.name()},
                 {"user", job.user()},
                 {"queue", job.queue()},
                 {"detail", cli::or_null(job.detail())}});
  }
  if (const auto& slot = event.slot(); event.has_slot()) {
    kind = "slot";
    data.update({{"name", slot.name()},
                 {"host", slot.host()},
                 {"before", slot.before()},
                 {"state", slot.state()}});
  }
  return fmt::format("id: {}\nevent: {}\ndata: {}\n\n", event.id(), kind, cli::to_text(data));
}

pb::WebEvents events_after(const Session& session, std::uint64_t id) {
  pb::WebCall call;
  call.set_events_after(id);
  return session.ask(std::move(call)).events();
}

struct Feed {
  Session session;
  bool is_brief;
  std::uint64_t last;
  std::shared_ptr<void> place;

  std::optional<Piece> operator()(bool is_woken) try {
    const pb::WebEvents found = events_after(session, is_brief ? 0 : last);
    last = found.last();
    if (is_brief && is_woken) return Piece{"event: change\ndata: {}\n\n"};
    Piece piece{found.has_gap() ? "event: gap\ndata: {}\n\n" : "", found.has_more()};
    for (const pb::WebEvent& event : found.events()) piece.text += text_of(event);
    if (!is_woken) piece.text += heartbeat;
    return piece;
  } catch (const std::exception&) {
    return std::nullopt;
  }
};

Response stream(const Call& call) {
  const std::string header = call.request.header("last-event-id");
  if (!header.empty() && !parse_unsigned(header))
    fail(Fault::bad_value, "Last-Event-ID must be the id of an event");
  std::uint64_t last = parse_unsigned(header).value_or(call.number("after", 0, 1));
  if (last == 0) last = events_after(call.session, 0).last();
  return {.type = "text/event-stream",
          .body = fmt::format("retry: 2000\nid: {}\n\n", last),
          .headers = {{"X-Accel-Buffering", "no"}},
          .stream =
              Feed{call.session, call.flag("brief"), last, count_stream(call.session.user.name())}};
}

}  // namespace

Routes event_routes() { return {{"GET", "/api/v1/events", stream, {"after", "brief"}}}; }

}  // namespace sublet::web
