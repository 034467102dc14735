#include "common/wire/versions.hpp"

namespace sublet::wire {
namespace {

bool needs_second(const pb::JobOptions& job) {
  return job.has_cluster() || !job.array().empty() || !job.depend().empty() ||
         job.not_before() != 0 || job.interaction() != pb::BATCH || !job.stage_in().empty() ||
         !job.stage_out().empty() || !job.proxy_for().empty() || !job.group_list().empty() ||
         !job.user_list().empty();
}

bool needs_second(const pb::ListJobs& query) {
  return query.wide() || query.tasks() || query.history();
}

bool needs_second(const pb::ChangeJob& change) {
  return change.verb() > pb::ChangeJob::RELEASE || !change.tasks().empty() ||
         !change.argument().empty() || change.force() || change.has_kill_delay_s();
}

}  // namespace

std::uint32_t protocol_needed(const pb::Request& request) {
  if (request.has_relay_command()) return protocol_with_relays;
  const bool second = needs_second(request.submit().options()) ||
                      needs_second(request.dry_run().options()) ||
                      needs_second(request.list_jobs()) || needs_second(request.change_job()) ||
                      request.manage().settings_only() || request.has_cluster_command() ||
                      request.has_terminal() || request.has_shut_down() || request.has_reboot();
  return second ? 2 : base_protocol;
}

std::uint32_t protocol_needed(const pb::Start& order) {
  return order.has_node() || order.has_within() ? 2 : protocol_needed(order.program());
}

std::uint32_t protocol_needed(const pb::Program& program) {
  const bool second = program.interaction() != pb::BATCH || !program.stage_in().empty() ||
                      !program.stage_out().empty() || !program.group().empty();
  return second ? 2 : base_protocol;
}

}  // namespace sublet::wire
