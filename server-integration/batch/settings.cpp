#include "server-integration/batch/settings.hpp"

#include <array>

#include "common/model/error.hpp"
#include "common/model/text.hpp"

namespace sublet::server {
namespace {

using Type = AttributeDefinition::Type;

// Why attributes that TORQUE's sites have set are without effect.
constexpr const char* by_events = "the server and the scheduler act on events, and poll nothing";
constexpr const char* by_login =
    "Kerberos or MUNGE vouch for users; acl_hosts limits their machines";
constexpr const char* by_lease = "host_timeout says how long a silent host is waited for";
constexpr const char* fixed_log = "the log has one level, and is rotated at one size";
constexpr const char* fixed_form = "ids, paths and letters have one form";
constexpr const char* no_moab = "it is for TORQUE's own daemons, or for Moab";
constexpr const char* by_scheduler = "the scheduler packs jobs, and hosts report their hardware";
constexpr const char* at_submission =
    "a job is routed when it is submitted, and moves on as soon as it can";

constexpr auto server_attributes = std::to_array<AttributeDefinition>({
    {"server_state", Type::read_only},
    {"total_jobs", Type::read_only},
    {"state_count", Type::read_only},
    {"pbs_version", Type::read_only},
    {"next_job_number", Type::read_only},
    {"resources_assigned", Type::read_only},
    {"resources_outside", Type::read_only},
    {"licence_probe_status", Type::read_only},
    {"scheduling", Type::flag, "True"},
    {"managers", Type::users},
    {"operators", Type::users},
    {"acl_user_enable", Type::flag},
    {"acl_users", Type::users},
    {"acl_principals", Type::users},
    {"acl_submitters", Type::users},
    {"acl_roots", Type::users},
    {"acl_proxies", Type::users},
    {"acl_host_enable", Type::flag},
    {"acl_hosts", Type::machines},
    {"default_queue", Type::name},
    {"query_other_jobs", Type::flag, "True"},
    {"max_queuable", Type::count},
    {"max_user_queuable", Type::count},
    {"max_running", Type::count},
    {"max_user_run", Type::count},
    {"max_group_run", Type::count},
    {"max_cpus", Type::count},
    {"max_user_cpus", Type::count},
    {"max_group_cpus", Type::count},
    {"max_gpus", Type::count},
    {"max_user_gpus", Type::count},
    {"max_group_gpus", Type::count},
    {"resources_available", Type::licences},
    {"resources_max", Type::resource_limits},
    {"resources_default", Type::resource_defaults},
    {"max_job_array_size", Type::count},
    {"max_slot_limit", Type::positive},
    {"show_preempted_as_running", Type::flag},
    {"mail_from", Type::text},
    {"mail_domain", Type::name},
    {"sendmail_path", Type::command},
    {"keep_completed", Type::count, "300"},
    {"keep_history", Type::count, "604800"},
    {"max_request_rate", Type::positive, "5000"},
    {"kill_delay", Type::count, "2"},
    {"login_shell", Type::flag, "True"},
    {"host_timeout", Type::count, "600"},
    {"relay_port", Type::port, "15502"},
    {"licence_probe", Type::command},
    {"licence_probe_interval", Type::positive, "60"},
    {"licence_probe_timeout", Type::positive, "20"},
    {"licence_checkout_time", Type::count, "120"},
    {"scheduling_policy", Type::policy},
    {"size_weight", Type::policy},
    {"ageing_time", Type::policy},
    {"fairshare_weight", Type::policy},
    {"group_fairshare_weight", Type::policy},
    {"fairshare_half_life", Type::policy},
    {"user_shares", Type::policy},
    {"group_shares", Type::policy},
    {"reservation_depth", Type::policy},
    {"reserve_after", Type::policy},
    {"move_after", Type::policy},
    {"max_weighed_hosts", Type::policy},
    {"max_installing_nodes", Type::policy},
    {"image_quiet_time", Type::policy},
    {"flag_wait_after", Type::count, "604800"},
    {"submit_hook", Type::command},
    {"submit_hook_timeout", Type::positive, "10"},
    {"submit_hook_on_failure", Type::choice, "refuse", "refuse accept"},
    {"job_hook", Type::command},
    {"slot_hook", Type::command},
    {"event_hook_timeout", Type::positive, "30"},
    {"accounting_keep_days", Type::count},
    {"user_images", Type::choice, "approved", "none approved all"},
    {"user_image_quota", Type::size, "10gb"},
    {"max_image_size", Type::size, "32gb"},
    {"max_user_clusters", Type::count, "16"},
    {"network_transport", Type::choice, "vxlan", "vxlan vlan"},
    {"network_ids", Type::network_ids, "3000-3999"},
    {"network_subnet", Type::subnet, "10.213.0.0/22"},
    {"network_nat", Type::flag, "True"},
    {"network_ports", Type::ports, "21000-21999"},
    {"vxlan_port", Type::port, "4789"},
    {"scheduler_iteration", Type::inert, "", by_events},
    {"job_stat_rate", Type::inert, "", by_events},
    {"poll_jobs", Type::inert, "", by_events},
    {"job_start_timeout", Type::inert, "", by_events},
    {"job_force_cancel_time", Type::inert, "", by_events},
    {"timeout_for_job_delete", Type::inert, "", by_events},
    {"timeout_for_job_requeue", Type::inert, "", by_events},
    {"job_nanny", Type::inert, "", by_events},
    {"submit_hosts", Type::inert, "", by_login},
    {"allow_node_submit", Type::inert, "", by_login},
    {"allow_proxy_user", Type::inert, "", by_login},
    {"authorized_users", Type::inert, "", by_login},
    {"node_submit_exceptions", Type::inert, "", by_login},
    {"acl_logic_or", Type::inert, "", by_login},
    {"acl_group_sloppy", Type::inert, "", by_login},
    {"node_check_rate", Type::inert, "", by_lease},
    {"node_ping_rate", Type::inert, "", by_lease},
    {"tcp_timeout", Type::inert, "", by_lease},
    {"tcp_incoming_timeout", Type::inert, "", by_lease},
    {"mom_job_sync", Type::inert, "", by_lease},
    {"down_on_error", Type::inert, "", by_lease},
    {"log_events", Type::inert, "", fixed_log},
    {"log_level", Type::inert, "", fixed_log},
    {"log_file_max_size", Type::inert, "", fixed_log},
    {"log_file_roll_depth", Type::inert, "", fixed_log},
    {"log_keep_days", Type::inert, "", fixed_log},
    {"record_job_info", Type::inert, "", fixed_log},
    {"record_job_script", Type::inert, "", fixed_log},
    {"job_log_keep_days", Type::inert, "", fixed_log},
    {"display_job_server_suffix", Type::inert, "", fixed_form},
    {"job_suffix_alias", Type::inert, "", fixed_form},
    {"server_name", Type::inert, "", fixed_form},
    {"mail_subject_fmt", Type::inert, "", fixed_form},
    {"mail_body_fmt", Type::inert, "", fixed_form},
    {"email_batch_seconds", Type::inert, "", fixed_form},
    {"no_mail_force", Type::inert, "", fixed_form},
    {"note_append_on_error", Type::inert, "", fixed_form},
    {"moab_array_compatible", Type::inert, "", no_moab},
    {"max_threads", Type::inert, "", no_moab},
    {"min_threads", Type::inert, "", no_moab},
    {"thread_idle_seconds", Type::inert, "", no_moab},
    {"use_jobs_subdirs", Type::inert, "", no_moab},
    {"clone_batch_size", Type::inert, "", no_moab},
    {"clone_batch_delay", Type::inert, "", no_moab},
    {"idle_slot_limit", Type::inert, "", no_moab},
    {"legacy_vmem", Type::inert, "", no_moab},
    {"cgroup_per_task", Type::inert, "", no_moab},
    {"node_pack", Type::inert, "", by_scheduler},
    {"auto_node_np", Type::inert, "", by_scheduler},
    {"np_default", Type::inert, "", by_scheduler},
    {"default_node", Type::inert, "", by_scheduler},
    {"nppcu", Type::inert, "", by_scheduler},

});

constexpr auto queue_attributes = std::to_array<AttributeDefinition>({
    {"total_jobs", Type::read_only},
    {"state_count", Type::read_only},
    {"queue_type", Type::queue_type, "Execution"},
    {"Priority", Type::integer},
    {"acl_user_enable", Type::flag},
    {"acl_users", Type::users},
    {"acl_group_enable", Type::flag},
    {"acl_groups", Type::names},
    {"acl_logic_or", Type::flag},
    {"acl_host_enable", Type::flag},
    {"acl_hosts", Type::machines},
    {"owned_hosts", Type::names},
    {"required_property", Type::names},
    {"admin_queue", Type::flag},
    {"route_destinations", Type::names},
    {"from_route_only", Type::flag},
    {"disallowed_types", Type::job_types},
    {"kill_delay", Type::count},
    {"max_queuable", Type::count},
    {"max_user_queuable", Type::count},
    {"max_running", Type::count},
    {"max_user_run", Type::count},
    {"max_group_run", Type::count},
    {"max_cpus", Type::count},
    {"max_user_cpus", Type::count},
    {"max_group_cpus", Type::count},
    {"max_gpus", Type::count},
    {"max_user_gpus", Type::count},
    {"max_group_gpus", Type::count},
    {"resources_max", Type::resource_limits},
    {"resources_min", Type::resource_limits},
    {"resources_default", Type::resource_defaults},
    {"keep_completed", Type::inert, "", "the server's holds for every queue"},
    {"acl_group_sloppy", Type::inert, "", "any of a user's groups counts"},
    {"route_held_jobs", Type::inert, "", at_submission},
    {"route_waiting_events", Type::inert, "", at_submission},
    {"route_retry_time", Type::inert, "", at_submission},
    {"route_lifetime", Type::inert, "", at_submission},
    {"is_transit", Type::inert, "", no_moab},
    {"ghost_queue", Type::inert, "", no_moab},
    {"max_report", Type::inert, "", no_moab},
    {"enabled", Type::flag, "False"},
    {"started", Type::flag, "False"},
});

// Set by `sublet host`.
constexpr auto host_attributes = std::to_array<AttributeDefinition>({
    {"drained", Type::flag},
    {"note", Type::text},
    {"lending_stopped", Type::flag},
    {"revoked", Type::flag},
});

constexpr auto node_attributes = std::to_array<AttributeDefinition>({
    {"state", Type::node_state},
    {"np", Type::positive},
    {"gpus", Type::count},
    {"properties", Type::names},
    {"ntype", Type::choice, "", "cluster"},  // set for one that a manager has created
    {"note", Type::text},
    {"queue", Type::name},
    {"no_multinode_jobs", Type::flag},
    {"admin_slot_enabled", Type::flag},
    {"power_state", Type::inert, "", no_moab},
    {"mom_service_port", Type::inert, "", no_moab},
    {"mom_manager_port", Type::inert, "", no_moab},
    {"num_node_boards", Type::inert, "", by_scheduler},
    {"numa_board_str", Type::inert, "", by_scheduler},
    {"mics", Type::inert, "", by_scheduler},

});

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
      server(server_attributes) {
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
  const auto [entry, added] = queues.try_emplace(queue_name, queue_attributes);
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
  return hosts.try_emplace(host_name, host_attributes).first->second;
}

const Attributes& Settings::host(const std::string& host_name) const {
  static const Attributes unset(host_attributes);
  return find_or(hosts, host_name, unset);
}

Attributes& Settings::node(const std::string& node_name) {
  return nodes.try_emplace(node_name, node_attributes).first->second;
}

const Attributes& Settings::node(const std::string& node_name) const {
  static const Attributes unset(node_attributes);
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
