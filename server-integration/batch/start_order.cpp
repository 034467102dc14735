#include "server-integration/batch/start_order.hpp"

#include "common/model/error.hpp"
#include "common/model/stage.hpp"
#include "common/model/text.hpp"
#include "server-integration/clusters/plans.hpp"

namespace sublet::server {
namespace {

constexpr unsigned torque_umask = 077;
constexpr unsigned followers_grace_s = 300;

void add_job_variables(wire::Variables& variables, const Job& job, int index,
                       const pb::Start& order) {
  std::uint64_t cpus = 0;
  std::uint64_t cpus_before = 0;
  for (int other = 0; other < job.parts().size(); ++other) {
    if (other == index) cpus_before = cpus;
    cpus += job.slots_of(other);
  }
  const std::initializer_list<std::pair<std::string_view, std::string_view>> fixed{
      {"PBS_JOBID", order.program().job_id()},
      {"PBS_JOBNAME", job.record.name()},
      {"PBS_QUEUE", job.record.queue()},
      {"PBS_ENVIRONMENT", job.record.is_interactive() ? "PBS_INTERACTIVE" : "PBS_BATCH"},
      {"ENVIRONMENT", "BATCH"},
      {"PBS_VERSION", "TORQUE-6.1.3"},
      {"PBS_TASKNUM", "1"}};
  for (const auto& [name, value] : fixed) wire::append(variables, name, value);
  const std::initializer_list<std::pair<std::string_view, std::uint64_t>> counts{
      {"PBS_NUM_NODES", job.parts().size()},
      {"PBS_NUM_PPN", job.slots_of(0)},
      {"PBS_NP", cpus},
      {"PBS_NODENUM", index},
      {"PBS_VNODENUM", cpus_before}};
  for (const auto& [name, count] : counts) wire::append(variables, name, std::to_string(count));
  wire::append(variables, "PBS_JOBCOOKIE",
               fmt::format("{:016X}{:016X}", job.record.request_id(), job.number()));
  if (order.walltime_s() > 0)
    wire::append(variables, "PBS_WALLTIME", std::to_string(order.walltime_s()));
}

void add_task_variables(wire::Variables& variables, const Job& job, const Settings& settings) {
  if (!is_task(job.number())) return;
  for (const char* name : {"PBS_ARRAYID", "PBS_ARRAY_INDEX"})
    wire::append(variables, name, std::to_string(index_of_task(job.number())));
  wire::append(variables, "PBS_ARRAY_ID",
               fmt::format("{}[].{}", array_of(job.number()), settings.name));
}

// MetaCentrum's scripts size their programs by these.
void add_amounts(wire::Variables& variables, const Job& job, int index) {
  using Amount = std::uint64_t (*)(const pb::Demand&);
  constexpr auto amounts = std::to_array<std::pair<std::string_view, Amount>>({
      {"PROC", [](const pb::Demand& demand) -> std::uint64_t { return demand.cpus(); }},
      {"MEM", [](const pb::Demand& demand) -> std::uint64_t { return demand.memory(); }},
      {"VMEM",
       [](const pb::Demand& demand) -> std::uint64_t { return demand.memory() + demand.swap(); }},
      {"GPU", [](const pb::Demand& demand) -> std::uint64_t { return demand.gpus(); }},
  });
  for (const auto& [name, amount] : amounts) {
    std::uint64_t total = 0;
    for (const Part& part : job.parts()) total += amount(part.demand());
    if (total == 0) continue;
    wire::append(variables, fmt::format("TORQUE_RESC_{}", name),
                 std::to_string(amount(job.parts()[index].demand())));
    wire::append(variables, fmt::format("TORQUE_RESC_TOTAL_{}", name == "PROC" ? "PROCS" : name),
                 std::to_string(total));
  }
}

void set_files(pb::Program& program, const pb::JobOptions& options) {
  program.set_directory(options.start_directory());
  program.set_submit_directory(options.submit_directory());
  program.set_output_path(stream_path(options, false));
  program.set_error_path(stream_path(options, true));
  program.set_umask(umask_of(options));
}

std::string node_file_of(const Batch& batch, const Job& job) {
  std::string lines;
  for (int index = 0; index < job.parts().size(); ++index) {
    const Part& part = job.parts()[index];
    const auto node = job.record.has_cluster() ? std::nullopt : batch.node_named(part.node());
    const std::string line = (node ? node->description().address() : part.exec_host()) + "\n";
    for (unsigned slot = job.slots_of(index); slot > 0; --slot) lines += line;
  }
  return lines;
}

bool runs_where_submitted(const Batch& batch, const Job& job) {
  const HostState& host = batch.hosts().at(job.first_part().host());
  return submit_host_of(job, batch.settings()) ==
             (host.is_remote() ? host.name() : batch.settings().name) ||
         job.record.submit_host() == host.name();
}

void add_stages(google::protobuf::RepeatedPtrField<pb::Program::Stage>& stages,
                const std::string& text, const Batch& batch, const Job& job) {
  const HostState& host = batch.hosts().at(job.first_part().host());
  const std::array<std::string_view, 4> here{
      "localhost", job.first_part().exec_host(), host.name(),
      host.is_remote() ? host.name() : batch.settings().name};
  for (const Stage& each : parse_stages("", text)) {
    pb::Program::Stage& stage = *stages.Add();
    stage.set_local(each.local);
    stage.set_remote(each.remote);
    const auto is_it = [&each](std::string_view name) {
      return each.host == name || (std::isdigit(each.host[0]) == 0 && same_host(each.host, name));
    };
    if (std::ranges::none_of(here, is_it)) stage.set_host(each.host);
  }
}

std::uint32_t kill_delay_of(const Job& job, const pb::JobOptions& options,
                            const Settings& settings) {
  if (options.has_kill_delay_s()) return options.kill_delay_s();
  const Attributes& queue = settings.queue(job.record.queue());
  return static_cast<std::uint32_t>(
      (queue.text("kill_delay").empty() ? settings.server : queue).number("kill_delay"));
}

// A job's parts are in the order of its request's.
NodeRequest request_behind(const ResourceList& resources, unsigned index) {
  const std::vector<NodeRequest> requests = node_requests(resources);
  for (const NodeRequest& request : requests) {
    if (index < request.nodes) return request;
    index -= request.nodes;
  }
  return requests.back();
}

pb::JobFacts facts_of(const Job& job, const pb::JobDetails& details) {
  std::vector<std::string> resources;
  for (const pb::Variable& resource : details.options().resources())
    resources.push_back(fmt::format("{}={}", resource.name(), resource.value()));
  pb::JobFacts facts;
  facts.set_name(job.record.name());
  facts.set_queue(job.record.queue());
  facts.set_group(details.group());
  facts.set_account(details.options().account());
  facts.set_resources(join(resources, ","));
  return facts;
}

// The other nodes run a task server for as long as the script runs, and have no clock of their own.
void make_follower(pb::Start& order) {
  order.clear_walltime_s();
  pb::Program& program = *order.mutable_program();
  program.clear_script();
  program.set_output_path("/dev/null");
  program.set_error_path("/dev/null");
}

// Its home has the last word on its variables, its id and its place among its nodes.
void make_visitor(pb::Start& order, const pb::JobRecord::Visit& visit, int index,
                  const pb::Environment& environment) {
  pb::Program& program = *order.mutable_program();
  program.set_job_id(visit.job_id());
  program.mutable_environment()->MergeFrom(environment.variables());
  program.set_delivers_output(index == 0);
  program.set_spools_output(index == 0);
  if (!visit.has_share()) return;
  *program.mutable_parallel() = visit.share().parallel();
  program.set_node_file(visit.share().node_file());
  if (program.parallel().index() == 0) return;
  // The script's clock is at another site, which may be out of reach when the time is up.
  const std::uint64_t walltime = order.walltime_s();
  make_follower(order);
  program.clear_delivers_output();
  program.clear_spools_output();
  if (walltime > 0) order.set_walltime_s(walltime + followers_grace_s);
}

}  // namespace

const std::string& stream_path(const pb::JobOptions& options, bool is_error) {
  if (options.join() != pb::JobOptions::SEPARATE)
    is_error = options.join() == pb::JobOptions::INTO_ERROR;
  return is_error ? options.error_path() : options.output_path();
}

unsigned umask_of(const pb::JobOptions& options) {
  return options.has_umask() ? options.umask() : torque_umask;
}

const std::string& submit_host_of(const Job& job, const Settings& settings) {
  return job.record.submit_host().empty() ? settings.name : job.record.submit_host();
}

void add_submission_variables(pb::Environment& environment, const Job& job,
                              const Settings& settings) {
  wire::append(*environment.mutable_variables(), "PBS_O_QUEUE", job.record.queue());
  wire::append(*environment.mutable_variables(), "PBS_O_HOST", submit_host_of(job, settings));
  for (const char* name : {"PBS_O_SERVER", "PBS_SERVER"}) {
    wire::append(*environment.mutable_variables(), name, settings.name);
  }
}

pb::Start start_order(const Batch& batch, const Job& job, int index, JobContents contents) {
  const Settings& settings = batch.settings();
  const pb::JobOptions& options = contents.details.options();
  const ResourceList resources = resources_of(options);
  const auto limit = [&](std::string_view name) {
    return requested_amount(resources, name).value_or(0);
  };

  pb::Start order;
  *order.mutable_run() = wire::to_message(job.run(index));
  order.set_slot(job.parts()[index].node());
  order.set_user(job.record.user());
  *order.mutable_demand() = job.parts()[index].demand();
  if (job.parts()[index].has_image() && !batch.hosts().at(job.parts()[index].host()).is_bare())
    *order.mutable_image() = job.parts()[index].image();
  order.set_own_slot(job.parts()[index].own_slot());
  order.set_has_ticket(job.record.has_ticket());
  order.set_rerunnable(job.record.rerunnable());
  order.set_walltime_s(limit("walltime"));
  order.set_cpu_time_s(limit("cput"));
  order.set_process_limit(limit("nproc"));
  const NodeRequest request = request_behind(resources, index);
  order.set_compute_mode(request.compute_mode);
  order.set_memory_resource(request.memory_resource);
  *order.mutable_facts() = facts_of(job, contents.details);
  order.set_kill_delay_s(kill_delay_of(job, options, settings));

  pb::Program& program = *order.mutable_program();
  program.set_job_id(settings.job_id(job.number()));
  program.set_script(std::move(contents.script));
  program.set_arguments(options.arguments());
  program.set_shell(contents.details.shell());
  program.set_login_shell(settings.server.flag("login_shell"));
  program.set_append(job.record.requeues() > 0);
  program.set_nice(static_cast<std::int32_t>(limit("nice")));
  program.set_file_size_limit(limit("file"));
  program.set_process_cpu_seconds(limit("pcput"));
  if (!options.group_list().empty()) program.set_group(contents.details.group());
  set_files(program, options);
  if (job.parts().size() > 1) {
    program.mutable_parallel()->set_index(index);
    program.mutable_parallel()->set_secret(job.record.attempt().secret());
    if (index == 0) program.mutable_parallel()->mutable_roster()->set_radix(options.radix());
  }
  if (index == 0) {
    program.set_node_file(node_file_of(batch, job));
    program.set_interaction(options.interaction());
    program.set_delivers_output(!job.record.is_interactive() &&
                                (order.has_image() || !runs_where_submitted(batch, job)));
    add_stages(*program.mutable_stage_in(), options.stage_in(), batch, job);
    add_stages(*program.mutable_stage_out(), options.stage_out(), batch, job);
  }

  if (!job.record.has_visit()) {
    add_submission_variables(contents.environment, job, settings);
    program.mutable_environment()->Swap(contents.environment.mutable_variables());
  }
  add_job_variables(*program.mutable_environment(), job, index, order);
  add_task_variables(*program.mutable_environment(), job, settings);
  add_amounts(*program.mutable_environment(), job, index);
  if (request.threads > 0)
    wire::append(*program.mutable_environment(), "OMP_NUM_THREADS",
                 std::to_string(request.threads));
  if (index > 0) make_follower(order);
  if (job.record.has_visit()) make_visitor(order, job.record.visit(), index, contents.environment);
  if (job.record.has_cluster()) add_cluster_to(order, batch, job, index);
  return order;
}

}  // namespace sublet::server
