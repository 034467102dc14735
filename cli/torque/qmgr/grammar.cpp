#include "cli/torque/qmgr/grammar.hpp"

#include <algorithm>
#include <array>

#include "cli/torque/names.hpp"
#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

using Change = pb::Manage::Change;

// In the order of the enumeration. No two start alike, so any abbreviation is unambiguous.
constexpr auto verbs = std::to_array<std::string_view>(
    {"create", "delete", "set", "unset", "list", "print", "help", "quit", "active"});

bool abbreviates(std::string_view word, std::string_view keyword) {
  return !word.empty() && keyword.starts_with(lower_case(word));
}

// Copied to look ahead.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : rest_(trim(text)) {}

  bool done() const { return rest_.empty(); }

  bool take(std::string_view token) {
    if (!rest_.starts_with(token)) return false;
    rest_ = trim(rest_.substr(token.size()));
    return true;
  }

  std::string word() {
    std::string_view found = rest_.substr(0, rest_.find_first_of(" \t,=\"'"));
    if (rest_.substr(found.size()).starts_with('=') &&
        (found.ends_with('+') || found.ends_with('-'))) {
      found.remove_suffix(1);
    }
    take(found);
    return std::string(found);
  }

  std::string required_word(std::string_view what) {
    std::string found = word();
    if (found.empty()) expected(what);
    return found;
  }

  std::optional<Change::Operator> take_operator() {
    if (take("=")) return Change::ASSIGN;
    if (take("+=")) return Change::ADD;
    if (take("-=")) return Change::REMOVE;
    return std::nullopt;
  }

  bool at_change() const {
    Cursor ahead = *this;
    return !ahead.word().empty() && ahead.take_operator();
  }

  // Up to a blank or a comma outside quotes.
  std::string value() {
    if (done() || rest_[0] == ',') expected("a value");
    std::string text;
    while (!done() && rest_[0] != ' ' && rest_[0] != '\t' && rest_[0] != ',') {
      const bool quoted = rest_[0] == '"' || rest_[0] == '\'';
      const std::size_t last = quoted ? rest_.find(rest_[0], 1) : 0;
      if (last == std::string_view::npos) expected("a closing quote");
      text += quoted ? rest_.substr(1, last - 1) : rest_.substr(0, 1);
      rest_.remove_prefix(last + 1);
    }
    rest_ = trim(rest_);
    return text;
  }

  [[noreturn]] void expected(std::string_view what) const {
    fail(Fault::usage, "Syntax error - expected {} at {}", what,
         done() ? "the end" : fmt::format("'{}'", rest_));
  }

 private:
  std::string_view rest_;
};

Verb parse_verb(const std::string& word) {
  if (word == "?") return Verb::help;
  if (abbreviates(word, "exit")) return Verb::quit;
  for (std::size_t i = 0; i < verbs.size(); ++i) {
    if (abbreviates(word, verbs[i])) return static_cast<Verb>(i);
  }
  fail(Fault::usage, "Illegal operation: {}; 'help' lists the commands", word);
}

pb::Manage::Kind parse_kind(Cursor& cursor) {
  const Cursor before = cursor;
  const std::string word = cursor.word();
  if (abbreviates(word, "server")) return pb::Manage::SERVER;
  if (abbreviates(word, "queues")) return pb::Manage::QUEUE;
  if (abbreviates(word, "nodes")) return pb::Manage::NODE;
  before.expected("server, queue or node");
}

// There is one server, so any word but its name is an attribute.
void skip_server_name(Cursor& cursor, std::string_view this_host) {
  Cursor ahead = cursor;
  const std::string word = ahead.word();
  const bool named = word.starts_with('@') ? without_server(word, this_host).empty()
                                           : word == "default" || is_this_host(word, this_host);
  if (named) cursor = ahead;
}

// In `unset queue a,b` there is only one list, so it is of attributes.
bool lacks_names(Cursor cursor, Verb verb) {
  if (verb != Verb::unset) return cursor.done() || cursor.at_change();
  do {
    cursor.word();
  } while (cursor.take(","));
  return cursor.done();
}

// "@server" alone stands for all.
std::vector<std::string> parse_names(Cursor& cursor, bool may_be_all, std::string_view this_host) {
  std::vector<std::string> names;
  do {
    const Cursor before = cursor;
    names.push_back(without_server(cursor.required_word("a name"), this_host));
    if (before.at_change() || (names.back().empty() && !may_be_all)) before.expected("a name");
  } while (cursor.take(","));
  return names;
}

std::vector<Change> parse_changes(Cursor& cursor, bool with_values) {
  std::vector<Change> changes;
  do {
    if (with_values && !changes.empty() && !cursor.at_change()) {
      changes.back().mutable_value()->append("," + cursor.value());
      continue;
    }
    Change& change = changes.emplace_back();
    change.set_attribute(cursor.required_word("an attribute"));
    if (!with_values) continue;
    const auto op = cursor.take_operator();
    if (!op) cursor.expected("=, += or -=");
    change.set_op(*op);
    change.set_value(cursor.value());
  } while (cursor.take(","));
  return changes;
}

}  // namespace

Instruction parse_instruction(std::string_view statement, std::string_view this_host,
                              const Active& active) {
  Cursor cursor(statement);
  const Verb verb = parse_verb(cursor.required_word("a command"));
  if (verb == Verb::help || verb == Verb::quit) return {verb};

  Instruction instruction{verb, parse_kind(cursor), {""}};
  if (instruction.kind == pb::Manage::SERVER) {
    skip_server_name(cursor, this_host);
  } else if (verb == Verb::active && cursor.done()) {
    instruction.names.clear();
  } else if (active.contains(instruction.kind) && verb != Verb::create &&
             lacks_names(cursor, verb)) {
    instruction.names = active.at(instruction.kind);
  } else if (!cursor.done() || (verb != Verb::list && verb != Verb::print)) {
    instruction.names =
        parse_names(cursor, verb != Verb::create && verb != Verb::remove, this_host);
  }
  if (verb == Verb::set || verb == Verb::unset ||
      (verb != Verb::remove && verb != Verb::active && !cursor.done())) {
    instruction.changes = parse_changes(cursor, verb == Verb::set || verb == Verb::create);
  }
  if (!cursor.done()) cursor.expected("a comma or the end (a value with blanks needs quotes)");
  return instruction;
}

pb::Request request_for(pb::Manage::Verb verb, pb::Manage::Kind kind, const std::string& name,
                        const std::vector<pb::Manage::Change>& changes) {
  pb::Request request;
  pb::Manage& manage = *request.mutable_manage();
  manage.set_verb(verb);
  manage.set_kind(kind);
  manage.set_name(name);
  manage.mutable_changes()->Assign(changes.begin(), changes.end());
  return request;
}

std::string quoted_value(std::string_view value) {
  // Outside quotes, a reader also takes some controls and some of Unicode for blanks.
  const auto is_bare = [](unsigned char c) {
    return c > ' ' && c <= '~' &&
           std::string_view(",#;\"'\\").find(static_cast<char>(c)) == std::string_view::npos;
  };
  if (!value.empty() && std::ranges::all_of(value, is_bare)) return std::string(value);
  std::string quoted = "\"";
  for (const char c : value) quoted += c == '"' ? std::string(R"("'"'")") : std::string(1, c);
  return quoted + '"';
}

}  // namespace sublet::torque
