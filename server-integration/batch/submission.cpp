#include "server-integration/batch/submission.hpp"

#include <algorithm>

#include "common/model/error.hpp"
#include "common/model/text.hpp"
#include "scheduler-hooks/quotas.hpp"
#include "scheduler-hooks/reasons.hpp"
#include "server-integration/batch/job_paths.hpp"
#include "server-integration/batch/submission_checks.hpp"

namespace sublet::server {
namespace {

// Each of an altered array's tasks has a copy.
constexpr Bytes largest_altered_array = 16 * kibibyte;
// Each is a line of the node file. A host hangs up on an order that outgrows a message, and gets it
// again when it comes back.
constexpr std::uint64_t most_ranks_without_cpu = 16'384;

void check_caller(const Caller& caller, const Settings& settings) {
  check_submitter(settings, caller);
  if (caller.uid == 0 && !allows_root(settings, caller)) {
    fail(Fault::bad_user,
         "root may not run jobs here; submit as a user, or run: qmgr -c 'set server acl_roots += "
         "root'");
  }
  if (settings.starter != 0 && caller.uid != settings.starter) {
    fail(Fault::bad_user, "this cluster was not started by root, and runs only its starter's jobs");
  }
}

// `-u ann@head,bob` and `-W group_list` name one for each host.
std::string chosen_from(std::string_view choices, std::string_view host) {
  std::string chosen;
  for (const std::string_view choice : split(choices, ',')) {
    const auto parts = split(choice, '@');
    if (parts.size() == 1 ? chosen.empty() : same_host(parts[1], host)) chosen = parts[0];
  }
  return chosen;
}

Caller in_chosen_group(Caller caller, const pb::JobOptions& options, const Settings& settings) {
  const std::string group = chosen_from(options.group_list(), settings.name);
  if (group.empty()) return caller;
  if (std::ranges::count(caller.groups, group) == 0)
    fail(Fault::bad_group, "{} is not in the group {}", printable(caller.name), printable(group));
  caller.group = group;
  return caller;
}

// `-S /bin/zsh@head,/bin/bash` names a shell for one host, and one for the rest.
std::string choose_shell(const std::string& choices, std::string_view host) {
  for (const std::string_view choice : split(choices, ',')) {
    if (!choices.empty()) check_path("Shell_Path_List", std::string(split(choice, '@')[0]));
  }
  return chosen_from(choices, host);
}

std::vector<std::string> warnings_for(const pb::JobOptions& options,
                                      const ResourceList& resources) {
  std::vector<std::string> warnings;
  std::vector<std::string> inert = without_effect(resources);
  if (!options.extension().empty()) inert.emplace_back("-W x");
  if (!inert.empty())
    warnings.push_back(
        fmt::format("stored with the job, but without effect: {}", join(inert, ", ")));
  for (const std::string_view address : split(options.mail_users(), ',')) {
    if (!options.mail_users().empty() && !is_mail_address(trim(address)))
      warnings.push_back(
          fmt::format("no mail will be sent to '{}', which is no address", printable(address)));
  }
  return warnings;
}

void make_admin(std::vector<NodeRequest>& needs) {
  NodeRequest& request = needs[0];
  if (needs.size() > 1 || request.nodes > 1)
    fail(Fault::exceeds_limits,
         "cannot satisfy an admin job on several nodes; submit one for each");
  if (request.demand.gpus > 0 || request.demand.scratch > 0 || request.demand.exclusive) {
    fail(Fault::exceeds_limits,
         "cannot satisfy an admin job's claim: it runs beside the others, so ask for no gpus, "
         "scratch or exclusive node");
  }
  request.demand.admin = true;
  request.divisible = false;
}

void check_ranks(std::span<const NodeRequest> needs) {
  std::uint64_t without_cpu = 0;
  for (const NodeRequest& part : needs)
    without_cpu +=
        std::uint64_t{part.nodes} * (part.ranks - std::min(part.ranks, part.demand.cpus));
  if (without_cpu > most_ranks_without_cpu)
    fail(Fault::bad_value, "Resource_List.select: mpiprocs may exceed ncpus by {} in all",
         most_ranks_without_cpu);
}

std::vector<NodeRequest> needs_of(const ResourceList& resources, const pb::JobOptions& options,
                                  bool is_admin) {
  std::vector<NodeRequest> needs = node_requests(resources);
  check_ranks(needs);
  for (NodeRequest& part : needs) {
    part.demand.exclusive |= options.exclusive();
    if (part.demand.memory == 0 || part.demand.memory >= mebibyte) continue;
    fail(Fault::bad_value,
         "Resource_List.{}: no job starts in {}; a size with no unit is in bytes, so write it "
         "like 500mb",
         part.memory_resource, format_size(part.demand.memory));
  }
  if (is_admin) make_admin(needs);
  return needs;
}

// A bare name is the site's image if there is one, and else the user's own.
std::string image_named_in(const ResourceList& resources, const Caller& caller,
                           const scheduler::ClusterView& cluster) {
  const auto wish = resources.find("image");
  if (wish == resources.end()) return "";
  for (std::string name : {wish->second, caller.name + "/" + wish->second}) {
    if (std::ranges::count(cluster.images, name, &scheduler::ImageView::name) > 0) return name;
  }
  return wish->second;
}

pb::JobRecord record_for(const pb::JobOptions& options, const Caller& caller,
                         std::span<const NodeRequest> requests, const Licences& licences) {
  pb::JobRecord record;
  record.set_uid(caller.uid);
  record.set_user(caller.name);
  record.set_group(caller.group);
  record.set_name(options.name());
  record.set_queue(options.queue());
  record.set_priority(options.priority());
  record.set_is_interactive(options.interaction() != pb::BATCH);
  record.set_rerunnable(!options.not_rerunnable() && !record.is_interactive());
  record.set_not_before(Time(Seconds(options.not_before())).count());
  record.set_mail_points(options.mail_points());
  record.set_proxy(caller.proxy);
  record.set_may_be_ended(options.may_be_ended());
  record.set_never_preempted(options.never_preempted());
  const bool needs_home =
      !options.stage_in().empty() || !options.stage_out().empty() || !options.group_list().empty();
  record.set_reach(needs_home ? pb::JobOptions::HOME : options.reach());
  if (options.hold()) record.set_holds("u");
  record.set_submit_host(caller.host);
  record.set_principal(caller.principal);
  record.set_has_ticket(caller.has_ticket);
  for (const NodeRequest& request : requests) {
    pb::JobRecord::Needs& needs = *record.add_needs();
    *needs.mutable_demand() = wire::to_message(request.demand);
    needs.mutable_required()->Assign(request.required.begin(), request.required.end());
    needs.mutable_excluded()->Assign(request.excluded.begin(), request.excluded.end());
    needs.set_nodes(request.nodes);
    needs.set_divisible(request.divisible);
    needs.set_ranks(request.ranks);
  }
  for (const auto& [name, count] : licences) {
    pb::JobRecord::Licence& licence = *record.add_licences();
    licence.set_name(name);
    licence.set_count(count);
  }
  return record;
}

// Empty for an account that is no tenant's.
std::string tenant_for(const pb::JobOptions& options, const Caller& caller,
                       const Settings& settings) {
  const auto tenant = settings.tenants.find(lower_case(options.account()));
  if (tenant == settings.tenants.end()) return "";
  if (!is_among(tenant->second, caller))
    fail(Fault::unauthorized, "{} is no member of the tenant {}; drop -A, or ask a manager",
         caller.describe(), tenant->first);
  return tenant->first;
}

void make_array(pb::JobRecord& record, const pb::JobOptions& options, const Settings& settings) {
  if (options.array().empty()) return;
  const ArrayRequest request = parse_array_request(options.array());
  const std::string_view most = settings.server.text("max_job_array_size");
  if (request.indices.empty()) fail(Fault::bad_array, "name the indices, as in 1-10%3");
  if (record.is_interactive()) fail(Fault::bad_array, "an array cannot be interactive");
  if (request.indices.size() > parse_unsigned(most).value_or(UINT64_MAX))
    fail(Fault::bad_array, "it has {} tasks, and the server has max_job_array_size = {}",
         request.indices.size(), most);
  check_compact(request.indices);
  pb::JobRecord::Array& array = *record.mutable_array();
  array.set_request(request.indices.text());
  array.set_pending(array.request());
  array.set_size(request.indices.size());
  array.set_limit(allowed_limit(request.limit, settings));
}

// As if the nodes that managers have created had joined, with any amount of memory.
bool fits_absent_nodes(const scheduler::ClusterView& cluster, const scheduler::Shape& shape,
                       const Settings& settings) {
  std::map<std::string, const Attributes*> absent;
  for (const auto& [name, node] : settings.nodes) {
    if (!node.text("ntype").empty() && !cluster.hosts.contains(name)) absent[name] = &node;
  }
  for (auto host = cluster.hosts.begin(); host != cluster.hosts.end() && !absent.empty(); ++host) {
    for (const scheduler::Node& node : host->second.nodes) absent.erase(node.name);
  }
  if (absent.empty()) return false;
  scheduler::ClusterView whole = cluster;
  for (const auto& [name, node] : absent) {
    const auto cpus = static_cast<unsigned>(std::max<std::int64_t>(node->number("np"), 1));
    whole.hosts[name] = {.name = name,
                         .load = {Sharing::split, cpus, Bytes{1} << 50, {{}}},
                         .nodes = {{.name = name,
                                    .queue = std::string(node->text("queue")),
                                    .properties = node->list("properties")}},
                         .cards = static_cast<unsigned>(node->number("gpus"))};
  }
  return !scheduler::why_never_allowed(whole, shape) &&
         !scheduler::why_never(whole, shape, scheduler::Demands::lasting);
}

void check_fits(Submission& submission, const scheduler::ClusterView& cluster,
                const Settings& settings) {
  const scheduler::Shape shape = shape_of(submission.record);
  try {
    check_feasible(cluster, shape);
  } catch (const Error&) {
    if (!fits_absent_nodes(cluster, shape, settings)) throw;
    submission.warnings.emplace_back("the job needs nodes that have not joined yet");
  }
}

// `options` has its queue.
Submission submission_for(const pb::Submit& request, pb::JobOptions options,
                          const ResourceList& resources, const Caller& caller, JobNumber number,
                          const Settings& settings) {
  const std::string user = chosen_from(options.user_list(), settings.name);
  if (!user.empty() && user != caller.name)
    fail(Fault::bad_user, "a job runs as whoever submits it, not as {}; root can use qsub -P",
         printable(user));
  const bool is_admin = settings.queue(options.queue()).flag("admin_queue");
  Submission submission{
      record_for(options, caller, needs_of(resources, options, is_admin), licences_in(resources))};
  submission.record.set_number(number);
  resolve_paths(options, caller, submission.record, settings);
  submission.record.set_request_id(request.request_id());
  submission.record.set_cpu_time_limit_s(requested_amount(resources, "cput").value_or(0));
  submission.record.set_walltime_s(requested_amount(resources, "walltime").value_or(0));
  submission.warnings = warnings_for(options, resources);

  set_resources(options, resources);
  JobContents& contents = submission.contents;
  contents.details.set_shell(choose_shell(options.shell(), settings.name));
  contents.details.set_group(caller.group);
  *contents.details.mutable_options() = std::move(options);
  contents.script = request.script();
  // Not as they came, since fields that we do not know have not been measured.
  for (const pb::Variable& variable : request.environment())
    wire::append(*contents.environment.mutable_variables(), variable.name(), variable.value());
  return submission;
}

}  // namespace

void check_feasible(const scheduler::ClusterView& cluster, const scheduler::Shape& shape) {
  if (const auto never = scheduler::why_never_allowed(cluster, shape))
    fail(Fault::exceeds_limits, "cannot satisfy the request: {}", *never);
  if (const auto never = scheduler::why_never(cluster, shape, scheduler::Demands::lasting))
    fail(Fault::exceeds_limits, "cannot locate feasible nodes: {}", *never);
}

std::uint32_t allowed_limit(std::optional<std::uint32_t> wish, const Settings& settings) {
  const auto most = static_cast<std::uint32_t>(settings.server.number("max_slot_limit"));
  if (most > 0 && wish > most) fail(Fault::bad_array, "the server has max_slot_limit = {}", most);
  return wish.value_or(most);
}

Submission reconsider(const pb::JobRecord& job, const pb::JobDetails& details, const Caller& caller,
                      const Settings& settings, const scheduler::ClusterView& cluster,
                      Reconsideration how) {
  const pb::JobOptions& options = details.options();
  check_options(options);
  ResourceList resources = wished_resources(options, settings);
  if (how.takes_defaults) add_defaults(resources, options.queue(), settings);
  if (how.heeds_limits) check_limits(resources, options.queue(), settings);
  if (how.heeds_limits) check_type(options, settings.queue(options.queue()));
  if (job.has_cluster() && (resources.contains("image") || !licences_in(resources).empty()))
    fail(Fault::bad_value,
         "Resource_List: the image and licences are the whole cluster's, and not a job's");
  const Caller owner{.uid = job.uid(),
                     .name = job.user(),
                     .group = details.group(),
                     .home = caller.uid == job.uid() ? caller.home : ""};
  Submission submission = submission_for({}, options, resources, owner, job.number(), settings);
  submission.record.set_image(image_named_in(resources, owner, cluster));
  if (lower_case(options.account()) == job.tenant()) {
    submission.record.set_tenant(job.tenant());
  } else if (how.changes_account) {
    submission.record.set_tenant(
        tenant_for(options, caller.uid == job.uid() ? caller : owner, settings));
  }
  if (how.must_fit)
    job.has_cluster() ? check_feasible(cluster, shape_of(submission.record))
                      : check_fits(submission, cluster, settings);
  pb::JobOptions& kept = *submission.contents.details.mutable_options();
  kept.clear_depend();
  if (!kept.array().empty() && kept.ByteSizeLong() > largest_altered_array)
    fail(Fault::bad_array, "its options are too long to be changed; submit it anew");
  return submission;
}

std::string cluster_named_in(const pb::JobOptions& options) {
  std::string name;
  for (const pb::Variable& wish : options.resources()) {
    if (lower_case(trim(wish.name())) == "cluster")
      name = canonical_resource(wish.name(), wish.value()).value;
  }
  return name;
}

Submission accept(const pb::Submit& request, const Caller& caller, JobNumber number,
                  const Settings& settings, const scheduler::ClusterView& cluster,
                  Feasibility feasibility, Arrival arrival) {
  check_caller(caller, settings);
  check_request(request);
  pb::JobOptions options = request.options();
  if (is_routing(enter_queue(options, caller, settings, arrival)))
    fail(Fault::bad_value, "queue: {} routes only ordinary jobs; name one of its destinations",
         options.queue());
  ResourceList resources = wished_resources(options, settings);
  add_defaults(resources, options.queue(), settings);
  check_limits(resources, options.queue(), settings);
  Submission submission =
      submission_for(request, std::move(options), resources,
                     in_chosen_group(caller, request.options(), settings), number, settings);
  make_array(submission.record, request.options(), settings);
  submission.record.set_image(image_named_in(resources, caller, cluster));
  submission.record.set_tenant(tenant_for(request.options(), caller, settings));
  if (resources.contains("cluster")) return submission;

  const scheduler::Shape shape = shape_of(submission.record);
  const scheduler::Siting siting(cluster, shape, scheduler::Demands::lasting);
  const bool fits = !scheduler::why_never_allowed(cluster, shape) &&
                    !scheduler::why_never(cluster, shape, siting, scheduler::Demands::lasting);
  if (feasibility == Feasibility::required && !fits) check_fits(submission, cluster, settings);
  if (auto warning = warning_of_unshared(submission.contents.details.options(), siting.parts[0]))
    submission.warnings.push_back(std::move(*warning));
  return submission;
}

// The queue's rules were for the cluster as a whole.
Submission accept_within(const pb::Submit& request, const Caller& caller, JobNumber number,
                         const Settings& settings, const pb::JobRecord& founder,
                         const scheduler::ClusterView& nodes, Feasibility feasibility) {
  if (caller.inside == 0) check_caller(caller, settings);
  check_request(request);
  pb::JobOptions options = request.options();
  if (const std::string_view queue = split(options.queue(), '@')[0];
      !queue.empty() && queue != founder.queue())
    fail(Fault::unknown_queue, "a cluster's jobs are in its own queue, {}; drop -q",
         founder.queue());
  options.set_queue(founder.queue());
  ResourceList resources = wished_resources(options, settings);
  if (resources.contains("image") || !licences_in(resources).empty() || options.never_preempted())
    fail(Fault::bad_value,
         "the image, licences and on_preempt=never are the whole cluster's, and not a job's");
  resources["cluster"] = lower_case(founder.name());

  Submission submission =
      submission_for(request, std::move(options), resources,
                     in_chosen_group(caller, request.options(), settings), number, settings);
  make_array(submission.record, request.options(), settings);
  pb::JobRecord::InCluster& place = *submission.record.mutable_cluster();
  place.set_founder(founder.number());
  place.set_is_sealed(founder.cluster().is_sealed());
  place.set_submitted_inside(caller.inside != 0);
  if (feasibility == Feasibility::required) check_feasible(nodes, shape_of(submission.record));
  if (!place.is_sealed()) return submission;
  submission.record.set_has_ticket(false);  // its root could read it
  if (auto warning = warning_of_sealed(submission.contents.details.options(), caller))
    submission.warnings.push_back(std::move(*warning));
  return submission;
}

}  // namespace sublet::server
