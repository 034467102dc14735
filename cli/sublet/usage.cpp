#include "cli/json/usage.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>

#include "cli/sublet/commands.hpp"
#include "cli/sublet/json.hpp"
#include "common/model/duration.hpp"
#include "common/model/text.hpp"
#include "common/wire/client.hpp"

namespace sublet::cli {
namespace {

using Query = pb::UsageQuery;
using Row = pb::UsageReport::Row;
using Cells = std::vector<std::string>;

constexpr std::int64_t default_days = 30;
constexpr std::int64_t seconds_in_a_day = 86'400;

struct Options {
  const Command::Text& by;
  const Command::Text& name;
  const Command::Text& since;
  const Command::Text& until;
  const Command::Text& days;
  const bool& all;
};

// A bare date stands for the start of that day, or with `is_end` for its end.
std::int64_t parse_time(std::string_view flag, const std::string& text, bool is_end) {
  std::string spaced(trim(text));
  std::ranges::replace(spaced, 'T', ' ');
  for (const std::string_view format : {"%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S"}) {
    std::tm parts{.tm_isdst = -1};
    const char* rest = ::strptime(spaced.c_str(), std::string(format).c_str(), &parts);
    if (rest == nullptr || *rest != '\0' || parts.tm_year < 70) continue;
    if (std::tm checked = parts; std::mktime(&checked) == -1 || checked.tm_mon != parts.tm_mon)
      break;
    if (is_end && format.ends_with('d')) ++parts.tm_mday;
    return std::max<std::int64_t>(std::mktime(&parts), 1);
  }
  fail(Fault::usage, "{}: '{}' is no date; write it like 2025-03-31 or '2025-03-31 14:30'", flag,
       printable(text));
}

Query query_of(const Options& options) {
  Query query;
  const std::string kind = lower_case(options.by.value_or("user"));
  const auto* known = std::ranges::find(usage_kinds, kind);
  if (known == usage_kinds.end())
    fail(Fault::usage, "--by: it must be user, group or owner, not '{}'", printable(kind));
  query.set_by(static_cast<Query::By>(known - usage_kinds.begin()));
  query.set_name(options.name.value_or(""));

  if (options.all && (options.since || options.until || options.days))
    fail(Fault::usage, "--all goes with none of --since, --until and --days");
  if (options.since && options.until && options.days)
    fail(Fault::usage, "give at most two of --since, --until and --days");
  if (options.all) return query;
  const std::int64_t days = options.days ? parse_signed(*options.days).value_or(0) : default_days;
  if (days < 1 || days > 100'000)
    fail(Fault::usage, "--days: it must be a whole number from 1 to 100000");
  const std::int64_t length = days * seconds_in_a_day;
  if (options.until) query.set_until(parse_time("--until", *options.until, true));
  const std::int64_t end = options.until ? query.until() : std::time(nullptr);
  query.set_from(options.since ? parse_time("--since", *options.since, false)
                               : std::max<std::int64_t>(end - length, 0));
  if (options.since && options.days) {
    query.set_until(query.from() + length);
  } else if (query.from() > end || (options.until && query.from() == end)) {
    fail(Fault::usage, "--since: it must be before {}", options.until ? "--until" : "now");
  }
  return query;
}

// With enough digits that a short trial does not show as nothing.
std::string format_hours(double seconds) {
  const double amount = std::abs(hours(seconds));
  if (amount == 0) return "0";
  return fmt::format("{:.{}f}", hours(seconds), amount < 0.1 ? 4 : amount < 100 ? 2 : 0);
}

std::string format_percent(std::optional<double> share) {
  return share ? fmt::format("{:.0f}%", 100 * *share) : "-";
}

std::string format_time(std::time_t time) {
  std::tm parts{};
  ::localtime_r(&time, &parts);
  std::array<char, 32> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M", &parts)};
}

Cells heading(Query::By by) {
  if (by == Query::OWNER)
    return {"OWNER", "OWN", "LENT", "BORROWED", "BALANCE", "JOBS", "PREEMPTIONS", "LOST"};
  return {by == Query::USER ? "USER" : "GROUP",
          "JOBS",
          "CPU-HOURS",
          "EFFICIENCY",
          "GPU-HOURS",
          "MEAN-WAIT",
          "PREEMPTIONS",
          "LOST",
          "SHARE",
          "TARGET"};
}

Cells cells_of(const Row& row, Query::By by) {
  if (by == Query::OWNER) {
    return {printable(row.name()),
            format_hours(row.own_cpu_s()),
            format_hours(row.lent_cpu_s()),
            format_hours(row.borrowed_cpu_s()),
            format_hours(row.lent_cpu_s() - row.borrowed_cpu_s()),
            std::to_string(row.jobs()),
            std::to_string(row.preemptions()),
            format_hours(row.lost_cpu_s())};
  }
  const double wait_s = ratio(row.wait_s(), static_cast<double>(row.jobs())).value_or(0);
  return {printable(row.name()),
          std::to_string(row.jobs()),
          format_hours(row.cpu_s()),
          format_percent(ratio(row.busy_cpu_s(), row.cpu_s())),
          format_hours(row.gpu_s()),
          format_duration(Seconds(std::llround(wait_s))),
          std::to_string(row.preemptions()),
          format_hours(row.lost_cpu_s()),
          row.has_recent_share() ? format_percent(row.recent_share()) : "-",
          row.has_target_share() ? format_percent(row.target_share()) : "-"};
}

void show_usage(const os::ClusterDir& dir, const Query& query, bool json) {
  pb::Request request;
  *request.mutable_usage() = query;
  const pb::Reply reply = wire::Client(dir).call(request);
  for (const std::string& warning : reply.warnings()) warn(warning);
  const pb::UsageReport& report = reply.usage();
  if (json) return print_json(as_json(report, query.by()));
  const std::vector<Row> rows = largest_first(report);
  const std::string period =
      fmt::format("from {} to {}", format_time(report.from()), format_time(report.until()));
  if (rows.empty()) {
    const std::string whose = fmt::format(" for the {} {}", usage_kinds[query.by()], query.name());
    return print(
        fmt::format("No usage{} {}\n", printable(query.name().empty() ? "" : whose), period));
  }
  std::vector<Cells> cells{heading(query.by())};
  for (const Row& row : rows) cells.push_back(cells_of(row, query.by()));
  print(fmt::format("{} {}\n{}", query.by() == Query::OWNER ? "CPU-hours" : "Usage", period,
                    table(cells)));
}

}  // namespace

void add_usage_command(Command sublet) {
  const Command command =
      sublet.add("usage", "Show what users and groups have used, and owners lent and borrowed");
  const Options options{
      command.option("--by", "KIND", "user (the default), group or owner"),
      command.optional_operand("NAME", "Only this user, group, or owner's queue"),
      command.option("--since", "DATE", "From this day or time: 2025-03-01, '2025-03-01 14:30'"),
      command.option("--until", "DATE", "To the end of this day, or to this time (default: now)"),
      command.option("--days", "N", "The period's length (default: 30, unless --since is given)"),
      command.flag("--all", "All that the accounting log holds")};
  command.footer(
      "CPU-hours are CPUs held times hours run, and EFFICIENCY is how busy they were. LOST is the\n"
      "CPU-hours of attempts that were requeued. SHARE is of recent use, as fair share counts it.\n"
      "LENT is others' guests on an owner's hosts, and BORROWED its members' on other owners'.");
  command.action([options, &dir = command.dir_option(), &json = command.json_flag()] {
    show_usage(found_dir(dir), query_of(options), json);
  });
}

}  // namespace sublet::cli
