#include <algorithm>

#include "cli/torque/calls.hpp"
#include "cli/torque/markup.hpp"
#include "cli/torque/small/commands.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

using Node = pb::Objects::Object;

// The states that a word after -l stands for; empty for all, and nothing if it names a node.
std::optional<std::string_view> states_named(std::string_view word) {
  if (word == "all") return "";
  if (word == "up") return "free,job-exclusive,job-sharing,busy,reserve";
  if (word == "active") return "job-exclusive,job-sharing,busy";
  if (word == "unknown") return "state-unknown";
  const auto states =
      words("free job-exclusive job-sharing busy offline down reserve state-unknown");
  if (std::ranges::count(states, word) > 0) return word;
  return std::nullopt;
}

std::string node_row(const Node& node, std::string_view wanted, bool with_note) {
  const std::string state = value_in(node.attributes(), "state");
  const auto states = split(state, ',');
  if (!wanted.empty() && std::ranges::find_first_of(states, split(wanted, ',')) == states.end())
    return "";
  const std::string note = with_note ? printable(value_in(node.attributes(), "note")) : "";
  if (note.empty()) return fmt::format("{:<20.20} {}\n", node.name(), state);
  return fmt::format("{:<20.20} {:<26} {}\n", node.name(), state, note);
}

std::string node_in_full(const Node& node) {
  std::string text = node.name() + '\n';
  for (const pb::Attribute& attribute : node.attributes())
    text += fmt::format("     {} = {}\n", attribute.name(), shown_value(attribute));
  return text + '\n';
}

// ":PROPERTY" stands for the nodes that have it.
std::vector<Node> nodes_named(wire::Client& client, const std::string& name) {
  const pb::Objects all = list_objects(client, pb::Manage::NODE, name.starts_with(':') ? "" : name);
  std::vector<Node> nodes(all.objects().begin(), all.objects().end());
  if (!name.starts_with(':')) return nodes;
  std::erase_if(nodes, [&name](const Node& node) {
    const std::string properties = value_in(node.attributes(), "properties");
    return std::ranges::count(split(properties, ','), name.substr(1)) == 0;
  });
  if (nodes.empty()) fail(Fault::unknown_node, "no node has the property {}", name.substr(1));
  return nodes;
}

// Carries on after a node that is unknown. Returns the exit code.
int for_each_name(std::span<const std::string> names,
                  const std::function<void(const std::string&)>& act) {
  int status = 0;
  for (const std::string& name : names) {
    try {
      act(name);
    } catch (const Error& error) {
      if (error.fault() == Fault::usage) throw;
      if (error.fault() != Fault::unknown_node) fail("{}", torque_sentence(error));
      complain(torque_sentence(error));
      status = 1;
    }
  }
  return status;
}

std::vector<Assignment> changes_for(const CommandLine& line, const Node& node) {
  std::vector<Assignment> changes;
  if (line.has('o') || line.has('c') || line.has('r'))
    changes.push_back({"state", line.has('o') ? "offline" : "free"});
  if (const auto note = line.value('N')) changes.push_back({"note", note == "n" ? "" : *note});
  if (const auto more = line.value('A')) {
    const std::string note = line.value('N').value_or(value_in(node.attributes(), "note"));
    changes.push_back({"note", note.empty() ? *more : fmt::format("{} - {}", note, *more)});
  }
  return changes;
}

// A host's name stands for each of its slots, so that those can be cleared one by one.
int change_nodes(const CommandLine& line) {
  if (line.has('l') || line.has('x') || line.has('a') || line.has('n') ||
      (line.has('o') && (line.has('c') || line.has('r'))))
    fail(Fault::usage, "these options do not go together; --help shows the usage");
  if (line.operands.empty() || std::ranges::count(line.operands, "") > 0)
    fail(Fault::usage, "name at least one node");
  wire::Client client;
  return for_each_name(line.operands, [&](const std::string& name) {
    const std::vector<Node> nodes = nodes_named(client, name);
    for (const Node& node : nodes)
      set_attributes(client, pb::Manage::NODE, node.name(), changes_for(line, node));
    if (!line.has('o') && value_in(nodes[0].attributes(), "host") == name &&
        nodes[0].name() != name)
      set_attributes(client, pb::Manage::NODE, name, changes_for(line, nodes[0]));
  });
}

int show_nodes(const CommandLine& line) {
  const bool brief = line.has('l');
  if (line.has('n') && !brief) fail(Fault::usage, "-n works only with -l");
  if (line.has('x') && brief) fail(Fault::usage, "-x does not go with -l");
  std::vector<std::string> names = line.operands;
  const auto states = brief && !names.empty() ? states_named(line.operands[0]) : std::nullopt;
  if (states) names.erase(names.begin());
  if (names.empty()) names.emplace_back();  // all of them

  wire::Client client;
  std::string xml;
  const int status = for_each_name(names, [&](const std::string& name) {
    const std::vector<Node> nodes = nodes_named(client, name);
    if (nodes.empty())
      fail(Fault::usage, "Server has no node list MSG=no host daemon has connected");
    for (const Node& node : nodes) {
      if (line.has('x')) xml += as_xml("Node", "name", node.name(), node.attributes());
      if (!line.has('x'))
        print(brief ? node_row(node, states.value_or("down,offline,state-unknown"), line.has('n'))
                    : node_in_full(node));
    }
  });
  if (line.has('x')) print(fmt::format("<Data>{}</Data>\n", xml));
  return status;
}

int show_or_change(const CommandLine& line) {
  const auto has = [&line](char letter) { return line.has(letter); };
  return std::ranges::any_of(std::string_view("AcNor"), has) ? change_nodes(line)
                                                             : show_nodes(line);
}

}  // namespace

constexpr Command pbsnodes{{"aA:clnN:orx", "dmpqs"},
                           R"(usage: pbsnodes [-a] [-x] [NODE...]
       pbsnodes -l [-n] [STATE] [NODE...]
       pbsnodes [-o | -c | -r] [-N NOTE] [-A NOTE] NODE...

Shows nodes with their attributes, or takes them out of service. Each slot of a host
is a node. A host's name stands for all of its slots, and :PROPERTY for all that have it.

  -a        all nodes (the default)
  -x        as XML
  -l        only names and states, of the nodes in STATE: all, up, active, free,
            job-exclusive, offline, down... (default: down, offline or unknown)
  -n        with -l: add each node's note
  -o        for operators: start no more jobs there; those that run carry on
  -c        for operators: undo that
  -r        the same; a node is down in any case until its host reports
  -N NOTE   set the note; n or an empty one clears it
  -A NOTE   add to the note
)",
                           show_or_change};

}  // namespace sublet::torque
