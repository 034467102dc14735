#include "common/model/job.hpp"

#include <cctype>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet {

namespace {

// 0 for what is no job's.
JobNumber number_from(std::string_view array, std::optional<std::string_view> index) {
  const JobNumber number = parse_unsigned(array).value_or(0);
  if (number > largest_job_number) return 0;
  if (!index) return number;
  const auto task = parse_unsigned(*index);
  return task && *task <= largest_index ? task_of(number, static_cast<std::uint32_t>(*task)) : 0;
}

}  // namespace

std::string job_label(JobNumber job) {
  return is_task(job) ? fmt::format("{}[{}]", array_of(job), index_of_task(job))
                      : std::to_string(job);
}

std::string to_string(RunId run) {
  return fmt::format("{}{}.{}{}", array_of(run.job),
                     is_task(run.job) ? fmt::format("-{}", index_of_task(run.job)) : "",
                     run.attempt, run.node == 0 ? "" : fmt::format(".{}", run.node));
}

std::optional<RunId> parse_run_id(std::string_view text) {
  const std::vector<std::string_view> fields = split(text, '.');
  const auto number = [&fields](std::size_t index) {
    return static_cast<std::uint32_t>(
        index < fields.size() ? parse_unsigned(fields[index]).value_or(0) : 0);
  };
  const auto job = split(fields[0], '-');
  const RunId run{number_from(job[0], job.size() > 1 ? std::optional(job[1]) : std::nullopt),
                  number(1), number(2)};
  return to_string(run) == text ? std::optional(run) : std::nullopt;
}

std::optional<JobReference> parse_job_reference(std::string_view text) {
  const auto label_end = text.find_first_of(".@");
  const std::string_view label = text.substr(0, label_end);
  const std::string_view number = label.substr(0, label.find('['));
  if (!parse_unsigned(number)) return std::nullopt;
  JobReference reference{.is_array = label.substr(number.size()) == "[]"};
  std::optional<std::string_view> index;
  if (number != label && !reference.is_array) {
    index = label.substr(number.size() + 1, label.size() - number.size() - 2);
    if (!label.ends_with(']') || !parse_unsigned(*index)) return std::nullopt;
  }
  reference.number = number_from(number, index);
  if (label_end == std::string_view::npos) return reference;
  const auto servers = split(text.substr(label_end + 1), '@');
  if (servers.size() > 2 || !is_plain_name(servers.front()) || !is_plain_name(servers.back())) {
    return std::nullopt;
  }
  reference.server = servers.front();
  return reference;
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
