#include "server-integration/batch/settings.hpp"

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "server-integration/batch/attribute_tables.hpp"

namespace sublet::server {
namespace {

using Objects = std::map<std::string, Attributes>;

const Attributes& find_or(const Objects& objects, const std::string& name,
                          const Attributes& unset) {
  const auto found = objects.find(name);
  return found == objects.end() ? unset : found->second;
}

void save(const Objects& objects,
          google::protobuf::RepeatedPtrField<pb::ServerRecord::Object>& stored,
          bool even_if_empty) {
  for (const auto& [name, attributes] : objects) {
    if (attributes.empty() && !even_if_empty) continue;
    pb::ServerRecord::Object& object = *stored.Add();
    object.set_name(name);
    attributes.save(*object.mutable_attributes());
  }
}

template <class Queues>
auto& find_queue(Queues& queues, const std::string& name) {
  if (const auto found = queues.find(name); found != queues.end()) return found->second;
  std::vector<std::string> names;
  names.reserve(queues.size());
  for (const auto& [known, attributes] : queues) names.push_back(known);
  fail(Fault::unknown_queue, "there is no queue '{}'; the queues are: {}", printable(name),
       join(names, ", "));
}

}  // namespace

Settings::Settings(const Circumstances& circumstances) : Settings({}, circumstances) {
  name = circumstances.name;
  Attributes& batch = create_queue("batch");
  batch.assign("enabled", "True");
  batch.assign("started", "True");
  server.assign("default_queue", "batch");
}

Settings::Settings(const pb::ServerRecord& record, const Circumstances& circumstances)
    : name(record.name()),
      starter(circumstances.starter),
      networked(circumstances.networked),
      server(server_attributes()) {
  server.load(record.attributes());
  for (const auto& stored : record.queues()) create_queue(stored.name()).load(stored.attributes());
  for (const auto& stored : record.hosts()) host(stored.name()).load(stored.attributes());
  for (const auto& stored : record.nodes()) node(stored.name()).load(stored.attributes());
  windows.assign(record.windows().begin(), record.windows().end());
}

pb::ServerRecord Settings::to_record() const {
  pb::ServerRecord record;
  record.set_name(name);
  server.save(*record.mutable_attributes());
  save(queues, *record.mutable_queues(), true);
  save(hosts, *record.mutable_hosts(), false);
  save(nodes, *record.mutable_nodes(), false);
  record.mutable_windows()->Assign(windows.begin(), windows.end());
  return record;
}

Attributes& Settings::create_queue(const std::string& queue_name) {
  check_queue_name(queue_name);
  const auto [entry, added] = queues.try_emplace(queue_name, queue_attributes());
  if (!added) fail(Fault::queue_exists, "there is a queue {} already", queue_name);
  return entry->second;
}

Attributes& Settings::queue(const std::string& queue_name) {
  return find_queue(queues, queue_name);
}

const Attributes& Settings::queue(const std::string& queue_name) const {
  return find_queue(queues, queue_name);
}

Attributes& Settings::host(const std::string& host_name) {
  return hosts.try_emplace(host_name, host_attributes()).first->second;
}

const Attributes& Settings::host(const std::string& host_name) const {
  static const Attributes unset(host_attributes());
  return find_or(hosts, host_name, unset);
}

Attributes& Settings::node(const std::string& node_name) {
  return nodes.try_emplace(node_name, node_attributes()).first->second;
}

const Attributes& Settings::node(const std::string& node_name) const {
  static const Attributes unset(node_attributes());
  return find_or(nodes, node_name, unset);
}

std::map<std::string, std::string> Settings::owning_queues() const {
  std::map<std::string, std::string> owning;
  for (const auto& [queue_name, attributes] : queues) {
    for (const std::string& owned : attributes.list("owned_hosts")) {
      const auto [entry, added] = owning.emplace(owned, queue_name);
      if (added) continue;
      fail(Fault::bad_value,
           "owned_hosts: {} would belong to both {} and {}; take it from its present owner first",
           owned, entry->second, queue_name);
    }
  }
  return owning;
}

std::vector<std::string> Settings::licences() const {
  std::vector<std::string> names;
  for (const auto& [licence, count] : server.resources("resources_available"))
    names.push_back(licence);
  return names;
}

std::string Settings::job_id(JobNumber number) const {
  return fmt::format("{}.{}", job_label(number), name);
}

std::string Settings::job_id(const pb::JobRecord& job) const {
  return job.has_array() ? fmt::format("{}[].{}", job.number(), name) : job_id(job.number());
}

}  // namespace sublet::server
