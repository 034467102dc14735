#include "cli/json/usage.hpp"

#include <algorithm>

namespace sublet::cli {
namespace {

using Query = pb::UsageQuery;
using Row = pb::UsageReport::Row;

Json row_as_json(const Row& row, Query::By by) {
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  Json object{{"name", row.name()},
              {"jobs", row.jobs()},
              {"cpu_hours", hours(row.cpu_s())},
              {"busy_cpu_hours", hours(row.busy_cpu_s())},
              {"efficiency", or_null(ratio(row.busy_cpu_s(), row.cpu_s()))},
              {"gpu_hours", hours(row.gpu_s())},
              {"mean_wait_s", or_null(ratio(row.wait_s(), static_cast<double>(row.jobs())))},
              {"preemptions", row.preemptions()},
              {"stopped_hours", hours(row.stopped_s())},
              {"lost_cpu_hours", hours(row.lost_cpu_s())}};
  if (by == Query::OWNER) {
    object["own_cpu_hours"] = hours(row.own_cpu_s());
    object["lent_cpu_hours"] = hours(row.lent_cpu_s());
    object["borrowed_cpu_hours"] = hours(row.borrowed_cpu_s());
  } else {
    object["recent_share"] = row.has_recent_share() ? Json(row.recent_share()) : Json();
    object["target_share"] = row.has_target_share() ? Json(row.target_share()) : Json();
  }
  return object;
}

}  // namespace

double hours(double seconds) { return seconds / 3600; }

std::optional<double> ratio(double part, double whole) {
  return whole > 0 ? std::optional(part / whole) : std::nullopt;
}

std::vector<Row> largest_first(const pb::UsageReport& report) {
  std::vector<Row> rows(report.rows().begin(), report.rows().end());
  std::ranges::sort(rows, {}, [](const Row& row) { return std::pair(-row.cpu_s(), row.name()); });
  return rows;
}

Json as_json(const pb::UsageReport& report, Query::By by) {
  Json rows = Json::array();
  for (const Row& row : largest_first(report)) rows.push_back(row_as_json(row, by));
  return {{"by", usage_kinds[by]},
          {"from", report.from()},
          {"until", report.until()},
          {"rows", std::move(rows)}};
}

}  // namespace sublet::cli
