// The requests that come from inside jobs, and their output.
#include "common/delivery/protocol.hpp"
#include "server-integration/batch/start_order.hpp"
#include "server-integration/clusters/members.hpp"
#include "server-integration/clusters/view.hpp"
#include "server-integration/replies.hpp"
#include "server-integration/requests.hpp"
#include "server-integration/server.hpp"

namespace sublet::server {
namespace {

constexpr Bytes weight_of_a_job_call = 64 * kibibyte;

}  // namespace

// The host's word is taken only for the user of a job that it runs.
void Server::on_job_call(const std::string& host, const pb::JobCall& call) {
  pb::ToHost message;
  *message.mutable_job_reply()->mutable_run() = call.run();
  message.mutable_job_reply()->set_id(call.id());
  const RunId run = wire::to_model(call.run());
  const Bytes weight = call.message().size() + weight_of_a_job_call;
  job_calls_[run] += weight;
  const auto send_back = [this, host, message, run, weight](std::string bytes) {
    job_calls_[run] -= weight;
    if (job_calls_[run] == 0) job_calls_.erase(run);
    HostOrder order{host, message};
    order.message.mutable_job_reply()->set_message(std::move(bytes));
    send(order);
  };
  const Respond respond = [send_back](const pb::Reply& reply) {
    pb::Reply whole = reply;
    if (whole.ByteSizeLong() == 0) whole.set_text("");  // an empty one means that we are away
    if (!HostLinks::fits(whole))
      whole = refusal(Fault::bad_request, "the reply is too large to reach a job; ask for less");
    send_back(whole.SerializeAsString());
  };
  // Only an honest agent limits them, and root in a user's own machine can speak as its agent.
  if (job_calls_[run] > RequestLanes::most_waiting)
    return respond(refusal(Fault::no_room, "the job has too many requests under way"));
  const auto index = batch_.part_on(host, run);
  pb::Request request;
  if (!index || !request.ParseFromString(call.message()) || (request.has_output() && index != 0)) {
    const std::string why = fmt::format("job {} does not run on host {}", job_label(run.job), host);
    log::warning("refused a request through host {}: {}", host, why);
    return respond(refusal(Fault::unauthorized, why));
  }
  const Job& job = *batch_.placed_job(run);
  if (job.record.has_visit())
    return sources_.federation().arrivals().pass_home(job, call, send_back);
  if (request.has_output()) return deliver(job, request.output(), respond);
  // Or that site's administrators could act here as any of its users.
  if (is_for_a_site(host) && !request.has_list_jobs())
    return respond(refusal(Fault::unauthorized,
                           "at another site a job has only qstat; submit it with -W site=home"));
  if (request.has_terminal() && request.terminal().job().empty() && index == 0)
    return refuse_on_error({}, respond,
                           [&] { terminals_.from_job(job, request.terminal(), respond); });
  if (job.record.cluster().is_sealed()) {
    return refuse_on_error({}, respond, [&] {
      const auto& clusters = batch_.virtual_clusters().clusters();
      on_request(
          caller_inside(clusters.at(job.record.cluster().founder()).record, job.record, call.uid()),
          request, respond);
    });
  }

  Caller caller{.principal = job.record.principal()};
  if (batch_.hosts().at(host).is_remote()) {
    caller.from = Caller::From::job;
    caller.host = host;
  }
  directory_.find(job.record.user(), [this, caller, request,
                                      respond](const std::optional<pb::Account>& account) mutable {
    if (account) fill_in(caller, *account);
    on_request(caller, request, respond);
  });
}

// A sealed cluster is a batch system of its own, and sees nothing of the site's.
pb::Reply Server::answer_inside(const Caller& caller, const pb::Request& request) {
  const auto cluster = batch_.virtual_clusters().clusters().find(caller.inside);
  if (cluster == batch_.virtual_clusters().clusters().end())
    fail(Fault::bad_state, "the cluster has ended");
  require_room(caller, request);
  if (request.has_submit() || request.has_list_jobs() || request.has_change_job())
    return answer(request, caller, batch_, store_);
  const pb::Manage& command = request.manage();
  if (command.verb() != pb::Manage::LIST || command.kind() != pb::Manage::NODE)
    fail(Fault::unauthorized, "a cluster has only pbsnodes, and the commands for its own jobs");
  pb::Reply reply;
  *reply.mutable_objects() = list_nodes(batch_, cluster->second, command.name());
  return reply;
}

// The job chooses the bytes, but not where they go.
void Server::deliver(const Job& job, pb::OutputPiece piece, const Respond& respond) {
  if (job.holds_nodes() || job.record.cluster().submitted_inside())
    return respond(refusal(Fault::unauthorized, "the job has no output at the site"));
  const auto contents = contents_of(reader_of(store_), job.record);
  if (!contents) return respond(refusal(Fault::host_down, "the job is not stored yet"));
  const pb::JobOptions& options = contents->details.options();
  const std::string& path = stream_path(options, piece.is_error());
  // With -k the stream stays where the job ran, if it has a home there.
  if (options.keep_files().find(path == options.error_path() ? 'e' : 'o') != std::string::npos &&
      !job.first_part().is_abroad())
    return respond(with_text(delivery::kept));
  piece.set_user(job.record.user());
  piece.set_path(path);
  piece.set_umask(umask_of(options));
  const std::string& host = job.record.submit_host();
  if (host.empty()) {
    return output_.write(std::move(piece), [respond](const delivery::Written& written) {
      respond(written.error.empty() ? with_text(written.answer)
                                    : refusal(Fault::other, written.error));
    });
  }
  if (!batch_.hosts().contains(host))
    return respond(refusal(Fault::unknown_node, fmt::format("{} is not in the cluster", host)));
  pb::ToHost::Call call;
  *call.mutable_output() = std::move(piece);
  hosts_.call(host, std::move(call), respond);
}

}  // namespace sublet::server
