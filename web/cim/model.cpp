#include "web/cim/model.hpp"

#include <algorithm>

#include "common/model/job.hpp"
#include "common/model/resources.hpp"
#include "common/model/text.hpp"
#include "web/surveyor.hpp"

namespace sublet::web::cim {
namespace {

using Counts = std::map<std::string, std::uint64_t>;

constexpr const char* placed_states = "RSE";
constexpr std::string_view resource_prefix = "Resource_List.";

std::string text_in(const Json& attributes, const std::string& name) {
  const auto found = attributes.find(name);
  return found != attributes.end() && found->is_string() ? found->get<std::string>() : "";
}

template <class Parse>
Json parsed(const Json& attributes, const std::string& name, const Parse& parse) {
  const std::string text = text_in(attributes, name);
  return text.empty() ? Json() : Json(parse(text));
}

std::int64_t seconds_in(const std::string& text) { return parse_duration(text).count(); }
Bytes kibibytes_in(const std::string& text) { return parse_size(text) / kibibyte; }
std::int64_t number_in(const std::string& text) { return parse_signed(text).value_or(0); }

bool is_placed(const pb::JobSummary& job) {
  return job.state().find_first_of(placed_states) != std::string::npos;
}

// Assigned is what jobs or an owner have, and available what a job could have now.
Json amounts_of(std::span<const pb::Survey::Host* const> hosts) {
  Totals all;
  for (const pb::Survey::Host* host : hosts) all.add(*host);
  const auto& held = all.hosts_by_holder;
  const auto assigned = held[pb::Survey::OWNER] + held[pb::Survey::GUESTS] + held[pb::Survey::JOBS];
  return {{"NumberOfAvailableHosts", held[pb::Survey::IDLE]},
          {"NumberOfAssignedHosts", assigned},
          {"MaxNumberOfAssignableHosts", held[pb::Survey::IDLE] + assigned},
          {"MaxNumberOfCapableHosts", all.hosts},
          {"NumberOfAvailableCPUs", all.free_cpus},
          {"NumberOfAssignedCPUs", all.cpus - all.free_cpus - all.unavailable_cpus},
          {"MaxNumberOfAssignableCPUs", all.cpus - all.unavailable_cpus},
          {"MaxNumberOfCapableCPUs", all.cpus}};
}

Json job_counts(Counts by_state) {
  const auto waiting = by_state["Q"] + by_state["W"];
  const auto running = by_state["R"] + by_state["S"];
  return {{"NumberOfJobs", waiting + running + by_state["H"] + by_state["E"]},
          {"NumberOfJobsQueues", waiting},
          {"NumberOfJobsHeld", by_state["H"]},
          {"NumberOfJobsRunning", running},
          {"NumberOfJobsExiting", by_state["E"]}};
}

// Of all queues, without a name.
Json job_counts(const pb::Tallies& tallies, const std::string& queue) {
  Counts counts;
  for (const auto& [name, jobs] : tallies.jobs()) {
    for (const auto& [state, count] : jobs.by_state())
      counts[state] += queue.empty() || queue == name ? count : 0;
  }
  return job_counts(std::move(counts));
}

template <class Map>
std::vector<Name> names_in(Kind kind, const Map& map) {
  std::vector<Name> names;
  names.reserve(map.size());
  for (const auto& entry : map) names.push_back({kind, entry.first});
  return names;
}

}  // namespace

void Model::load_hosts() {
  if (survey_) return;
  for (const Host& host : survey_.emplace(take_survey(session_, true)).hosts()) {
    hosts_[host.name()] = &host;
    for (const std::string& slot : host.slots()) hosts_by_slot_[slot] = host.name();
    for (const std::string& property : host.properties()) resources_[property].push_back(&host);
  }
}

// A finished job has left the cluster.
void Model::load_jobs(const std::string& id, const std::string& states) {
  if (loaded_states_.contains("") || (id.empty() && !loaded_states_.insert(states).second)) return;
  pb::Request request;
  pb::ListJobs& query = *request.mutable_list_jobs();
  query.set_full(true);
  query.set_wide(true);
  query.set_job(id);
  query.set_states(states.empty() ? "QHWRSE" : states);
  do {
    pb::Reply reply = session_.ask(request);
    for (pb::JobSummary& job : *reply.mutable_jobs()->mutable_jobs()) {
      if (job.state() != "C") jobs_.try_emplace(job.id(), job_of(job));
    }
    if (jobs_.size() > most_jobs)
      fail("this takes a look at more than {} jobs; page through /api/v1/jobs instead", most_jobs);
    query.set_cursor(reply.jobs().cursor());
  } while (query.cursor() != 0);
}

Model::Job Model::job_of(pb::JobSummary summary) {
  load_hosts();
  Job job{.attributes = attributes_as_json(summary.attributes())};
  ResourceList wishes;
  for (const pb::Attribute& attribute : summary.attributes()) {
    if (attribute.name().starts_with(resource_prefix) && !attribute.name().ends_with(".nodect"))
      wishes[attribute.name().substr(resource_prefix.size())] = attribute.value();
  }
  for (const NodeRequest& part : node_requests(wishes)) {
    for (const std::string& word : part.required) {
      if (resources_.contains(word)) job.resources.insert(word);
    }
  }
  const std::string slots = is_placed(summary) ? text_in(job.attributes, "exec_slots") : "";
  for (const std::string_view slot : split(slots, '+')) {
    if (const auto host = hosts_by_slot_.find(std::string(slot)); host != hosts_by_slot_.end())
      job.hosts.insert(host->second);
  }
  summary.clear_attributes();
  job.summary = std::move(summary);
  return job;
}

const std::map<std::string, Model::Job>& Model::jobs() {
  load_jobs("");
  return jobs_;
}

const std::map<std::string, Json>& Model::queues() {
  if (queues_) return *queues_;
  pb::Request request;
  request.mutable_manage()->set_kind(pb::Manage::QUEUE);
  const pb::Reply reply = session_.ask(std::move(request));
  queues_.emplace();
  for (const pb::Objects::Object& queue : reply.objects().objects())
    (*queues_)[queue.name()] = attributes_as_json(queue.attributes());
  return *queues_;
}

std::vector<Name> Model::names(Kind kind) {
  if (kind == Kind::cluster || kind == Kind::scheduler) return {{kind, session_.user.server()}};
  if (kind == Kind::queue) return names_in(kind, queues());
  if (kind == Kind::job) return names_in(kind, jobs());
  load_hosts();
  return kind == Kind::host ? names_in(kind, hosts_) : names_in(kind, resources_);
}

bool Model::exists(const Name& name) {
  if (name.kind != Kind::job) return std::ranges::count(names(name.kind), name) > 0;
  try {
    if (parse_job_reference(name.key) && !jobs_.contains(name.key)) load_jobs(name.key);
  } catch (const Error& error) {
    if (error.fault() != Fault::unknown_job) throw;
  }
  return jobs_.contains(name.key);
}

Json Model::keys_of(const Name& name) {
  const Class& kind = class_of(name.kind);
  Json all{{"SystemCreationClassName", class_of(Kind::cluster).name},
           {"SystemName", session_.user.server()},
           {"QueueCreationClassName", class_of(Kind::queue).name},
           {"QueueName", name.kind == Kind::job ? jobs_.at(name.key).summary.queue() : ""},
           {"CreationClassName", kind.name},
           {kind.own_key, name.key}};
  Json keys;
  for (const Property& property : kind.properties) {
    if (property.is_key) keys[property.name] = all[property.name];
  }
  return keys;
}

Json Model::properties_of(const Name& name) {
  Json known;
  if (name.kind == Kind::cluster) known = of_cluster();
  if (name.kind == Kind::scheduler) known = {{"Address", name.key}, {"Type", "PBS"}};
  if (name.kind == Kind::resource) known = of_resource(name.key);
  if (name.kind == Kind::queue) known = of_queue(name.key);
  if (name.kind == Kind::job) known = of_job(jobs_.at(name.key));
  if (name.kind == Kind::host) {
    load_hosts();
    const Host& host = *hosts_.at(name.key);
    known["NumberOfCPUs"] = host.cpus();
    if (host.cpu_mhz() > 0) known["MaxCPUSpeed"] = host.cpu_mhz();
  }
  known.update(keys_of(name));
  Json properties;
  for (const Property& property : class_of(name.kind).properties)
    properties[property.name] = known[property.name];
  return properties;
}

Json Model::of_cluster() {
  load_hosts();
  Hosts hosts;
  Bytes memory = 0;
  for (const Host& host : survey_->hosts()) {
    hosts.push_back(&host);
    memory += host.memory();
  }
  Json known = amounts_of(hosts);
  const double load = known["NumberOfAssignedCPUs"];
  const double cpus = known["MaxNumberOfCapableCPUs"];
  known.update(job_counts(session_.tallies(), ""));
  known.update({{"NumberOfHosts", hosts.size()},
                {"NumberOfCPUs", known["MaxNumberOfCapableCPUs"]},
                {"SchedulerAddress", session_.user.server()},
                {"PhysicalMemory", memory / kibibyte},
                {"TotalMemory", memory / kibibyte},
                {"Load", load},
                {"PercentLoad", 100 * load / std::max(cpus, 1.0)}});
  return known;
}

Json Model::of_resource(const std::string& name) {
  Counts counts;
  for (const auto& [id, job] : jobs()) counts[job.summary.state()] += job.resources.count(name);
  load_hosts();
  Json known = amounts_of(resources_.at(name));
  known.update(job_counts(std::move(counts)));
  return known;
}

// An owner's queue has its own hosts, and any other those with the properties that it requires.
Model::Hosts Model::hosts_of_queue(const std::string& name) {
  load_hosts();
  const std::string required = text_in(queues().at(name), "required_property");
  Hosts owned;
  Hosts suitable;
  for (const Host& host : survey_->hosts()) {
    const auto has = [&host](std::string_view word) {
      return word.empty() || std::ranges::count(host.properties(), word) > 0;
    };
    if (host.owner() == name) owned.push_back(&host);
    if (std::ranges::all_of(split(required, ','), has)) suitable.push_back(&host);
  }
  return owned.empty() ? suitable : owned;
}

Json Model::of_queue(const std::string& name) {
  const Json& queue = queues().at(name);
  Json known = amounts_of(hosts_of_queue(name));
  known.update(job_counts(session_.tallies(), name));
  known.update({{"Type", text_in(queue, "queue_type")},
                {"Enabled", text_in(queue, "enabled") == "True"},
                {"Started", text_in(queue, "started") == "True"}});
  for (const auto& [bound, list] :
       {std::pair<std::string, std::string>{"", "default"}, {"Min", "min"}, {"Max", "max"}}) {
    const std::string prefix = fmt::format("resources_{}.", list);
    known[bound.empty() ? "WallTime" : bound + "OfWallTime"] =
        parsed(queue, prefix + "walltime", seconds_in);
    known[bound + "NumberOfHosts"] = parsed(queue, prefix + "nodect", number_in);
    known[bound + "NumberOfCPUs"] = parsed(queue, prefix + "ncpus", number_in);
  }
  load_jobs("", placed_states);
  std::set<std::string> hosts;
  std::uint64_t cpus = 0;
  for (const auto& [id, job] : jobs_) {
    if (job.summary.queue() != name || job.hosts.empty()) continue;
    hosts.insert(job.hosts.begin(), job.hosts.end());
    cpus += job.summary.wide().cpus();
  }
  known.update({{"NumberOfAssignedHosts", hosts.size()}, {"NumberOfAssignedCPUs", cpus}});
  return known;
}

Json Model::of_job(const Job& job) const {
  static const std::map<std::string, std::string> states{{"Q", "Queued"},    {"H", "Held"},
                                                         {"W", "Waiting"},   {"R", "Running"},
                                                         {"S", "Suspended"}, {"E", "Exiting"}};
  const Json& facts = job.attributes;
  const pb::JobSummary::Wide& wide = job.summary.wide();
  const auto text = [&facts](const char* name) { return cli::or_null(text_in(facts, name)); };
  Json known{{"ElementName", job.summary.name()},
             {"Owner", text("Job_Owner")},
             {"User", text("euser")},
             {"Group", text("egroup")},
             {"Scheduler", session_.user.server()},
             {"JobStatus", states.at(job.summary.state())},
             {"Priority", parsed(facts, "Priority", number_in)},
             {"TimeSubmitted", facts.value("ctime", Json())},
             {"StartTime", facts.value("start_time", Json())},
             {"CPUTimeUsed", parsed(facts, "resources_used.cput", seconds_in)},
             {"WallTimeUsed", parsed(facts, "resources_used.walltime", seconds_in)},
             {"MemoryUsed", parsed(facts, "resources_used.mem", kibibytes_in)},
             {"TotalMemoryUsed", parsed(facts, "resources_used.vmem", kibibytes_in)},
             {"MaxOfWallTime", parsed(facts, "Resource_List.walltime", seconds_in)},
             {"MaxOfCPUTime", parsed(facts, "Resource_List.cput", seconds_in)},
             {"Checkpoint", text("Checkpoint")},
             {"Rerunable", text_in(facts, "Rerunable") == "True"},
             {"OutputPath", text("Output_Path")},
             {"ErrorPath", text("Error_Path")},
             {"SessionID", parsed(facts, "session_id", number_in)},
             {"VariableList", text("Variable_List")},
             {"NumberOfNodes", wide.nodes()},
             {"ProcsPerNode", wide.cpus() / std::max<std::uint64_t>(wide.nodes(), 1)}};
  const std::int64_t now = std::time(nullptr);
  if (facts.contains("start_time"))
    known["ElapsedTime"] =
        std::max<std::int64_t>(now - facts.at("start_time").get<std::int64_t>(), 0);
  if (facts.contains("Walltime.Remaining"))
    known["UntilTime"] = now + number_in(facts.at("Walltime.Remaining"));
  return known;
}

// Those at the association's first end.
std::vector<Name> Model::partners(const Association& association, const Name& second) {
  const Kind kind = association.ends[0].kind;
  const auto named = [kind](const auto& keys) {
    std::vector<Name> found;
    found.reserve(keys.size());
    for (const std::string& key : keys) found.push_back({kind, key});
    return found;
  };
  if (second.kind == Kind::host && kind == Kind::resource)
    return named(hosts_.at(second.key)->properties());
  if (second.kind != Kind::job || kind == Kind::scheduler) return names(kind);
  const Job& job = jobs_.at(second.key);
  if (kind == Kind::queue) return {{kind, job.summary.queue()}};
  return named(kind == Kind::host ? job.hosts : job.resources);
}

std::vector<Link> Model::links(const Association& association) {
  const bool is_of_running_jobs =
      association.ends[0].kind == Kind::host && association.ends[1].kind == Kind::job;
  if (is_of_running_jobs) load_jobs("", placed_states);
  std::vector<Link> found;
  for (const Name& second :
       is_of_running_jobs ? names_in(Kind::job, jobs_) : names(association.ends[1].kind)) {
    for (const Name& first : partners(association, second)) found.push_back({first, second});
  }
  return found;
}

std::vector<Link> Model::links_of(const Association& association, const Name& name) {
  std::vector<Link> found;
  if (name.kind == association.ends[1].kind) {
    for (const Name& first : partners(association, name)) found.push_back({first, name});
  } else if (name.kind == association.ends[0].kind) {
    found = links(association);
    std::erase_if(found, [&name](const Link& link) { return link[0] != name; });
  }
  return found;
}

}  // namespace sublet::web::cim
