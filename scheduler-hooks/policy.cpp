#include "scheduler-hooks/policy.hpp"

#include <array>
#include <charconv>

#include "common/model/choice.hpp"

namespace sublet::scheduler {
namespace {

constexpr auto kinds = std::to_array<std::string_view>({"fcfs", "easy", "default"});
constexpr double largest_weight = 1e6;

double parse_weight(std::string_view text) {
  double weight = -1;
  const char* const end = std::to_address(text.end());
  const bool is_whole = std::from_chars(std::to_address(text.begin()), end, weight).ptr == end;
  if (is_whole && weight >= 0 && weight <= largest_weight) return weight;
  fail(Fault::bad_value, "it must be a number from 0 to {:.0f}, not '{}'", largest_weight,
       printable(text));
}

unsigned parse_amount(std::string_view text) {
  const auto amount = parse_unsigned(text);
  if (amount && *amount <= 1'000'000) return static_cast<unsigned>(*amount);
  fail(Fault::bad_value, "it must be a whole number from 0 to 1000000, not '{}'", printable(text));
}

Seconds parse_period(std::string_view text) {
  const Seconds period = parse_duration(text);
  if (period == Seconds::zero()) fail(Fault::bad_value, "it must be at least one second");
  return period;
}

Shares parse_shares(std::string_view text) {
  Shares shares;
  for (const std::string_view item : split(text, ',')) {
    const auto pieces = split(item, ':');
    if (pieces.size() != 2 || trim(pieces[0]).empty() || parse_weight(trim(pieces[1])) == 0) {
      fail(Fault::bad_value, "'{}' is not a name and a share above 0, as in physics:3",
           printable(trim(item)));
    }
    shares[std::string(trim(pieces[0]))] = parse_weight(trim(pieces[1]));
  }
  return shares;
}

struct Setting {
  std::string_view name;
  void (*set)(Policy& policy, std::string_view text);
};

template <auto field, auto parse>
void set(Policy& policy, std::string_view text) {
  policy.*field = parse(text);
}

constexpr auto settings = std::to_array<Setting>({
    {"scheduling_policy", set<&Policy::kind, parse_policy_kind>},
    {"size_weight", set<&Policy::size_weight, parse_weight>},
    {"ageing_time", set<&Policy::ageing_time, parse_period>},
    {"fairshare_weight", set<&Policy::fairshare_weight, parse_weight>},
    {"group_fairshare_weight", set<&Policy::group_fairshare_weight, parse_weight>},
    {"fairshare_half_life", set<&Policy::fairshare_half_life, parse_period>},
    {"user_shares", set<&Policy::user_shares, parse_shares>},
    {"group_shares", set<&Policy::group_shares, parse_shares>},
    {"reservation_depth", set<&Policy::reservation_depth, parse_amount>},
    {"reserve_after", set<&Policy::reserve_after, parse_duration>},
    {"move_after", set<&Policy::move_after, parse_duration>},
    {"max_weighed_hosts", set<&Policy::max_weighed_hosts, parse_amount>},
    {"max_installing_nodes", set<&Policy::max_installing_nodes, parse_amount>},
    {"image_quiet_time", set<&Policy::image_quiet_time, parse_duration>},
});

constexpr auto names = [] {
  std::array<std::string_view, settings.size()> all;
  std::ranges::transform(settings, all.begin(), &Setting::name);
  return all;
}();

}  // namespace

Policy::Kind parse_policy_kind(std::string_view text) { return choose<Policy::Kind>(kinds, text); }

std::string_view name_of(Policy::Kind kind) { return name_in(kinds, kind); }

std::span<const std::string_view> policy_attributes() { return names; }

void set_attribute(Policy& policy, std::string_view name, std::string_view value) {
  const std::string lowered = lower_case(trim(name));
  const auto* const setting = std::ranges::find(settings, lowered, &Setting::name);
  if (setting == settings.end()) {
    fail(Fault::unknown_attribute, "the scheduler has no setting {}{}", printable(name),
         suggestion(lowered, names));
  }
  try {
    setting->set(policy, trim(value));
  } catch (const Error& error) {
    fail(Fault::bad_value, "{}: {}", lowered, error.what());
  }
}

}  // namespace sublet::scheduler
