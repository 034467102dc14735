// Routing queues. A job's destination is chosen when it is submitted, so that one which fits none
// is refused at once. It stays in the routing queue only until that destination can take it.
#include "common/model/text.hpp"
#include "server-integration/batch/batch.hpp"

namespace sublet::server {
namespace {

struct Route {
  pb::JobOptions options;  // with the queue, and the defaults of the routing queues on the way
  bool is_open = true;
};

// Depth first, and each queue once, so that a circle does no harm.
void find_routes(const Route& route, const Caller& caller, const Settings& settings,
                 std::set<std::string>& visited, std::vector<Route>& found,
                 std::vector<std::string>& objections) {
  const std::string here = route.options.queue();
  for (const std::string& name : settings.queue(here).list("route_destinations")) {
    if (!visited.insert(name).second) continue;
    Route next = route;
    next.options.set_queue(name);
    try {
      next.is_open &= settings.queue(name).flag("enabled");
      if (!is_routing(settings.queue(name))) {
        found.push_back(std::move(next));
        continue;
      }
      pass_through(next.options, caller, settings, Arrival::routed);
      if (next.is_open && settings.queue(name).flag("started")) {
        find_routes(next, caller, settings, visited, found, objections);
      } else {
        objections.push_back(name + ": it is disabled or stopped");
      }
    } catch (const Error& error) {
      objections.push_back(fmt::format("{}: {}", name, error.what()));
    }
  }
}

}  // namespace

Submission Batch::route(const pb::Submit& request, const Caller& caller, Feasibility feasibility) {
  const std::string entrance = queue_named_in(request.options(), settings_);
  if (!is_routing(settings_.queue(entrance)))
    return accept(request, caller, counters_.next_job, settings_, cluster(), feasibility);

  Route start{request.options()};
  pass_through(start.options, caller, settings_, Arrival::direct);
  std::set<std::string> visited{entrance};
  std::vector<Route> routes;
  std::vector<std::string> objections;
  find_routes(start, caller, settings_, visited, routes, objections);

  std::optional<Submission> delayed;
  pb::Submit routed = request;
  for (Route& each : routes) {
    *routed.mutable_options() = std::move(each.options);
    const std::string& name = routed.options().queue();
    try {
      Submission submission = accept(routed, caller, counters_.next_job, settings_, cluster(),
                                     feasibility, Arrival::routed);
      const scheduler::Shape shape = shape_of(submission.record);
      check_room(name, shape, tasks_in(submission.record), {});
      if (each.is_open && settings_.queue(entrance).flag("started") &&
          has_room(name, shape, tasks_in(submission.record)))
        return submission;
      if (!delayed) delayed = std::move(submission);
    } catch (const Error& error) {
      if (error.fault() == Fault::bad_user || error.fault() == Fault::bad_value ||
          error.fault() == Fault::bad_array)
        throw;
      objections.push_back(fmt::format("{}: {}", name, error.what()));
    }
  }
  if (!delayed) {
    fail(Fault::no_route, "{}",
         objections.empty() ? fmt::format("the queue {} has no route_destinations", entrance)
                            : join(objections, ". "));
  }
  delayed->record.set_bound_for(delayed->record.queue());
  delayed->record.set_queue(entrance);
  return std::move(*delayed);
}

void Batch::index_route(const Job& job) {
  if (job.record.bound_for().empty() || is_task(job.number())) return;
  const Way way{job.record.queue(), job.record.bound_for(), job.record.user()};
  job.is_complete() ? void(en_route_[way].erase(job.number()))
                    : void(en_route_[way].insert(job.number()));
}

// The oldest first, whoever's it is.
void Batch::move_routed_jobs() {
  for (;;) {
    std::erase_if(en_route_, [](const auto& way) { return way.second.empty(); });
    std::set<JobNumber>* next = nullptr;
    for (auto& [way, numbers] : en_route_) {
      const Job& job = jobs_.at(*numbers.begin());
      if ((next == nullptr || job.number() < *next->begin()) &&
          settings_.queue(way.from).flag("started") && settings_.queue(way.to).flag("enabled") &&
          has_room(
              way.to, *job.shape,
              weight_of(job) +
                  (job.is_array() ? static_cast<int>(arrays_.at(job.number()).waiting.size()) : 0)))
        next = &numbers;
    }
    if (next == nullptr) return;
    Job& job = jobs_.at(next->extract(next->begin()).value());
    std::vector<JobNumber> numbers = unfinished_tasks(job);
    numbers.push_back(job.number());
    for (const JobNumber number : numbers) {
      Job& each = jobs_.at(number);
      reshape(each, [](pb::JobRecord& record) {
        record.set_queue(record.bound_for());
        record.clear_bound_for();
      });
      announce(JobEvent::Kind::queued, each);
    }
    note(job, "routed to " + job.record.queue());
  }
}

}  // namespace sublet::server
