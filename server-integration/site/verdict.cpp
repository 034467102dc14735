#include "server-integration/site/verdict.hpp"

#include <algorithm>
#include <array>

#include "common/model/error.hpp"
#include "common/model/node_spec.hpp"
#include "common/model/text.hpp"
#include "server-integration/site/launcher.hpp"

namespace sublet::server {
namespace {

constexpr int refusing_exit_code = 1;
constexpr std::size_t longest_message = 2000;
constexpr std::size_t longest_quote = 80;
constexpr std::string_view byte_order_mark = "\xef\xbb\xbf";
constexpr std::string_view resource_prefix = "resources.";
constexpr auto changeable =
    std::to_array<std::string_view>({"queue", "name", "account", "priority", "hold", "rerunnable",
                                     "never_preempted", "exclusive", "message"});

std::string quote(std::string_view text) { return printable(text.substr(0, longest_quote)); }

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string_view line : split(text.substr(0, longest_message), '\n')) {
    if (!trim(line).empty()) lines.push_back(printable(trim(line)));
  }
  return lines;
}

ResourceList resources_in(const pb::JobOptions& options) {
  ResourceList resources;
  for (const pb::Variable& wish : options.resources()) {
    auto [name, value] = plausible_resource(wish.name(), wish.value());
    resources[name] = std::move(value);
  }
  return resources;
}

Assignments assignments_in(std::string_view output, std::string_view input) {
  if (output.starts_with(byte_order_mark)) output.remove_prefix(byte_order_mark.size());
  if (trim(output).starts_with('{')) return assignments_in_json(output, input);
  Assignments found;
  for (std::string_view line : split(output, '\n')) {
    line = trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    const auto equals = line.find('=');
    if (equals == std::string_view::npos)
      fail("printed '{}', which is not NAME=VALUE; messages go to standard error", quote(line));
    found.emplace_back(trim(line.substr(0, equals)), trim(line.substr(equals + 1)));
  }
  return found;
}

bool asks_for_whole_nodes(const ResourceList& resources) {
  const auto nodes = resources.find("nodes");
  return nodes != resources.end() && parse_node_spec(nodes->second).exclusive;
}

// Applies a hook's assignments, and words what each has changed.
class Editor {
 public:
  explicit Editor(Verdict& verdict) : verdict_(verdict), options_(verdict.options) {}

  void assign(const std::string& name, const std::string& value) {
    if (name.starts_with(resource_prefix)) {
      set_resource(name.substr(resource_prefix.size()), value);
    } else if (name == "message") {
      for (std::string& line : lines_of(value)) verdict_.messages.push_back(std::move(line));
    } else if (name == "script") {
      verdict_.script = value;
      verdict_.changes.emplace_back("the script");
    } else if (name == "queue" || name == "name" || name == "account") {
      std::string& text = name == "queue"  ? *options_.mutable_queue()
                          : name == "name" ? *options_.mutable_name()
                                           : *options_.mutable_account();
      note(name, std::exchange(text, value), value);
    } else if (name == "priority") {
      set_priority(value);
    } else if (name == "hold" && lower_case(value) == "operator") {
      verdict_.operators_hold = true;
      verdict_.changes.emplace_back("hold to operator");
    } else if (name == "hold") {
      options_.set_hold(flag(name, options_.hold(), value));
    } else if (name == "rerunnable") {
      options_.set_not_rerunnable(!flag(name, !options_.not_rerunnable(), value));
    } else if (name == "never_preempted") {
      options_.set_never_preempted(flag(name, options_.never_preempted(), value));
    } else if (name == "exclusive") {
      set_exclusive(
          flag(name, options_.exclusive() || asks_for_whole_nodes(resources_in(options_)), value));
    } else {
      const std::string hint = suggestion(name, changeable);
      fail("set '{}', which a hook cannot change{}", quote(name),
           hint.empty() ? "; a resource is resources.NAME" : hint);
    }
  }

 private:
  void note(const std::string& name, const std::string& before, const std::string& after) {
    if (before == after) return;
    verdict_.changes.push_back(fmt::format("{}{}{} to {}", quote(name),
                                           before.empty() ? "" : " from ", quote(before),
                                           after.empty() ? "nothing" : quote(after)));
  }

  bool flag(const std::string& name, bool before, const std::string& value) {
    const std::string word = lower_case(value);
    const bool after = word == "true" || word == "yes" || word == "1";
    if (!after && word != "false" && word != "no" && word != "0")
      fail("set {} to '{}', which is neither true nor false", name, quote(value));
    if (after != before) verdict_.changes.push_back(fmt::format("{} to {}", name, after));
    return after;
  }

  void set_exclusive(bool exclusive) {
    options_.set_exclusive(exclusive);
    const ResourceList resources = resources_in(options_);
    if (exclusive || !asks_for_whole_nodes(resources)) return;
    const std::string& nodes = resources.at("nodes");
    set_resource("nodes", nodes.substr(0, nodes.find('#')));
  }

  void set_priority(const std::string& value) {
    const auto number = parse_signed(value);
    if (!number || *number != static_cast<std::int32_t>(*number))
      fail("set priority to '{}', which is no priority", quote(value));
    note("priority", std::to_string(options_.priority()), std::to_string(*number));
    options_.set_priority(static_cast<std::int32_t>(*number));
  }

  void set_resource(const std::string& name, const std::string& value) {
    ResourceList resources = resources_in(options_);
    Resource wanted{name};
    try {
      if (!value.empty()) wanted = plausible_resource(name, value);
    } catch (const Error& error) {
      fail("set a bad resource: {}", error.what());
    }
    note(wanted.name, std::exchange(resources[wanted.name], wanted.value), wanted.value);
    if (value.empty()) resources.erase(wanted.name);
    options_.clear_resources();
    for (const auto& [known, amount] : resources)
      wire::append(*options_.mutable_resources(), known, amount);
  }

  Verdict& verdict_;
  pb::JobOptions& options_;
};

}  // namespace

Facts facts_of(const pb::Candidate& candidate, const Settings& settings) {
  const pb::JobOptions& options = candidate.options();
  Facts facts;
  facts.text("user", candidate.user());
  facts.number("uid", candidate.uid());
  facts.text("group", candidate.group());
  facts.list("groups", {candidate.groups().begin(), candidate.groups().end()});
  facts.text("principal", candidate.principal());
  facts.text("submit_host", candidate.host());
  facts.text("queue", candidate.queue());
  facts.text("name", options.name());
  facts.text("account", options.account());
  facts.number("priority", options.priority());
  facts.flag("hold", options.hold());
  facts.text("array", options.array());
  facts.flag("interactive", options.interaction() != pb::BATCH);
  facts.flag("rerunnable", !options.not_rerunnable());
  facts.flag("may_be_ended", options.may_be_ended());
  facts.flag("never_preempted", options.never_preempted());
  facts.text("submit_directory", options.submit_directory());
  facts.text("start_directory", options.start_directory());
  facts.text("output_path", options.output_path());
  facts.text("error_path", options.error_path());
  facts.text("join", options.join() == pb::JobOptions::INTO_OUTPUT  ? "oe"
                     : options.join() == pb::JobOptions::INTO_ERROR ? "eo"
                                                                    : "n");
  facts.text("shell", options.shell());
  facts.text("arguments", options.arguments());
  facts.text("mail_points", options.mail_points());
  facts.text("mail_users", options.mail_users());
  facts.text("extension", options.extension());
  facts.text("submit_args", options.submit_args());

  const ResourceList asked = resources_in(options);
  ResourceList with_defaults = asked;
  if (const auto queue = settings.queues.find(candidate.queue()); queue != settings.queues.end())
    fill_defaults(with_defaults, queue->second.resources("resources_default"));
  fill_defaults(with_defaults, settings.server.resources("resources_default"));
  facts.resources(asked, with_defaults);
  facts.flag("exclusive", options.exclusive() || asks_for_whole_nodes(with_defaults));
  return facts;
}

Verdict read_verdict(const pb::Candidate& candidate, std::string_view input,
                     const os::ScriptResult& result) {
  if (result.exit_code == refusing_exit_code) {
    return {Verdict::Kind::refused,
            join(lines_of(result.errors.head + '\n' + result.output.head), "; ")};
  }
  if (!result.failure.empty()) return {Verdict::Kind::failed, describe_failure(result)};
  if (!result.output.is_whole()) return {Verdict::Kind::failed, "printed too much"};

  Verdict verdict{.kind = Verdict::Kind::accepted,
                  .options = candidate.options(),
                  .messages = lines_of(result.errors.head)};
  if (verdict.options.queue().empty()) verdict.options.set_queue(candidate.queue());
  try {
    Editor editor(verdict);
    for (const auto& [name, value] : assignments_in(result.output.head, input))
      editor.assign(lower_case(name), value);
  } catch (const Error& error) {
    return {Verdict::Kind::failed, error.what()};
  }
  return verdict;
}

}  // namespace sublet::server
