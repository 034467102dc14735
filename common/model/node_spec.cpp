#include "common/model/node_spec.hpp"

#include <algorithm>
#include <array>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {
namespace {

constexpr unsigned largest_count = 1'000'000;
constexpr std::size_t most_parts = 1'000;
constexpr Bytes most_repeated = 256 * kibibyte;
constexpr auto settings =
    std::to_array<std::string_view>({"ppn", "gpus", "gpu", "mem", "vmem", "scratch", "host"});
constexpr auto scratch_kinds = std::to_array<std::string_view>({"local", "ssd", "shared", "first"});

void check_scratch_kind(std::string_view kind) {
  if (lower_case(kind) == "local") return;
  fail(Fault::bad_value,
       "scratch space is always the node's own; write SIZE or SIZE:local, not :{}",
       printable(kind));
}

std::string checked_name(std::string_view name) {
  if (name.empty())
    fail(Fault::bad_value, "a node name or property is missing next to ':', '+' or '#'");
  if (!is_plain_name(name)) {
    fail(Fault::bad_value, "'{}' is not a node name or property", printable(name));
  }
  return std::string(name);
}

void apply_item(NodePart& part, std::string_view item) {
  const bool negated = item.starts_with('^');
  if (negated) item.remove_prefix(1);
  const auto equals = item.find('=');
  const std::string key = lower_case(item.substr(0, equals));
  const std::string_view value = equals == std::string_view::npos ? item : item.substr(equals + 1);

  if (equals == std::string_view::npos || key == "host") {
    (negated ? part.excluded : part.required).push_back(checked_name(value));
  } else if (negated) {
    fail(Fault::bad_value, "'^' goes before a property or a node, not before '{}'",
         printable(item));
  } else if (key == "ppn") {
    part.cpus = parse_count(key, value);
  } else if (key == "gpus" || key == "gpu") {
    part.gpus = parse_count(key, value, 0);
  } else if (key == "mem") {
    part.memory = parse_size(value);
  } else if (key == "vmem") {
    part.virtual_memory = parse_size(value);
  } else if (key == "scratch") {
    part.scratch = parse_size(value);
  } else {
    fail(Fault::bad_value, "'{}' is not a setting of a node{}", printable(key),
         suggestion(key, settings));
  }
}

// Without the kind that may follow `scratch=SIZE`, which would pass for a property.
std::vector<std::string_view> items_of(std::string_view text) {
  std::vector<std::string_view> items;
  bool after_scratch = false;
  for (const std::string_view item : split(text, ':')) {
    const std::string word = lower_case(item);
    if (after_scratch && std::ranges::count(scratch_kinds, word) > 0) {
      check_scratch_kind(word);
    } else {
      items.push_back(item);
    }
    after_scratch = word.starts_with("scratch=");
  }
  return items;
}

NodePart parse_part(std::string_view text) {
  NodePart part;
  const auto items = items_of(text);
  const bool counted =
      !items[0].empty() && items[0].find_first_not_of("-.0123456789") == std::string_view::npos;
  if (counted) part.count = parse_count("the number of nodes", items[0]);
  for (const auto item : std::span(items).subspan(counted ? 1 : 0)) apply_item(part, item);
  return part;
}

}  // namespace

unsigned NodeSpec::node_count() const {
  unsigned total = 0;
  for (const NodePart& part : parts) total += part.count;
  return total;
}

Bytes parse_scratch(std::string_view text) {
  const auto colon = text.find(':');
  if (colon != std::string_view::npos) check_scratch_kind(text.substr(colon + 1));
  return parse_size(text.substr(0, colon));
}

unsigned parse_count(std::string_view what, std::string_view text, unsigned least) {
  const auto count = parse_unsigned(text);
  if (!count || *count < least || *count > largest_count) {
    fail(Fault::bad_value, "{} must be a whole number from {} to {}, not '{}'", what, least,
         largest_count, printable(text));
  }
  return static_cast<unsigned>(*count);
}

NodeSpec parse_node_spec(std::string_view text) {
  const auto sections = split(trim(text), '#');
  const auto parts = split(sections[0], '+');
  if (parts.size() > most_parts) fail(Fault::bad_value, "it has more than {} parts", most_parts);
  // Each part gets a copy of it.
  if ((parts.size() - 1) * (text.size() - sections[0].size()) > most_repeated)
    fail(Fault::bad_value, "what follows '#' is too long for {} parts", parts.size());

  NodeSpec spec;
  for (const auto part : parts) spec.parts.push_back(parse_part(part));
  for (const auto section : std::span(sections).subspan(1)) {
    for (const auto item : items_of(section)) {
      const std::string word = lower_case(item);
      if (word == "excl" || word == "shared") {
        spec.exclusive = word == "excl";
        continue;
      }
      for (NodePart& part : spec.parts) apply_item(part, item);
    }
  }
  return spec;
}

}  // namespace sublet
