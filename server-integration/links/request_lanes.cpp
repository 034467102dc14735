#include "server-integration/links/request_lanes.hpp"

namespace sublet::server {
namespace {

// The lane waits for the reply to a larger one, or they would all swell a commit that others share.
// Not the server's own user's lane, in which a submit hook may ask while its job waits.
constexpr Bytes largest_light_submission = 256 * kibibyte;
constexpr Bytes cost_of_waiting = 4 * kibibyte;

// The root of a sealed cluster can be any number of its users.
std::string lane_of(const Caller& caller) {
  if (caller.inside != 0) return fmt::format("cluster {}", caller.inside);
  return caller.uid == Caller::no_uid ? "principal " + caller.principal
                                      : std::to_string(caller.uid);
}

}  // namespace

void RequestLanes::add(const Caller& caller, const pb::Request& request, const Respond& respond,
                       std::uint64_t rate) {
  Lane& lane = lanes_[lane_of(caller)];
  lane.is_limited = rate > 0;
  const bool is_further_page = !request.cursor().empty() || request.list_jobs().cursor() != 0;
  if (rate > 0 && !is_further_page) {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    if (lane.paid_until > now + burst) {
      return respond(refusal(
          Fault::no_room,
          fmt::format("you send more than {} requests a second (max_request_rate); ask less often",
                      rate)));
    }
    lane.paid_until = std::max(lane.paid_until, now) +
                      std::chrono::nanoseconds(Seconds(1)) / static_cast<std::int64_t>(rate);
  }
  const Bytes size = request.ByteSizeLong();
  if (!lane.is_busy) return handle(lane, caller, request, respond, size);
  if (lane.size + size > most_waiting) {
    return respond(refusal(Fault::no_room,
                           fmt::format("{} of your requests wait already; send fewer at a time",
                                       format_size(most_waiting))));
  }
  lane.size += size + cost_of_waiting;
  lane.waiting.push_back({caller, request, respond, size});
}

void RequestLanes::handle(Lane& lane, const Caller& caller, const pb::Request& request,
                          const Respond& respond, Bytes size) {
  lane.is_busy = true;
  if (!lane.is_limited || !request.has_submit() || size <= largest_light_submission) {
    next_soon(lane);
    return handler_(caller, request, respond);
  }
  handler_(caller, request, [this, &lane, respond](const pb::Reply& reply) {
    next_soon(lane);
    respond(reply);
  });
}

void RequestLanes::next_soon(Lane& lane) {
  loop_.post([this, &lane] {
    lane.is_busy = false;
    if (lane.waiting.empty()) return;
    const Waiting next = std::move(lane.waiting.front());
    lane.waiting.pop_front();
    lane.size -= next.size + cost_of_waiting;
    handle(lane, next.caller, next.request, next.respond, next.size);
  });
}

}  // namespace sublet::server
