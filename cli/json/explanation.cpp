#include "cli/json/explanation.hpp"

namespace sublet::cli {
namespace {

Json time_or_null(std::int64_t time) { return time == 0 ? Json() : Json(time); }

Json part_as_json(const pb::Explanation::Part& part) {
  Json requirements = Json::array();
  std::uint32_t left = part.nodes();
  for (const pb::Explanation::Requirement& each : part.requirements()) {
    requirements.push_back({{"requirement", each.text()}, {"rules_out", each.rules_out()}});
    left -= each.rules_out();
  }
  return {{"nodes", part.nodes()}, {"suitable_nodes", left}, {"requirements", requirements}};
}

}  // namespace

Json as_json(const pb::Explanation& explanation) {
  Json whole{{"job", explanation.job_id()},
             {"state", explanation.state()},
             {"comment", explanation.summary()},
             {"can_run", explanation.can_run()},
             {"flag", explanation.flag().empty() ? Json() : Json(explanation.flag())},
             {"parts", Json::array()},
             {"jobs_ahead", explanation.jobs_ahead()},
             {"ahead", Json::array()},
             {"score", explanation.rank()},
             {"reserved_for", time_or_null(explanation.reserved_for())},
             {"reserved_nodes", Json::array()},
             {"expected_start", time_or_null(explanation.expected_start())},
             {"advice", Json()}};
  for (const auto& part : explanation.parts()) whole["parts"].push_back(part_as_json(part));
  for (const auto& rival : explanation.ahead()) {
    whole["ahead"].push_back(
        {{"job", rival.id()}, {"user", rival.user()}, {"has_reservation", rival.reserved()}});
  }
  for (const std::string& node : explanation.reserved_nodes())
    whole["reserved_nodes"].push_back(node);
  if (explanation.has_advice()) {
    whole["advice"] = {{"change", explanation.advice().text()},
                       {"expected_start", explanation.advice().start()}};
  }
  return whole;
}

}  // namespace sublet::cli
