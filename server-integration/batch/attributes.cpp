#include "server-integration/batch/attributes.hpp"

#include <algorithm>
#include <set>

#include "common/model/choice.hpp"
#include "common/model/host_range.hpp"
#include "common/model/subnet.hpp"
#include "common/model/text.hpp"
#include "scheduler-hooks/policy.hpp"

namespace sublet::server {
namespace {

using Type = AttributeDefinition::Type;
using Change = pb::Manage::Change;

constexpr std::int64_t largest_number = 1'000'000'000;
constexpr std::size_t longest_text = 1024;

bool holds_resources(Type type) {
  return type == Type::resource_defaults || type == Type::resource_limits || type == Type::licences;
}

std::string canonical_flag(std::string_view value) {
  const std::string word = lower_case(value);
  for (const char* yes : {"true", "t", "yes", "y", "1"}) {
    if (word == yes) return "True";
  }
  for (const char* no : {"false", "f", "no", "n", "0"}) {
    if (word == no) return "False";
  }
  fail(Fault::bad_value, "it must be True or False, not '{}'", printable(value));
}

std::string changed_number(Type type, std::string_view before, const Change& change) {
  std::int64_t least = type == Type::count ? 0 : 1;
  if (type == Type::integer) least = -largest_number;
  auto number = parse_signed(trim(change.value()));
  const auto in_range = [&] { return number && *number >= least && *number <= largest_number; };
  if (in_range() && change.op() != Change::ASSIGN) {
    number = parse_signed(before).value_or(0) + (change.op() == Change::ADD ? *number : -*number);
  }
  if (!in_range())
    fail(Fault::bad_value, "it must be a whole number from {} to {}", least, largest_number);
  return std::to_string(*number);
}

// A user or a Kerberos principal, in which '*' stands for anything.
std::string checked_user(std::string_view user) {
  std::string plain(user);
  std::ranges::replace_if(plain, [](char c) { return c == '*' || c == '/' || c == ':'; }, 'x');
  const auto parts = split(plain, '@');
  if (parts.size() > 2 || !std::ranges::all_of(parts, is_plain_name)) {
    fail(Fault::bad_value, "'{}' is not of the form user, user@host, user@* or principal@REALM",
         printable(user));
  }
  return std::string(user);
}

std::string changed_list(Type type, std::vector<std::string> items, const Change& change) {
  std::vector<std::string> named;
  if (type == Type::machines && change.value().find('@') != std::string::npos)
    fail(Fault::bad_value, "name machines only, as in login1, n[01-16] or *.example.org");
  if (type == Type::job_types) {
    constexpr auto types =
        std::to_array<std::string_view>({"interactive", "batch", "rerunable", "nonrerunable",
                                         "fault_tolerant", "fault_intolerant", "job_array"});
    for (const std::string_view word : split(change.value(), ','))
      named.emplace_back(types[choose<std::size_t>(types, word)]);
  } else if (type == Type::inert) {
    for (const std::string_view word : split(change.value(), ','))
      named.push_back(printable(word.substr(0, longest_text)));
  } else if (type == Type::names ||
             (type == Type::machines && change.value().find_first_of("*:") == std::string::npos)) {
    named = expand_host_range(change.value());
  } else {
    for (const std::string_view user : split(change.value(), ','))
      named.push_back(checked_user(trim(user)));
  }
  std::set<std::string> unlisted(named.begin(), named.end());
  std::erase_if(
      items, [&](auto& item) { return change.op() == Change::ASSIGN || unlisted.contains(item); });
  for (const std::string& item : named) {
    if (change.op() != Change::REMOVE && unlisted.erase(item) > 0) items.push_back(item);
  }
  return join(items, ",");
}

// Only `offline` is a manager's to say. The other states are what the node reports.
bool is_offline_after(bool was_offline, const Change& change) {
  constexpr auto states =
      std::to_array<std::string_view>({"offline", "free", "down", "busy", "job-exclusive",
                                       "job-sharing", "reserve", "state-unknown"});
  bool is_named = false;
  for (const std::string_view state : split(change.value(), ','))
    is_named |= choose<int>(states, state) == 0;
  if (change.op() == Change::ASSIGN) return is_named;
  return is_named ? change.op() == Change::ADD : was_offline;
}

std::string canonical_range(Type type, std::string_view value) {
  constexpr Range vxlan_ids{1, 0xffffff};
  constexpr Range unprivileged_ports{1024, 65535};
  if (type != Type::port && lower_case(value) == "none") return "none";
  const Range range =
      parse_range(value, type == Type::network_ids ? vxlan_ids : unprivileged_ports);
  if (range.first == range.last) return std::to_string(range.first);
  if (type == Type::port) fail(Fault::bad_value, "give one port");
  return fmt::format("{}-{}", range.first, range.last);
}

std::string canonical_word(const AttributeDefinition& definition, std::string_view value) {
  const Type type = definition.type;
  if (type == Type::size) return canonical_size(value);
  if (type == Type::subnet) return to_string(parse_subnet(value));
  if (type == Type::network_ids || type == Type::ports || type == Type::port)
    return canonical_range(type, value);
  if (type == Type::choice) {
    const auto choices = words(definition.choices);
    return std::string(choices[choose<std::size_t>(choices, value)]);
  }
  if (type == Type::flag) return canonical_flag(value);
  if (type == Type::text) return printable(value.substr(0, longest_text));
  if (type == Type::command) {
    if (!value.starts_with('/') || value.size() > longest_text || printable(value) != value)
      fail(Fault::bad_value, "give a program's absolute path, and then any arguments");
    return std::string(value);
  }
  if (type == Type::queue_type) {
    for (const std::string_view kind : {"Execution", "Route"}) {
      if (!value.empty() && lower_case(kind).starts_with(lower_case(value)))
        return std::string(kind);
    }
    fail(Fault::bad_value, "it must be Execution or Route");
  }
  if (!is_plain_name(value)) fail(Fault::bad_value, "'{}' is not a name", printable(value));
  return std::string(value);
}

std::string_view resource_in(std::string_view name) {
  const auto dot = name.find('.');
  return dot == std::string_view::npos ? "" : name.substr(dot + 1);
}

Resource changed_licence(const ResourceList& licences, const Change& change) {
  const std::string name = lower_case(resource_in(change.attribute()));
  if (!is_licence_name(name)) {
    fail(Fault::bad_value,
         "resources_available.{}: this defines a licence, which needs a name of its own; max_cpus "
         "and max_gpus limit the rest",
         printable(name));
  }
  const auto before = licences.find(name);
  try {
    return {name,
            changed_number(Type::count, before == licences.end() ? "" : before->second, change)};
  } catch (const Error& error) {
    fail(error.fault(), "resources_available.{}: {}", name, error.what());
  }
}

}  // namespace

const AttributeDefinition& Attributes::writable(std::string_view name) const {
  const std::string stem = lower_case(name.substr(0, name.find('.')));
  std::vector<std::string_view> names;
  for (const AttributeDefinition& definition : definitions_) {
    names.push_back(definition.name);
    if (lower_case(definition.name) != stem || name.ends_with('.')) continue;
    if (definition.type == Type::read_only)
      fail(Fault::read_only_attribute, "{} is read-only", stem);
    if (holds_resources(definition.type) == !resource_in(name).empty()) return definition;
    if (holds_resources(definition.type))
      fail(Fault::bad_value, "{0}: name a resource, as in {0}.{1}", stem,
           definition.type == Type::licences ? "matlab" : "walltime");
  }
  fail(Fault::unknown_attribute, "Sublet has no attribute {} here{}", printable(name),
       suggestion(stem, names));
}

void Attributes::change(const Change& change) {
  const AttributeDefinition& definition = writable(change.attribute());
  const Type type = definition.type;
  const std::string name(definition.name);
  if (type == Type::node_state) {
    const bool is_offline = is_offline_after(values_.contains(name), change);
    values_[name] = "offline";
    if (!is_offline) values_.erase(name);
    return;
  }
  if (type == Type::licences) {
    const Resource licence = changed_licence(resources(name), change);
    values_[name + "." + licence.name] = licence.value;
    return;
  }
  const bool is_list = type == Type::users || type == Type::machines || type == Type::names ||
                       type == Type::job_types || type == Type::inert;
  const bool adds_up =
      type == Type::count || type == Type::positive || type == Type::integer || is_list;
  if (change.op() != Change::ASSIGN && !adds_up)
    fail(Fault::bad_value, "{}: use =, not += or -=", name);

  if (type == Type::policy) {
    scheduler::Policy policy;
    set_attribute(policy, name, change.value());
    values_[name] = printable(trim(change.value()));
    return;
  }
  if (holds_resources(type)) {
    const Resource resource = plausible_resource(resource_in(change.attribute()), change.value());
    if (type == Type::resource_limits && !is_amount(resource.name)) {
      fail(Fault::bad_value, "{}.{}: only amounts have limits, such as walltime, mem and ncpus",
           name, resource.name);
    }
    if (resource.name == "cluster")
      fail(Fault::bad_value, "{}.cluster: each job must name its cluster itself", name);
    ResourceList together = resources(name);
    together[resource.name] = resource.value;
    if (type == Type::resource_defaults) node_requests(together);
    values_[name + "." + resource.name] = resource.value;
    return;
  }
  try {
    const std::string value = is_list   ? changed_list(type, list(name), change)
                              : adds_up ? changed_number(type, text(name), change)
                                        : canonical_word(definition, trim(change.value()));
    values_[name] = value;
  } catch (const Error& error) {
    fail(error.fault(), "{}: {}", name, error.what());
  }
}

void Attributes::assign(std::string_view name, std::string_view value) {
  Change assignment;
  assignment.set_attribute(std::string(name));
  assignment.set_value(std::string(value));
  change(assignment);
}

void Attributes::unset(std::string_view name) {
  const std::string stem(writable(name).name);
  std::string resource = lower_case(resource_in(name));
  if (resource == "gpu") resource = "gpus";
  values_.erase(resource.empty() ? stem : stem + "." + resource);
}

std::string_view Attributes::why_inert(std::string_view name) const {
  const AttributeDefinition& definition = writable(name);
  return definition.type == Type::inert ? definition.choices : "";
}

std::string_view Attributes::text(std::string_view name) const {
  if (const auto found = values_.find(name); found != values_.end()) return found->second;
  return std::ranges::find(definitions_, name, &AttributeDefinition::name)->fallback;
}

std::int64_t Attributes::number(std::string_view name) const {
  return parse_signed(text(name)).value_or(0);
}

std::vector<std::string> Attributes::list(std::string_view name) const {
  if (text(name).empty()) return {};
  const auto items = split(text(name), ',');
  return {items.begin(), items.end()};
}

ResourceList Attributes::resources(std::string_view name) const {
  const std::string prefix = std::string(name) + ".";
  ResourceList found;
  for (auto entry = values_.lower_bound(prefix);
       entry != values_.end() && entry->first.starts_with(prefix); ++entry) {
    found[entry->first.substr(prefix.size())] = entry->second;
  }
  return found;
}

void Attributes::show(google::protobuf::RepeatedPtrField<pb::Attribute>& shown) const {
  const auto add = [&shown](const std::string& name, std::string_view value) {
    if (value.empty()) return;
    pb::Attribute& attribute = *shown.Add();
    attribute.set_name(name);
    attribute.set_value(std::string(value));
  };
  for (const AttributeDefinition& definition : definitions_) {
    add(std::string(definition.name), text(definition.name));
    for (const auto& [resource, value] : resources(definition.name)) {
      add(fmt::format("{}.{}", definition.name, resource), value);
    }
  }
}

void Attributes::load(const wire::Variables& stored) {
  for (const pb::Variable& attribute : stored) values_[attribute.name()] = attribute.value();
}

void Attributes::save(wire::Variables& stored) const {
  for (const auto& [name, value] : values_) wire::append(stored, name, value);
}

}  // namespace sublet::server
