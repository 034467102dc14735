#include "cli/torque/qsub/variables.hpp"

#include <algorithm>
#include <cctype>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

bool is_variable_name(std::string_view name) {
  const auto allowed = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
         std::ranges::all_of(name, allowed);
}

std::string_view take(std::string_view& text, std::size_t count) {
  const std::string_view taken = text.substr(0, count);
  text.remove_prefix(taken.size());
  return taken;
}

// Quotes group only when they enclose the whole value; any others belong to it.
std::string_view take_value(std::string_view& list) {
  if (list.starts_with('\'') || list.starts_with('"')) {
    const auto close = list.find(list[0], 1);
    if (close != std::string_view::npos && (close + 1 == list.size() || list[close + 1] == ',')) {
      return take(list, close + 1).substr(1, close - 1);
    }
  }
  return take(list, list.find(','));
}

}  // namespace

Environment listed_variables(std::string_view list, const Submitter& submitter) {
  Environment variables;
  for (; !list.empty(); take(list, 1)) {
    const std::string name(trim(take(list, list.find_first_of("=,"))));
    const bool has_value = list.starts_with('=');
    if (name.empty() && !has_value) continue;
    if (!is_variable_name(name) && !submitter.environment.contains(name)) {
      fail(Fault::usage, "'{}' is not a variable's name; write a value with commas as \"A='x,y'\"",
           name);
    }
    if (has_value) take(list, 1);
    variables[name] = has_value ? std::string(take_value(list)) : submitter.variable(name);
  }
  return variables;
}

Environment exported_variables(const Submitter& submitter) {
  // When a job submits a job, these describe the parent, and the child may not set them all anew.
  Environment variables = submitter.environment;
  std::erase_if(variables, [](const auto& variable) {
    return variable.first.starts_with("PBS_O_") || variable.first.starts_with("PBS_ARRAY") ||
           variable.first.starts_with("TORQUE_RESC_") || variable.first == "PBS_WALLTIME";
  });
  return variables;
}

Environment origin_variables(const Submitter& submitter) {
  Environment variables{{"PBS_O_WORKDIR", submitter.directory}};
  for (const std::string name : {"HOME", "LOGNAME", "PATH", "SHELL", "LANG", "MAIL", "TZ"}) {
    if (submitter.environment.contains(name)) variables["PBS_O_" + name] = submitter.variable(name);
  }
  return variables;
}

}  // namespace sublet::torque
