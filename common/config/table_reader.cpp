#include "common/config/table_reader.hpp"

#include <algorithm>

#include "common/model/text.hpp"

namespace sublet::config {
namespace {

std::string normal_key(std::string_view key) {
  std::string normal = lower_case(key);
  std::ranges::replace(normal, '-', '_');
  return normal;
}

std::string scalar_text(const toml::node& node) {
  if (const auto* text = node.as_string()) return std::string(trim(text->get()));
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  if (const auto* number = node.as_floating_point()) return fmt::format("{}", number->get());
  if (const auto* truth = node.as_boolean()) return truth->get() ? "true" : "false";
  if (const auto* time = node.as_time()) {  // an unquoted 01:30:00
    return fmt::format("{}:{}:{}", time->get().hour, time->get().minute, time->get().second);
  }
  fail("it must be a number, or text in quotes");
}

// The library recurses once for each dot in a key, and bounds only how deeply values nest. A key
// is all in one line, so this keeps the depth to what the stack holds.
void refuse_deep_keys(std::string_view text, const os::Path& file) {
  constexpr std::ptrdiff_t ordinary_dots = 32;
  constexpr std::ptrdiff_t most_further_dots = 4096;
  std::ptrdiff_t further_dots = 0;
  std::size_t number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    further_dots += std::max<std::ptrdiff_t>(std::ranges::count(line, '.') - ordinary_dots, 0);
    if (further_dots > most_further_dots)
      fail("{}:{}: there are too many dots in one line", file.string(), number);
  }
}

}  // namespace

toml::table parse_toml(std::string_view text, const os::Path& file) {
  refuse_deep_keys(text, file);
  try {
    return toml::parse(text);
  } catch (const toml::parse_error& error) {
    if (text.find('\0') != std::string_view::npos)
      fail("{}:1: save this file as UTF-8", file.string());
    fail("{}:{}: {}", file.string(), error.source().begin.line, error.description());
  }
}

TableReader::TableReader(const toml::table& table, os::Path file)
    : table_(table), file_(std::move(file)) {}

const toml::node* TableReader::find(std::string_view key) {
  known_keys_.push_back(key);
  const toml::node* found = nullptr;
  for (const auto& [name, node] : table_) {
    if (normal_key(name.str()) != key) continue;
    if (found != nullptr) refuse_at(node, fmt::format("{} is given twice", key));
    found = &node;
  }
  return found;
}

void TableReader::take_scalar(std::string_view key, const toml::node& node,
                              const std::function<void(const std::string&)>& take) const {
  try {
    take(scalar_text(node));
  } catch (const Error& error) {
    refuse_at(node, fmt::format("{}: {}", key, error.what()));
  }
}

void TableReader::text(std::string_view key, const std::function<void(const std::string&)>& take) {
  if (const toml::node* node = find(key)) take_scalar(key, *node, take);
}

void TableReader::each_item(std::string_view key,
                            const std::function<void(const std::string&)>& take) {
  const toml::node* node = find(key);
  if (node == nullptr) return;
  if (const toml::array* items = node->as_array()) {
    for (const toml::node& item : *items) take_scalar(key, item, take);
    return;
  }
  take_scalar(key, *node, [&](const std::string& items) {
    for (const std::string_view item : split(items, ',')) take(std::string(trim(item)));
  });
}

void TableReader::each_table(std::string_view key, const std::function<void(TableReader&)>& take) {
  const auto take_table = [&](const toml::node& node) {
    if (!node.is_table()) refuse_at(node, fmt::format("{0} must be a section, such as [{0}]", key));
    TableReader reader(*node.as_table(), file_);
    take(reader);
  };
  const toml::node* node = find(key);
  if (node == nullptr) return;
  if (!node->is_array()) return take_table(*node);
  for (const toml::node& item : *node->as_array()) take_table(item);
}

void TableReader::forbid(std::string_view key, std::string_view why) {
  if (const toml::node* node = find(key)) refuse_at(*node, fmt::format("{}: {}", key, why));
}

void TableReader::forbid_the_rest() const {
  for (const auto& [name, node] : table_) {
    if (std::ranges::find(known_keys_, normal_key(name.str())) != known_keys_.end()) continue;
    std::string hint = suggestion(name.str(), known_keys_);
    if (hint.empty()) {
      hint = "; this place takes " +
             join(std::vector<std::string>(known_keys_.begin(), known_keys_.end()), ", ");
    }
    refuse_at(node, fmt::format("unknown key '{}'{}", printable(name.str()), hint));
  }
}

void TableReader::refuse(std::string_view sentence) const { refuse_at(table_, sentence); }

void TableReader::refuse_at(const toml::node& node, std::string_view sentence) const {
  fail("{}:{}: {}", file_.string(), std::max(node.source().begin.line, 1U), sentence);
}

}  // namespace sublet::config
