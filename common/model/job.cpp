#include "common/model/job.hpp"

#include <cctype>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {

std::string to_string(RunId run) {
  return fmt::format("{}.{}{}", run.job, run.attempt,
                     run.node == 0 ? "" : fmt::format(".{}", run.node));
}

std::optional<RunId> parse_run_id(std::string_view text) {
  const std::vector<std::string_view> fields = split(text, '.');
  const auto number = [&fields](std::size_t index) {
    return index < fields.size() ? parse_unsigned(fields[index]).value_or(0) : 0;
  };
  const RunId run{number(0), static_cast<std::uint32_t>(number(1)),
                  static_cast<std::uint32_t>(number(2))};
  return to_string(run) == text ? std::optional(run) : std::nullopt;
}

std::optional<JobReference> parse_job_reference(std::string_view text) {
  const auto number_end = text.find_first_of(".@");
  const auto number = parse_unsigned(text.substr(0, number_end));
  if (!number) return std::nullopt;
  if (number_end == std::string_view::npos) return JobReference{*number, ""};
  const auto servers = split(text.substr(number_end + 1), '@');
  if (servers.size() > 2 || !is_plain_name(servers.front()) || !is_plain_name(servers.back())) {
    return std::nullopt;
  }
  return JobReference{*number, std::string(servers.front())};
}

void check_queue_name(std::string_view name) {
  constexpr std::size_t longest = 15;
  if (is_plain_name(name) && std::isalpha(name[0]) != 0 && name.size() <= longest) return;
  fail(Fault::bad_value,
       "'{}' cannot name a queue: start with a letter, and use up to {} letters, digits, '-' and "
       "'_'",
       printable(name), longest);
}

bool same_host(std::string_view one, std::string_view other) {
  const auto short_name = [](std::string_view name) {
    return lower_case(name.substr(0, name.find('.')));
  };
  return short_name(one) == short_name(other);
}

std::string format_cpu_list(std::span<const unsigned> cpus) {
  std::vector<std::string> ranges;
  for (std::size_t first = 0, last = 0; first < cpus.size(); first = ++last) {
    while (last + 1 < cpus.size() && cpus[last + 1] == cpus[last] + 1) ++last;
    ranges.push_back(first == last ? std::to_string(cpus[first])
                                   : fmt::format("{}-{}", cpus[first], cpus[last]));
  }
  return join(ranges, ",");
}

}  // namespace sublet
