#include <algorithm>

#include "cli/json/explanation.hpp"
#include "common/model/job.hpp"
#include "common/model/text.hpp"
#include "web/routes.hpp"

namespace sublet::web {
namespace {

constexpr std::string_view states = "QHWRSEC";

Json as_json(const pb::JobSummary& job) {
  const pb::JobSummary::Wide& wide = job.wide();
  const auto unless_zero = [](std::uint64_t amount) { return amount == 0 ? Json() : Json(amount); };
  return {{"id", job.id()},
          {"name", job.name()},
          {"user", job.user()},
          {"queue", job.queue()},
          {"state", job.state()},
          {"nodes", wide.nodes()},
          {"cpus", wide.cpus()},
          {"memory_bytes", unless_zero(wide.memory())},
          {"time_limit_s", unless_zero(wide.time_limit_s())},
          {"time_used_s", wide.has_time_used_s() ? Json(wide.time_used_s()) : Json()},
          {"exec_host", cli::or_null(wide.exec_host())},
          {"comment", cli::or_null(wide.comment())}};
}

// To the server, "all" would be every job.
std::string job_in(const Call& call) {
  std::string id = call.text("job");
  if (!parse_job_reference(id)) fail(Fault::unknown_job, "{}", printable(id));
  return id;
}

std::string states_in(const Call& call) {
  std::string letters;
  for (const char c : call.text("state")) {
    const auto letter = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
    if (c != ',' && states.find(letter) == std::string_view::npos)
      fail(Fault::bad_value, "state must be some of the letters {}", states);
    if (c != ',') letters += letter;
  }
  return letters;
}

Response list(const Call& call) {
  pb::Request request;
  pb::ListJobs& query = *request.mutable_list_jobs();
  query.set_wide(true);
  query.set_queue(call.text("queue"));
  query.set_states(states_in(call));
  query.set_tasks(call.flag("tasks"));
  query.set_history(call.flag("history"));
  query.set_cursor(call.number("cursor", 0, 0, UINT64_MAX));
  if (!call.text("user").empty()) query.add_users(call.text("user"));
  const std::size_t limit = call.limit();
  Json items = Json::array();
  do {
    query.set_most(static_cast<std::uint32_t>(limit - items.size()));
    const pb::Reply reply = call.session.ask(request);
    for (const pb::JobSummary& job : reply.jobs().jobs()) items.push_back(as_json(job));
    query.set_cursor(reply.jobs().cursor());
  } while (query.cursor() != 0 && items.size() < limit);
  return with_json(
      page_of(std::move(items), query.cursor() == 0 ? "" : std::to_string(query.cursor())));
}

Response show(const Call& call) {
  pb::Request request;
  pb::ListJobs& query = *request.mutable_list_jobs();
  query.set_job(job_in(call));
  query.set_wide(true);
  query.set_full(true);
  query.set_history(true);
  const pb::Reply reply = call.session.ask(request);
  if (reply.jobs().jobs().empty()) fail(Fault::unknown_job, "{}", query.job());
  Json job = as_json(reply.jobs().jobs(0));
  job["attributes"] = attributes_as_json(reply.jobs().jobs(0).attributes());
  return with_json(job);
}

Response why(const Call& call) {
  pb::Request request;
  request.set_why(job_in(call));
  return with_json(cli::as_json(call.session.ask(std::move(request)).explanation()));
}

template <pb::ChangeJob::Verb verb>
Response change(const Call& call) {
  pb::Request request;
  pb::ChangeJob& order = *request.mutable_change_job();
  order.set_job(job_in(call));
  order.set_verb(verb);
  if (verb != pb::ChangeJob::DELETE) {
    order.set_holds(call.field<std::string>("holds", "a string", "u"));
    if (order.holds().empty() || order.holds().find_first_not_of("uos") != std::string::npos)
      fail(Fault::bad_value, "holds must be some of the letters u, o and s");
  }
  return with_warnings(call.session.ask(std::move(request)));
}

}  // namespace

Routes job_routes() {
  using Change = pb::ChangeJob;
  return {{"GET",
           "/api/v1/jobs",
           list,
           {"user", "queue", "state", "tasks", "history", "limit", "cursor"}},
          {"GET", "/api/v1/jobs/{job}", show},
          {"DELETE", "/api/v1/jobs/{job}", change<Change::DELETE>},
          {"GET", "/api/v1/jobs/{job}/why", why},
          {"POST", "/api/v1/jobs/{job}/hold", change<Change::HOLD>, {}, {"holds"}},
          {"POST", "/api/v1/jobs/{job}/release", change<Change::RELEASE>, {}, {"holds"}}};
}

}  // namespace sublet::web
