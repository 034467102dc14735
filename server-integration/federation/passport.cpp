#include "server-integration/federation/passport.hpp"

#include "common/model/text.hpp"
#include "server-integration/batch/start_order.hpp"

namespace sublet::server {
namespace {

using Report = pb::RunReport;

constexpr std::size_t longest_reason = 1000;
constexpr std::size_t longest_id = 200;

// They follow from the nodes that the other site chooses.
bool counts_nodes(const pb::Variable& variable) {
  const std::string& name = variable.name();
  return name.starts_with("TORQUE_RESC_") || name == "PBS_NUM_NODES" || name == "PBS_NUM_PPN" ||
         name == "PBS_NP" || name == "PBS_NODENUM" || name == "PBS_VNODENUM";
}

void ask_for_one_node(pb::JobOptions& options, const pb::Demand& demand) {
  const ResourceList whole = resources_of(options);
  options.clear_resources();
  wire::Variables& resources = *options.mutable_resources();
  for (const char* name : {"walltime", "image", "nice", "file", "pcput", "nproc"}) {
    if (whole.contains(name)) wire::append(resources, name, whole.at(name));
  }
  std::string node = fmt::format("1:ppn={}", demand.cpus());
  if (demand.gpus() > 0) node += fmt::format(":gpus={}", demand.gpus());
  wire::append(resources, "nodes", node);
  if (demand.memory() > 0) wire::append(resources, "mem", format_size(demand.memory()));
  if (demand.swap() > 0)
    wire::append(resources, "vmem", format_size(demand.memory() + demand.swap()));
  if (demand.scratch() > 0) wire::append(resources, "scratch", format_size(demand.scratch()));
  options.set_exclusive(demand.exclusive());
}

// Both sides apply it: the one so as to tell no more, and the other so as to grant no more.
pb::JobOptions travelling_options(const pb::JobOptions& all) {
  pb::JobOptions options;
  options.set_name(all.name());
  *options.mutable_resources() = all.resources();
  options.set_output_path(all.output_path());
  options.set_error_path(all.error_path());
  options.set_join(all.join());
  options.set_not_rerunnable(all.not_rerunnable());
  options.set_may_be_ended(all.may_be_ended());
  options.set_never_preempted(all.never_preempted());
  options.set_shell(all.shell());
  options.set_arguments(all.arguments());
  options.set_start_directory(all.start_directory());
  options.set_submit_directory(all.submit_directory());
  if (all.has_umask()) options.set_umask(all.umask());
  if (all.has_kill_delay_s()) options.set_kill_delay_s(all.kill_delay_s());
  options.set_exclusive(all.exclusive());
  options.set_radix(all.radix());
  return options;
}

std::string short_and_printable(const std::string& text) {
  return printable(text.substr(0, longest_reason));
}

}  // namespace

Visitor visitor_for(const Batch& batch, const Job& job, int index, JobContents contents) {
  Visitor visitor;
  pb::Submit& submit = *visitor.mutable_submit();
  *submit.mutable_options() = travelling_options(contents.details.options());
  pb::Start order = start_order(batch, job, index, std::move(contents));
  pb::Program& program = *order.mutable_program();
  *visitor.mutable_run() = order.run();
  visitor.set_user(order.user());
  visitor.set_job_id(program.job_id());
  submit.mutable_options()->set_name(job.record.name());
  submit.mutable_options()->set_shell(program.shell());
  submit.set_script(std::move(*program.mutable_script()));
  const bool is_share = job.parts().size() > 1;
  for (pb::Variable& variable : *program.mutable_environment()) {
    // With -V from inside another job, there may be stale ones of any value.
    if (!counts_nodes(variable) || (is_share && parse_unsigned(variable.value())))
      *submit.add_environment() = std::move(variable);
  }
  if (!is_share) return visitor;

  const Part& part = job.parts()[index];
  ask_for_one_node(*submit.mutable_options(), part.demand());
  *visitor.mutable_share()->mutable_parallel() = program.parallel();
  visitor.mutable_share()->set_node_file(program.node_file());
  *visitor.mutable_required() = job.needs_of(index).required();
  visitor.add_required(part.node().substr(0, part.node().size() - part.host().size()));
  return visitor;
}

pb::Request submission_of(const Visitor& visitor, const std::string& queue) {
  // It becomes part of files' names, and an argument of root's scripts.
  const auto reference = parse_job_reference(visitor.job_id());
  if (!reference || visitor.job_id().size() > longest_id || !is_plain_name(reference->server) ||
      visitor.job_id().find('@') != std::string::npos)
    fail(Fault::bad_request, "the job's id is malformed");
  pb::Request request;
  pb::Submit& submit = *request.mutable_submit() = visitor.submit();
  submit.clear_request_id();
  // Root's prologue gets some of these, and takes them for numbers.
  for (const pb::Variable& variable : submit.environment()) {
    if (counts_nodes(variable) && (!visitor.has_share() || !parse_unsigned(variable.value())))
      fail(Fault::bad_request, "its variable {} is not its own to set",
           printable(variable.name().substr(0, 50)));
  }
  *submit.mutable_options() = travelling_options(visitor.submit().options());
  submit.mutable_options()->set_queue(queue);
  submit.mutable_options()->set_mail_points("n");
  submit.mutable_options()->set_reach(pb::JobOptions::HOME);
  return request;
}

pb::JobRecord::Visit visit_of(const Visitor& visitor, const std::string& site) {
  pb::JobRecord::Visit visit;
  visit.set_site(site);
  *visit.mutable_run() = visitor.run();
  visit.set_job_id(visitor.job_id());
  if (visitor.has_share()) *visit.mutable_share() = visitor.share();
  return visit;
}

VisitReport report_on(const Job& job) {
  const pb::JobRecord::Visit& visit = job.record.visit();
  VisitReport run;
  run.set_node(job.first_part().node());
  run.set_exec_hosts(exec_host_of(job));
  Report& report = *run.mutable_report() =
      job.is_complete() ? visit.result() : job.first_part().report();
  *report.mutable_run() = visit.run();
  if (!job.is_complete()) {
    // It ends with its last part, and stands still with any.
    if (report.phase() == Report::ENDED) report.set_phase(Report::RUNNING);
    if (std::ranges::any_of(job.parts(), is_displaced)) report.set_held(false);
    *report.mutable_usage() = job.usage();
    return run;
  }
  // The job has not had its chance, and may well start at home.
  run.set_is_lasting(report.no_account() || report.outcome() == Report::FAILED_TO_START);
  if (report.outcome() == Report::FAILED_TO_START) report.set_outcome(Report::REFUSED);
  report.set_phase(Report::ENDED);
  return run;
}

VisitReport refusal_of(const pb::RunId& run, const std::string& why, bool is_lasting) {
  VisitReport refusal;
  refusal.set_is_lasting(is_lasting);
  Report& report = *refusal.mutable_report();
  *report.mutable_run() = run;
  report.set_phase(Report::ENDED);
  report.set_outcome(Report::REFUSED);
  report.set_reason(why);
  return refusal;
}

void sanitise(VisitReport& run, const std::string& site) {
  Report& report = *run.mutable_report();
  report.clear_preempted_by();  // a number that means nothing here
  report.clear_no_account();
  report.set_reason(short_and_printable(report.reason()));
  if (!report.reason().empty() && report.phase() == Report::ENDED)
    report.set_reason(fmt::format("at site {}, {}", site, report.reason()));
  report.set_delivery_error(short_and_printable(report.delivery_error()));
  if (!is_plain_name(run.node())) run.clear_node();
  if (words(run.exec_hosts()).size() != 1 || printable(run.exec_hosts()) != run.exec_hosts())
    run.clear_exec_hosts();
}

}  // namespace sublet::server
