#include "cli/torque/qsub/settings.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "cli/torque/qsub/place.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

struct Feature {
  char letter;
  std::string_view name;
};

constexpr auto unsupported_features = std::to_array<Feature>({
    {'c', "checkpoints"},
    {'D', "another root directory"},
    {'f', "fault-tolerant jobs"},
    {'L', "NUMA requests"},
    {'T', "prologue scripts"},
    {'X', "X11 forwarding"},
});

bool asks_for_no_checkpoints(const Option& option) {
  return option.letter == 'c' &&
         (option.value == "none" || option.value == "n" || option.value == "u");
}

// The length of the list's first item. Commas inside quotes or brackets belong to the item.
std::size_t item_length(std::string_view list) {
  char closer = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    const char c = list[i];
    if (closer != 0) {
      if (c == closer) closer = 0;
    } else if (c == '\'' || c == '"' || c == '[') {
      closer = c == '[' ? ']' : c;
    } else if (c == ',') {
      return i;
    }
  }
  return list.size();
}

std::string_view unquoted(std::string_view value) {
  const bool quoted =
      value.size() >= 2 && (value[0] == '"' || value[0] == '\'') && value.back() == value[0];
  return quoted ? value.substr(1, value.size() - 2) : value;
}

Setting named_setting(const Option& option, std::string_view item) {
  if (trim(item).empty()) {
    fail(Fault::usage, "illegal -{} value: '{}' has an empty item; put no blank after a comma",
         option.letter, option.value);
  }
  const auto equals = item.find('=');
  if (equals == 0 || equals == std::string_view::npos) {
    fail(Fault::usage, "illegal -{} value: '{}' is not NAME=VALUE", option.letter, item);
  }
  return {option.letter, lower_case(trim(item.substr(0, equals))),
          std::string(unquoted(trim(item.substr(equals + 1)))), option.place};
}

constexpr auto attributes =
    std::to_array<std::string_view>({"depend", "group_list", "interactive", "job_radix",
                                     "on_preempt", "site", "stagein", "stageout", "umask", "x"});

bool is_list(const Setting& setting) {
  return setting.letter == 'W' && (setting.name == "depend" || setting.name == "group_list" ||
                                   setting.name.starts_with("stage"));
}

// Whether the item is one more of the list in the setting before it: "depend=afterok:1,afterany:2".
bool continues(const Setting& before, std::string_view item) {
  const std::string name = lower_case(trim(item.substr(0, item.find('='))));
  return is_list(before) &&
         (item.find('=') == std::string_view::npos || std::ranges::count(attributes, name) == 0);
}

void add_list(const Option& option, std::vector<Setting>& settings) {
  bool is_first = true;
  for (std::string_view list = option.value;; is_first = false) {
    // The text of x= has a grammar of its own, commas included.
    const bool extension = option.letter == 'W' && lower_case(list.substr(0, 2)) == "x=";
    const std::string_view item = list.substr(0, extension ? list.size() : item_length(list));
    if (!is_first && continues(settings.back(), item)) {
      settings.back().value += fmt::format(",{}", trim(item));
    } else {
      settings.push_back(named_setting(option, item));
    }
    if (const std::string& name = settings.back().name;
        option.letter == 'W' && std::ranges::count(attributes, name) == 0) {
      fail(Fault::usage, "Sublet does not support -W {}; it takes {}", name,
           join(std::vector<std::string>(attributes.begin(), attributes.end()), ", "));
    }
    if (item.size() == list.size()) return;
    list.remove_prefix(item.size() + 1);
  }
}

void add(const Option& option, std::vector<Setting>& settings) {
  if (asks_for_no_checkpoints(option)) return;
  const auto* const feature =
      std::ranges::find(unsupported_features, option.letter, &Feature::letter);
  if (feature != unsupported_features.end()) {
    fail(Fault::usage, "Sublet does not support {} (-{})", feature->name, option.letter);
  }
  if (option.letter == 'l' || option.letter == 'W') {
    add_list(option, settings);
  } else {
    // PBS Pro's -J is -t.
    settings.push_back(
        {option.letter == 'J' ? 't' : option.letter, "", option.value, option.place});
  }
}

}  // namespace

std::vector<Setting> settings_of(std::span<const Option> options) {
  std::vector<Setting> settings;
  for (const Option& option : options) at_place(option.place, [&] { add(option, settings); });
  return settings;
}

std::vector<Setting> in_force(std::vector<Setting> weakest_first) {
  std::vector<Setting> kept;
  std::set<std::string> decided;
  std::ranges::reverse(weakest_first);
  for (Setting& setting : weakest_first) {
    if (setting.letter == 'v' || (is_list(setting) && setting.name != "group_list") ||
        decided.insert(setting.letter + setting.name).second) {
      kept.push_back(std::move(setting));
    }
  }
  std::ranges::reverse(kept);
  return kept;
}

}  // namespace sublet::torque
