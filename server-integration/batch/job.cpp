#include "server-integration/batch/job.hpp"

#include <algorithm>

#include "common/model/text.hpp"
#include "common/wire/convert.hpp"

namespace sublet::server {

bool Job::is_stopped() const {
  return is_placed() && std::ranges::any_of(parts(), [](const Part& part) {
           return part.report().phase() == pb::RunReport::STOPPED;
         });
}

pb::Usage Job::usage() const {
  pb::Usage sum;
  for (const Part& part : parts()) {
    sum.set_cpu_ms(sum.cpu_ms() + part.report().usage().cpu_ms());
    sum.set_peak_memory(sum.peak_memory() + part.report().usage().peak_memory());
    // A kernel that does not account for swap reports none.
    sum.set_peak_virtual(sum.peak_virtual() + std::max(part.report().usage().peak_virtual(),
                                                       part.report().usage().peak_memory()));
  }
  return sum;
}

Milliseconds Job::progress(Time now) const {
  const Part& first = first_part();
  const bool runs = is_placed() && first.report().phase() == pb::RunReport::RUNNING;
  const Time since_report = runs ? std::max(now - Time(first.reported_at()), Time()) : Time();
  return Milliseconds(first.report().walltime_ms()) + since_report;
}

std::optional<Seconds> Job::walltime_left(Time now) const {
  if (record.walltime_s() == 0) return std::nullopt;
  return std::max(
      Seconds(record.walltime_s()) - whole_seconds(is_placed() ? progress(now) : Time()),
      Seconds());
}

Time Job::planned_end(Time now) const {
  const Part& first = first_part();
  const Time begins =
      first.report().ran() ? now - progress(now) : std::max(now, Time(first.ready_at()));
  return begins + shape->duration();
}

std::uint64_t Job::place_in_line() const {
  return record.place_in_line() != 0 ? record.place_in_line() : sublet::place_in_line(number());
}

Time Job::in_line_since() const {
  return record.in_line_since() != 0 ? Time(record.in_line_since()) : eligible_at();
}

// A job's parts are in the order of its needs.
const pb::JobRecord::Needs& Job::needs_of(int part) const {
  auto before = static_cast<unsigned>(part);
  for (const pb::JobRecord::Needs& needs : record.needs()) {
    const unsigned nodes = std::max(needs.nodes(), 1U);
    if (before < nodes || needs.divisible()) return needs;
    before -= nodes;
  }
  return pb::JobRecord::Needs::default_instance();
}

unsigned Job::slots_of(int part) const {
  const unsigned ranks = needs_of(part).ranks();
  return ranks > 0 ? ranks : parts()[part].demand().cpus();
}

bool Job::ends_for_good() const {
  const pb::JobRecord::Attempt& attempt = record.attempt();
  return record.deleted() ||
         (attempt.has_verdict() && attempt.verdict().outcome() == pb::RunReport::FINISHED);
}

char Job::state() const {
  if (is_complete()) return 'C';
  if (is_waiting() && (!record.holds().empty() || awaits_others())) return 'H';
  if (is_waiting()) return is_early ? 'W' : 'Q';
  if (record.deleted() || record.attempt().has_verdict()) return 'E';
  return is_stopped() ? 'S' : 'R';
}

std::string exec_host_of(const Part& part) {
  if (!part.exec_hosts().empty()) return part.exec_hosts();
  const auto cpus = wire::cpus_of(part.report());
  return fmt::format("{}/{}", part.exec_host(), cpus.empty() ? "0" : format_cpu_list(cpus));
}

std::string exec_host_of(const Job& job) {
  std::vector<std::string> hosts;
  for (const Part& part : job.parts()) {
    if (!part.is_retired()) hosts.push_back(exec_host_of(part));
  }
  return join(hosts, "+");
}

scheduler::Shape shape_of(const pb::JobRecord& record) {
  scheduler::Shape shape{record.queue(), {}, !record.rerunnable() && !record.may_be_ended()};
  for (const pb::JobRecord::Needs& needs : record.needs()) {
    shape.parts.push_back({.nodes = std::max(needs.nodes(), 1U),
                           .demand = wire::to_model(needs.demand()),
                           .required = {needs.required().begin(), needs.required().end()},
                           .excluded = {needs.excluded().begin(), needs.excluded().end()},
                           .divisible = needs.divisible()});
  }
  for (const pb::JobRecord::Licence& licence : record.licences())
    shape.licences[licence.name()] = licence.count();
  shape.user = record.user();
  shape.group = record.group();
  shape.walltime = Seconds(record.walltime_s());
  shape.never_preempted = record.never_preempted();
  shape.image = record.image();
  shape.booked_for = Time(record.booked_for());
  shape.tenant = record.tenant();
  shape.reach = static_cast<scheduler::Reach>(record.reach());
  // Neither terminals nor tickets travel.
  if (record.is_interactive() || record.has_ticket()) shape.reach = scheduler::Reach::home;
  if (const pb::JobRecord::InCluster& place = record.cluster(); place.holds_nodes())
    shape.cluster = {place.is_sealed(), place.needs_trunk(), place.volume_store()};
  return shape;
}

ResourceList resources_of(const pb::JobOptions& options) {
  ResourceList resources;
  for (const pb::Variable& resource : options.resources())
    resources[resource.name()] = resource.value();
  return resources;
}

}  // namespace sublet::server
