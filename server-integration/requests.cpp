#include "server-integration/requests.hpp"

#include "common/model/text.hpp"
#include "server-integration/batch/maintenance.hpp"
#include "server-integration/batch/manage.hpp"
#include "server-integration/views/cluster_views.hpp"
#include "server-integration/views/job_views.hpp"

namespace sublet::server {
namespace {

bool only_looks(const pb::ClusterCommand& command) {
  using Command = pb::ClusterCommand;
  constexpr std::array verbs{Command::LIST, Command::AWAIT, Command::CONSOLE,
                             Command::LIST_NETWORKS, Command::LIST_VOLUMES};
  return std::ranges::count(verbs, command.verb()) > 0;
}

// Returns the warnings.
std::vector<std::string> change_job(const pb::ChangeJob& request, const Caller& caller,
                                    Batch& batch, Store& store) {
  const std::string& job = request.job();
  switch (request.verb()) {
    case pb::ChangeJob::DELETE:
      lower_case(job) == "all" ? batch.remove_all(caller, request)
                               : batch.remove(job, caller, request);
      break;
    case pb::ChangeJob::HOLD:
      batch.set_holds(job, request.holds(), true, caller, request.tasks());
      if (!batch.find_job(job).is_placed()) break;
      return {fmt::format("job {} has started and carries on; the hold applies if it is requeued",
                          job)};
    case pb::ChangeJob::RELEASE:
      batch.set_holds(job, request.holds(), false, caller, request.tasks());
      break;
    case pb::ChangeJob::ALTER:
      return batch.alter(request, caller, reader_of(store));
    case pb::ChangeJob::MOVE:
      batch.move(job, request.argument(), caller, reader_of(store));
      break;
    case pb::ChangeJob::SIGNAL:
      batch.signal(job, request.argument(), caller);
      break;
    case pb::ChangeJob::RUN:
      batch.run_now(job, request.argument(), caller);
      break;
    case pb::ChangeJob::RERUN:
      batch.rerun(job, request.force(), caller);
      break;
    case pb::ChangeJob::SWAP:
      batch.swap_places(job, request.argument(), caller);
      break;
    case pb::ChangeJob::FORGET:
      batch.forget(job, caller);
      break;
    default:
      fail(Fault::bad_request, "this server is too old for that request");
  }
  return {};
}

}  // namespace

bool changes_nothing(const pb::Request& request) {
  switch (request.request_case()) {
    case pb::Request::kSubmit:
    case pb::Request::kChangeJob:
    case pb::Request::kOwnerCommand:
    case pb::Request::kInvitation:
      return false;
    case pb::Request::kManage:
      return request.manage().verb() == pb::Manage::LIST;
    case pb::Request::kHostCommand:
      return request.host_command().verb() >= pb::HostCommand::RELOAD;
    case pb::Request::kMaintenance:
      return request.maintenance().verb() == pb::MaintenanceCommand::LIST;
    case pb::Request::kImageCommand:
      return request.image_command().verb() <= pb::ImageCommand::SHOW;
    case pb::Request::kClusterCommand:
      return only_looks(request.cluster_command());
    case pb::Request::kRelayCommand:
      return request.relay_command().verb() == pb::RelayCommand::LIST;
    case pb::Request::kTokenCommand:
      return request.token_command().verb() == pb::TokenCommand::LIST;
    case pb::Request::kSourceCommand:
      return request.source_command().verb() == pb::SourceCommand::LIST;
    case pb::Request::kReboot:
      return request.reboot().verb() == pb::RebootCommand::SHOW;
    default:
      return true;
  }
}

pb::Reply answer(const pb::Request& request, const Caller& caller, Batch& batch, Store& store) {
  pb::Reply reply;
  std::vector<std::string> warnings;
  const auto cursor = [&] {
    return request.has_cursor() ? &(*reply.mutable_cursor() = request.cursor()) : nullptr;
  };
  if (request.has_submit()) {
    Batch::Receipt receipt = batch.submit(request.submit(), caller);
    reply.set_job_id(batch.settings().job_id(batch.jobs().at(receipt.job).record));
    warnings = std::move(receipt.warnings);
  } else if (request.list_jobs().history()) {
    *reply.mutable_jobs() = list_history(batch, request.list_jobs(), caller, reader_of(store),
                                         std::bind_front(&Store::history, &store));
  } else if (request.has_list_jobs()) {
    *reply.mutable_jobs() = list_jobs(batch, request.list_jobs(), caller, reader_of(store));
  } else if (request.has_change_job()) {
    warnings = change_job(request.change_job(), caller, batch, store);
  } else if (request.has_manage() && request.manage().settings_only()) {
    *reply.mutable_objects() = list_node_settings(batch, request.manage().name(), cursor());
  } else if (request.has_manage() && request.manage().verb() == pb::Manage::LIST) {
    *reply.mutable_objects() =
        list_objects(batch, request.manage().kind(), request.manage().name(), cursor());
  } else if (request.has_manage()) {
    warnings = manage(batch, request.manage(), caller);
  } else if (request.has_owner_command()) {
    manage_owner(batch, request.owner_command(), caller);
  } else if (request.has_maintenance()) {
    return manage_maintenance(batch, request.maintenance(), caller);
  } else if (request.has_status()) {
    *reply.mutable_status() = cluster_status(batch, caller, cursor());
  } else {
    fail(Fault::bad_request, "this server is too old for that request");
  }
  reply.mutable_warnings()->Assign(warnings.begin(), warnings.end());
  return reply;
}

}  // namespace sublet::server
