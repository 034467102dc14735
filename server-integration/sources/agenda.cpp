#include "server-integration/sources/agenda.hpp"

namespace sublet::server {
namespace {

// The time of day may jump, and what keeps an idle host on may end without an event of its own.
constexpr Seconds longest_sleep{60};
// A review may write the roster, and an owner's job should not wait for many.
constexpr std::size_t most_in_one_event = 4;

}  // namespace

Agenda::Agenda(const SourceServices& services, Review review)
    : services_(services), review_(std::move(review)), timer_(services.loop) {}

void Agenda::review_at(const std::string& name, Time time) {
  const auto [known, is_new] = times_.try_emplace(name, time);
  if (!is_new && known->second <= time) return;
  line_.erase({std::exchange(known->second, time), name});
  const auto entry = line_.emplace(time, name).first;
  if (entry == line_.begin()) wind();
}

void Agenda::wind() {
  if (line_.empty()) return;
  timer_.start(std::clamp<Milliseconds>(line_.begin()->first - services_.batch.now(),
                                        Milliseconds(), longest_sleep),
               [this] { review_the_due(); });
}

void Agenda::review_the_due() {
  actions_ = std::make_shared<std::vector<wire::Callback>>();
  services_.on_event(
      [this] {
        std::vector<std::string> due;
        while (due.size() < most_in_one_event && !line_.empty() &&
               line_.begin()->first <= services_.batch.now()) {
          due.push_back(line_.extract(line_.begin()).value().second);
          times_.erase(due.back());
        }
        for (const std::string& name : due) review_(name);
        wind();
      },
      [actions = actions_] {
        for (const wire::Callback& action : *actions) action();
      });
}

void IdleWatch::observe(const HostState& host, Time now) {
  const auto since = [now](bool holds, std::optional<Time> before) {
    return holds ? std::optional(before.value_or(now)) : std::nullopt;
  };
  const bool is_on = host.power.state == Power::on;
  idle_since_ = since(is_on && host.parts.empty(), idle_since_);
  away_since_ = since(is_on && !host.connected, away_since_);
}

bool IdleWatch::is_spare(const Batch& batch, const HostState& host, Seconds idle_time) const {
  return idle_time > Seconds() && idle_since_ && host.connected &&
         batch.now() >= *idle_since_ + idle_time && batch.can_spare(host);
}

bool IdleWatch::is_gone(const Batch& batch, const HostState& host, Seconds patience) const {
  return away_since_ && host.parts.empty() && batch.now() >= *away_since_ + patience;
}

Time IdleWatch::next_look(Time now, Seconds idle_time, Seconds patience) const {
  Time next = now + longest_sleep;
  if (away_since_ && *away_since_ + patience > now) next = std::min(next, *away_since_ + patience);
  if (!idle_since_ || idle_time == Seconds()) return next;
  const Time due = *idle_since_ + idle_time;
  return std::min(next, due > now ? due : now + idle_time);
}

}  // namespace sublet::server
