#pragma once

#include <array>
#include <optional>

#include "cli/json/values.hpp"
#include "common/wire/client.pb.h"

namespace sublet::cli {

// In the order of UsageQuery::By.
constexpr std::array<std::string_view, 3> usage_kinds{"user", "group", "owner"};

double hours(double seconds);
std::optional<double> ratio(double part, double whole);
std::vector<pb::UsageReport::Row> largest_first(const pb::UsageReport& report);

Json as_json(const pb::UsageReport& report, pb::UsageQuery::By by);

}  // namespace sublet::cli
