#include "server-integration/views/cluster_views.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/model/text.hpp"
#include "common/model/version.hpp"
#include "server-integration/batch/manage_nodes.hpp"
#include "server-integration/views/attribute_list.hpp"
#include "server-integration/views/states.hpp"

namespace sublet::server {
namespace {

constexpr int hosts_in_a_page = 64;

void add_counts(AttributeList& list, Census::Counts counts) {
  std::uint64_t total = 0;
  for (const auto& [state, count] : counts) total += count;
  list.add("total_jobs", std::to_string(total));
  list.add("state_count",
           fmt::format("Transit:0 Queued:{} Held:{} Waiting:{} Running:{} Exiting:{} Complete:{} ",
                       counts['Q'], counts['H'], counts['W'], counts['R'] + counts['S'],
                       counts['E'], counts['C']));
}

pb::Objects::Object& add_object(pb::Objects& objects, const std::string& name) {
  pb::Objects::Object& object = *objects.add_objects();
  object.set_name(name);
  return object;
}

void add_licences(AttributeList& list, const Batch& batch) {
  for (const auto& [name, licence] : batch.cluster().licences) {
    list.add("resources_assigned." + name,
             std::to_string(batch.cluster().running.of_licence(name)));
    if (licence.usable && batch.probe().figures.contains(name))
      list.add("resources_outside." + name, std::to_string(licence.total - *licence.usable));
  }
  if (batch.settings().server.text("licence_probe").empty()) return;
  list.add("licence_probe_status",
           batch.probe().status.empty() ? "running for the first time" : batch.probe().status);
}

void add_server(pb::Objects& objects, const Batch& batch) {
  const Settings& settings = batch.settings();
  auto& attributes = *add_object(objects, settings.name).mutable_attributes();
  AttributeList list(attributes);
  list.add("server_state", settings.server.flag("scheduling") ? "Active" : "Idle");
  add_counts(list, StateCounts(batch).of(""));
  settings.server.show(attributes);
  add_licences(list, batch);
  list.add("pbs_version", fmt::format("sublet-{}", version()));
  list.add("next_job_number", std::to_string(batch.counters().next_job));
}

void add_queue(pb::Objects& objects, const Batch& batch, const std::string& name,
               const StateCounts& counts) {
  auto& attributes = *add_object(objects, name).mutable_attributes();
  batch.settings().queue(name).show(attributes);
  AttributeList list(attributes);
  add_counts(list, counts.of(name));
}

struct Tenant {
  const Job& job;
  const Part& part;
};

std::vector<Tenant> jobs_on(const Batch& batch, NodeRef node) {
  std::vector<Tenant> tenants;
  for (const auto& [number, index] : node.host.parts) {
    const Job& job = batch.jobs().at(number);
    if (job.parts()[index].node() == node.description().name() && !job.is_members())
      tenants.push_back({job, job.parts()[index]});
  }
  return tenants;
}

// The word that TORQUE's clients expect: only a `free` node takes a job now.
std::string_view torque_state(const Batch& batch, NodeRef node) {
  const HostLoad& load = batch.cluster().hosts.at(node.host.name()).load;
  const auto in_the_way = obstacle(load, node.slot, Demand{});
  if (!in_the_way) return "free";
  if (in_the_way == Obstacle::down) return load.slots[node.slot].closed ? "down,offline" : "down";
  if (load.slots[node.slot].closed) return "offline";
  const bool is_full = in_the_way == Obstacle::cpus || in_the_way == Obstacle::exclusive;
  return is_full && load.slots[node.slot].jobs > 0 ? "job-exclusive" : "busy";
}

std::string note_on(const Batch& batch, NodeRef node) {
  const auto closed = batch.cluster().hosts.at(node.host.name()).load.slots[node.slot].closed;
  const std::string_view note =
      batch.node_setting(node.host.name(), node.description().name(), "note");
  if (!note.empty()) return std::string(note);
  if (closed == Obstacle::drained && node.host.power.is_retiring) return "its pool has changed";
  if (closed == Obstacle::drained)
    return std::string(batch.settings().host(node.host.name()).text("note"));
  if (closed == Obstacle::unhealthy) return "its health check fails: " + node.host.gauges.illness();
  if (closed && node.report().note().empty()) return "its owner has stopped lending it";
  return node.report().note();
}

// Commas and semicolons separate the fields of gpu_status.
std::string as_field(std::string_view text) {
  std::string field(text);
  std::ranges::replace_if(field, [](char c) { return c == ',' || c == ';'; }, ' ');
  return field;
}

// A slot shows all of its host's cards, whichever slot their jobs are in.
std::string gpu_status(const Batch& batch, const HostState& host) {
  const std::map<unsigned, JobNumber> holders = card_holders(batch, host);
  std::vector<std::string> cards;
  for (int index = 0; index < host.description.cards_size(); ++index) {
    const pb::Card& card = host.description.cards(index);
    const std::string_view trouble = host.trouble_with(index);
    const auto holder = holders.find(index);
    std::string_view state = holder == holders.end() ? "Unallocated" : "Exclusive";
    if (!trouble.empty() || !host.connected) state = "Unavailable";
    std::string& text =
        cards.emplace_back(fmt::format("gpu[{}]=gpu_id={};gpu_product_name={}", index,
                                       as_field(card.uuid()), as_field(card.model())));
    if (card.memory() > 0) text += fmt::format(";gpu_memory_total={} MB", card.memory() / mebibyte);
    text += fmt::format(";gpu_state={}", state);
    if (holder != holders.end()) text += ";gpu_job=" + batch.settings().job_id(holder->second);
    if (!trouble.empty()) text += ";gpu_trouble=" + as_field(trouble);
  }
  return join(cards, ",");
}

// With those of the image that it runs.
std::vector<std::string> properties_of(const Batch& batch, NodeRef node) {
  const std::vector<std::string> own = batch.properties_of(node.host.name(), node.description());
  std::vector<std::string> properties = own;
  for (const scheduler::ImageView& image : batch.cluster().images) {
    if (image.name != node.report().image().name()) continue;
    for (const std::string& word : image.properties) {
      if (std::ranges::count(own, word) == 0) properties.push_back(word);
    }
  }
  return properties;
}

void add_node(pb::Objects& objects, const Batch& batch, NodeRef node) {
  const pb::HostDescription& host = node.host.description;
  const pb::SlotDescription& slot = node.description();
  std::vector<std::string> jobs;
  std::string admin_job;
  for (const auto& [job, part] : jobs_on(batch, node)) {
    const auto cpus = wire::cpus_of(part.report());
    if (part.demand().admin()) admin_job = batch.settings().job_id(job.number());
    if (!cpus.empty() && !part.demand().admin())
      jobs.push_back(
          fmt::format("{}/{}", format_cpu_list(cpus), batch.settings().job_id(job.number())));
  }
  auto& attributes = *add_object(objects, slot.name()).mutable_attributes();
  AttributeList list(attributes);
  list.add("state", torque_state(batch, node));
  const scheduler::HostView& view = batch.cluster().hosts.at(host.name());
  const Power power = node.host.power.state;
  list.add("power_state", power == Power::on || power == Power::starting ? "Running" : "Shutdown");
  list.add("np", std::to_string(view.load.cpus));
  list.add("properties", join(properties_of(batch, node), ","));
  list.add("ntype", "cluster");
  list.add("jobs", join(jobs, ","));
  list.add("admin_job", admin_job);
  list.add("status",
           fmt::format("opsys=linux,ncpus={},physmem={}kb", host.cpus(), host.memory() / kibibyte));
  list.add("note", note_on(batch, node));
  if (std::ranges::count(slot.properties(), "no_gpus") == 0) {
    list.add_count("gpus", view.cards);
    list.add("gpu_status", gpu_status(batch, node.host));
  }
  if (host.scratch() > 0) {
    list.add("resources_total.scratch", fmt::format("{}kb", host.scratch() / kibibyte));
    list.add("resources_available.scratch",
             fmt::format("{}kb", node.host.gauges.scratch() / kibibyte));
  }
  list.add("queue", batch.queue_of(host.name(), slot));
  list.add("host", host.name());
  list.add("tenant", host.tenant());
  list.add("slot_state", node.report().state());
  list.add("slot_priority", slot.priority());
  list.add("slot_driver", slot.driver());
  list.add("slot_preempt", slot.preempt());
  if (slot.bootable()) list.add_flag("slot_bootable", true);
  list.add("slot_image", node.report().image().name());
  if (slot.pool() != name_of(Pool::none)) list.add("slot_pool", slot.pool());
  if (const auto& booking = batch.cluster().hosts.at(host.name()).booking;
      booking && std::cmp_equal(booking->slot, node.slot))
    list.add("reserved_for", batch.settings().job_id(booking->job));
  if (!slot.ip().empty()) list.add("address", slot.address());
  for (const char* flag : {"no_multinode_jobs", "admin_slot_enabled"})
    list.add(flag, batch.node_setting(host.name(), slot.name(), flag));
}

void add_absent_node(pb::Objects& objects, const Settings& settings, const std::string& name) {
  const Attributes& node = settings.node(name);
  AttributeList list(*add_object(objects, name).mutable_attributes());
  list.add("state", node.text("state").empty() ? "down" : "down,offline");
  list.add("np", std::to_string(std::max<std::int64_t>(node.number("np"), 1)));
  for (const char* attribute : {"properties", "ntype", "gpus", "queue"})
    list.add(attribute, node.text(attribute));
  list.add("note", node.text("note").empty() ? "no slot or host of this name has joined"
                                             : node.text("note"));
}

void add_slot_status(pb::ClusterStatus::Slot& slot, const Batch& batch, NodeRef node,
                     const Caller& caller) {
  const Settings& settings = batch.settings();
  const bool sees_all = sees_all_jobs(settings, caller);
  *slot.mutable_report() = node.report();
  for (const auto& [job, part] : jobs_on(batch, node)) {
    pb::ClusterStatus::Job& shown = *slot.add_jobs();
    shown.set_id(settings.job_id(job.number()));
    if (sees_all || job.record.uid() == caller.uid) shown.set_user(job.record.user());
    shown.set_state(std::string{shown_state(batch, job)});
    shown.set_cpus(part.demand().cpus());
    shown.set_memory(part.demand().memory());
    if (!shown.user().empty() || !part.image().untrusted()) shown.set_image(part.image().name());
    shown.set_own_slot(part.own_slot());
  }
}

auto page_of_hosts(const Batch& batch, std::string* cursor) {
  const auto& hosts = batch.hosts();
  if (cursor == nullptr) return std::ranges::subrange(hosts.begin(), hosts.end());
  const auto first = hosts.lower_bound(*cursor);
  const auto last = std::ranges::next(first, hosts_in_a_page, hosts.end());
  *cursor = last == hosts.end() ? "" : last->first;
  return std::ranges::subrange(first, last);
}

// Those that may have a node of this name, which is not a node's own.
auto hosts_for(const Batch& batch, const std::string& name, std::string* cursor) {
  const auto host = batch.hosts().find(name);
  if (host != batch.hosts().end()) return std::ranges::subrange(host, std::next(host));
  return page_of_hosts(batch, name.empty() ? cursor : nullptr);
}

// The names in exec_host and in node files stand for the slots that answer to them.
void add_nodes_named(pb::Objects& objects, const Batch& batch, const std::string& name,
                     std::string* cursor) {
  if (const auto node = batch.node_named(name)) return add_node(objects, batch, *node);
  for (const auto& [host_name, host] : hosts_for(batch, name, cursor)) {
    for (int slot = 0; slot < host.description.slots_size(); ++slot) {
      if (name.empty() || name == host_name || name == host.description.slots(slot).address())
        add_node(objects, batch, {host, slot});
    }
  }
  if (cursor != nullptr && !cursor->empty()) return;
  for (const std::string& absent : absent_nodes(batch)) {
    if (name.empty() || name == absent) add_absent_node(objects, batch.settings(), absent);
  }
  if (objects.objects().empty() && !name.empty()) batch.find_node(name);
}

}  // namespace

std::map<unsigned, JobNumber> card_holders(const Batch& batch, const HostState& host) {
  std::map<unsigned, JobNumber> holders;
  for (const auto& [number, index] : host.parts) {
    const pb::RunReport& report = batch.jobs().at(number).parts()[index].report();
    if (report.cards_parked()) continue;
    for (const unsigned card : report.cards()) holders[card] = number;
  }
  return holders;
}

pb::Objects list_objects(const Batch& batch, pb::Manage::Kind kind, const std::string& name,
                         std::string* cursor) {
  pb::Objects objects;
  if (kind == pb::Manage::SERVER) {
    add_server(objects, batch);
  } else if (kind == pb::Manage::QUEUE && !name.empty()) {
    add_queue(objects, batch, name, StateCounts(batch));
  } else if (kind == pb::Manage::QUEUE) {
    const StateCounts counts(batch);
    for (const auto& [queue, attributes] : batch.settings().queues)
      add_queue(objects, batch, queue, counts);
  } else {
    add_nodes_named(objects, batch, name, cursor);
  }
  return objects;
}

// The last page has the settings of names that are no node's.
pb::Objects list_node_settings(const Batch& batch, const std::string& name, std::string* cursor) {
  pb::Objects objects;
  std::set<std::string> names;
  const pb::Objects nodes = list_objects(batch, pb::Manage::NODE, name, cursor);
  for (const auto& node : nodes.objects()) names.insert(node.name());
  for (const auto& [known, attributes] : batch.settings().nodes) {
    if (cursor != nullptr && !cursor->empty()) break;
    if (name.empty() ? !batch.node_named(known) : name == known) names.insert(known);
  }
  for (const std::string& each : names)
    batch.settings().node(each).show(*add_object(objects, each).mutable_attributes());
  return objects;
}

pb::ClusterStatus cluster_status(const Batch& batch, const Caller& caller, std::string* cursor) {
  pb::ClusterStatus status;
  if (cursor == nullptr || cursor->empty()) {
    status.set_server(batch.settings().name);
    auto counts = StateCounts(batch).of("");
    status.set_queued_jobs(counts['Q']);
    status.set_held_jobs(counts['H']);
  }
  for (const auto& [name, host] : page_of_hosts(batch, cursor)) {
    if (!host.is_site()) *status.add_hosts() = host_status(batch, host, caller);
  }
  return status;
}

pb::ClusterStatus::Host host_status(const Batch& batch, const HostState& host,
                                    const Caller& caller) {
  pb::ClusterStatus::Host shown;
  *shown.mutable_description() = host.description;
  shown.set_connected(host.connected);
  if (host.is_switched()) shown.set_power(std::string(power_name(host.power.state)));
  *shown.mutable_gauges() = host.gauges;
  *shown.mutable_owners() = host.owners;
  *shown.mutable_reclaims() = host.reclaims.claims();
  const Attributes& policy = batch.settings().host(host.name());
  shown.set_drained(policy.flag("drained"));
  shown.set_note(std::string(policy.text("note")));
  shown.set_lending_stopped(policy.flag("lending_stopped"));
  shown.set_revoked(policy.flag("revoked"));
  for (int slot = 0; slot < host.description.slots_size(); ++slot) {
    shown.mutable_description()->mutable_slots(slot)->set_queue(
        batch.queue_of(host.name(), host.description.slots(slot)));
    add_slot_status(*shown.add_slots(), batch, {host, slot}, caller);
  }
  return shown;
}

}  // namespace sublet::server
