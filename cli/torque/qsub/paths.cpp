#include "cli/torque/qsub/paths.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <optional>

#include "cli/torque/names.hpp"
#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::torque {
namespace {

constexpr auto server_variables = std::to_array<std::string_view>(
    {"$HOME", "${HOME}", "$PBS_JOBID", "${PBS_JOBID}", "$PBS_JOBNAME", "${PBS_JOBNAME}"});

bool holds_variable(std::string_view path) {
  return std::ranges::any_of(server_variables,
                             [&](auto name) { return path.find(name) != std::string_view::npos; });
}

// What follows the variable, if that is the path's first component.
std::optional<std::string> after_variable(std::string_view path, std::string_view name) {
  const std::string_view first = path.substr(0, path.find('/'));
  if (first != fmt::format("${}", name) && first != fmt::format("${{{}}}", name)) return {};
  return std::string(path.substr(first.size()));
}

bool is_directory(const std::string& path, const Submitter& submitter) {
  std::error_code ignored;
  return submitter.shares_our_files && std::filesystem::is_directory(path, ignored);
}

void require_directory(const std::string& path, const Submitter& submitter) {
  if (!submitter.shares_our_files || is_directory(path, submitter)) return;
  const bool unexpanded = path.find_first_of("$~") != std::string::npos;
  fail(Fault::usage, "there is no directory {}; {}", path,
       unexpanded ? "write it out, since the shell does not expand it here" : "create it first");
}

// A relative path that follows a host starts at the home directory.
std::string without_host(std::string_view text, const Submitter& submitter) {
  const auto colon = text.find(':');
  const std::string_view host = text.substr(0, colon);
  if (colon == std::string_view::npos || !is_plain_name(host)) return std::string(text);
  if (!is_this_host(host, submitter.host)) {
    fail(Fault::usage,
         "Sublet does not support output to another host ('{}'); for a file of that name, write "
         "./{}",
         host, text);
  }
  const std::string path(text.substr(colon + 1));
  const bool anchored = path.starts_with('/') || after_variable(path, "HOME") ||
                        after_variable(path, "PBS_O_WORKDIR");
  return anchored ? path : "$HOME/" + path;
}

}  // namespace

// ".." stays: after a symbolic link it does not cancel the component before it.
std::string absolute_path(std::string_view path, const Submitter& submitter) {
  const std::string whole =
      fmt::format("{}/{}", path.starts_with('/') ? "" : submitter.directory, path);
  std::string tidy;
  for (const std::string_view component : split(whole, '/')) {
    if (!component.empty() && component != ".") tidy.append("/").append(component);
  }
  return tidy.empty() ? "/" : tidy;
}

std::string existing_directory(std::string_view path, const Submitter& submitter) {
  std::string directory = absolute_path(path, submitter);
  require_directory(directory, submitter);
  return directory;
}

std::string stream_path(std::string_view text, const Submitter& submitter) {
  std::string path = without_host(text, submitter);
  const auto as_directory = [](const std::string& name) {
    return name.ends_with('/') ? name : name + '/';
  };
  if (const auto rest = after_variable(path, "HOME")) {
    const bool directory =
        rest->empty() || is_directory(submitter.variable("HOME") + *rest, submitter);
    return "$HOME" + (directory ? as_directory(*rest) : *rest);
  }
  if (const auto rest = after_variable(path, "PBS_O_WORKDIR")) path = "." + *rest;

  const bool final_slash = path.ends_with('/');
  path = absolute_path(path, submitter);
  if (final_slash || is_directory(path, submitter)) path = as_directory(path);
  const std::string directory = path.substr(0, path.rfind('/') + 1);
  if (!holds_variable(directory)) require_directory(directory, submitter);
  return path;
}

}  // namespace sublet::torque
