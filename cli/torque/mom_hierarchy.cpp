#include "cli/torque/mom_hierarchy.hpp"

#include <algorithm>
#include <map>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

using Names = std::vector<std::string>;
using Path = std::vector<Names>;

constexpr std::size_t most_relays = 4;

// The file only looks like XML: it has no root, and no more than these two elements.
class Reader {
 public:
  Reader(std::string_view text, std::string_view file) : text_(text), rest_(text), file_(file) {}

  std::vector<Path> paths() {
    std::vector<Path> found;
    while (skip_remarks(), !rest_.empty()) {
      expect("path");
      Path& path = found.emplace_back();
      while (!take("/path")) path.push_back(level());
    }
    return found;
  }

  bool has_seen_ports() const { return has_seen_ports_; }

 private:
  [[noreturn]] void refuse(std::string_view why) const {
    const auto line = std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n') + 1;
    fail(Fault::bad_value, "{}:{}: {}", file_, line, why);
  }

  void skip_past(std::string_view end) {
    const auto found = rest_.find(end);
    rest_.remove_prefix(found == std::string_view::npos ? rest_.size() : found + end.size());
  }

  void skip_remarks() {
    for (;;) {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n"), rest_.size()));
      if (!rest_.starts_with('#') && !rest_.starts_with("<!--") && !rest_.starts_with("<?")) return;
      skip_past(rest_[0] == '#' ? "\n" : rest_[1] == '!' ? "-->" : "?>");
    }
  }

  // With whatever attributes it has.
  bool take(std::string_view tag) {
    skip_remarks();
    const auto end = rest_.find('>');
    if (!rest_.starts_with('<') || end == std::string_view::npos) return false;
    const auto inside = words(rest_.substr(1, end - 1));
    if (inside.empty() || lower_case(inside[0]) != tag) return false;
    rest_.remove_prefix(end + 1);
    return true;
  }

  void expect(std::string_view tag) {
    if (!take(tag)) refuse(fmt::format("<{}> must come here", tag));
  }

  Names level() {
    if (!take("level")) refuse("<level> or </path> must come here");
    Names names;
    while (!take("/level")) {
      const std::string_view word = rest_.substr(0, rest_.find_first_of(", \t\n<"));
      if (word.empty() && !rest_.starts_with(',')) refuse("</level> must come here");
      const auto colon = word.find(':');
      const bool has_port =
          colon != std::string_view::npos && parse_unsigned(word.substr(colon + 1));
      const std::string_view name = has_port ? word.substr(0, colon) : word;
      if (!word.empty() && !is_plain_name(name))
        refuse(fmt::format("'{}' is not a host's name", printable(word.substr(0, 80))));
      has_seen_ports_ |= has_port;
      if (!word.empty()) names.emplace_back(name);
      rest_.remove_prefix(std::max<std::size_t>(word.size(), 1));
    }
    if (names.empty()) refuse("this level names no host");
    return names;
  }

  std::string_view text_;
  std::string_view rest_;
  std::string_view file_;
  bool has_seen_ports_ = false;
};

std::map<std::string, std::size_t> highest_levels(const std::vector<Path>& paths) {
  std::map<std::string, std::size_t> levels;
  for (const Path& path : paths) {
    for (std::size_t level = 0; level < path.size(); ++level) {
      for (const std::string& host : path[level]) {
        std::size_t& highest = levels.try_emplace(host, level).first->second;
        highest = std::min(highest, level);
      }
    }
  }
  return levels;
}

}  // namespace

pb::RelayCommand parse_mom_hierarchy(std::string_view text, std::string_view file, Notes& notes) {
  Reader reader(text, file);
  const std::vector<Path> paths = reader.paths();
  const std::map<std::string, std::size_t> levels = highest_levels(paths);
  if (levels.empty())
    fail(Fault::bad_value, "{} names no host; `sublet relay unset` takes relays away", file);
  if (reader.has_seen_ports())
    notes.emplace_back("the ports are passed over: every relay listens on the server's relay_port");

  std::map<std::string, Names> relays;
  bool has_too_many = false;
  for (const Path& path : paths) {
    for (std::size_t level = 1; level < path.size(); ++level) {
      for (const std::string& host : path[level]) {
        if (levels.at(host) != level) continue;
        Names& own = relays[host];
        for (const std::string& relay : path[level - 1]) {
          if (std::ranges::count(own, relay) > 0) continue;
          has_too_many |= own.size() == most_relays;
          if (own.size() == most_relays) break;
          own.push_back(relay);
        }
      }
    }
  }
  if (has_too_many)
    notes.push_back(fmt::format("a host gets only the first {} of the level above", most_relays));

  pb::RelayCommand command;
  command.set_verb(pb::RelayCommand::REPLACE);
  for (const auto& [host, own] : relays) {
    pb::RelayCommand::Branch& branch = *command.add_branches();
    branch.add_hosts(host);
    branch.mutable_relays()->Assign(own.begin(), own.end());
  }
  return command;
}

}  // namespace sublet::torque
