#include "server-integration/cloud/instances.hpp"

#include <array>

#include "common/model/choice.hpp"
#include "server-integration/sources/worker_spec.hpp"

namespace sublet::server {

std::vector<Instance> parse_instances(std::string_view output, std::string_view prefix) {
  constexpr auto states = std::to_array<std::string_view>({"alive", "failed", "deleting"});
  constexpr std::size_t longest_detail = 300;
  const std::string text = with_unix_lines(std::string(output));
  std::vector<Instance> instances;
  for (const std::string_view line : split(text, '\n')) {
    const auto fields = words(line);
    if (fields.empty()) continue;
    if (fields.size() < 3)
      fail("'{}' is not like ID NAME STATE", printable(line.substr(0, longest_detail)));
    if (!fields[1].starts_with(prefix)) continue;
    const std::string_view rest = line.substr(fields[2].end() - line.begin());
    instances.push_back({std::string(fields[0]), std::string(fields[1]),
                         choose<Instance::State>(states, fields[2]),
                         printable(trim(rest).substr(0, longest_detail))});
  }
  return instances;
}

// The token is on no command line. The network may come up late, so the join is repeated.
std::string user_data_for(const std::string& host, const pb::CloudConfig::Template& from,
                          const std::string& token) {
  return fmt::format(R"(#!/bin/sh
set -e
sh -ec {}
config=$(mktemp)
printf %s {} >"$config"
until printf %s {} | sublet host join - --config "$config"; do sleep 5; done
rm "$config"
)",
                     shell_quote(from.setup()), shell_quote(host_config_for(host, from.spec())),
                     shell_quote(token));
}

}  // namespace sublet::server
