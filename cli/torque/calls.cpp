#include "cli/torque/calls.hpp"

#include <unistd.h>

#include <thread>

#include "cli/torque/command.hpp"
#include "cli/torque/names.hpp"
#include "common/model/text.hpp"
#include "common/os/machine.hpp"

namespace sublet::torque {

namespace {

constexpr std::chrono::seconds patience_for_listings{10};

pb::Reply repeat(wire::Client& client, const pb::Request& request, std::chrono::seconds patience,
                 bool says_so) {
  using namespace std::chrono_literals;
  std::optional<std::chrono::milliseconds> deadline;
  for (;; std::this_thread::sleep_for(50ms)) {
    try {
      return client.call(request);
    } catch (const wire::Unreachable&) {
      if (deadline && os::uptime() >= *deadline) throw;
      if (deadline) continue;
      // A server that was stopped on purpose has taken its socket away.
      const os::ClusterDir dir = os::ClusterDir::find();
      if (patience == 0s || (::access(dir.server_socket().c_str(), W_OK) != 0 &&
                             !dir.has_joined() && !wire::has_standby(dir)))
        throw;
      if (says_so)
        complain(
            fmt::format("the server does not answer; trying for up to {} s", patience.count()));
      deadline = os::uptime() + patience;
    }
  }
}

// Silently, since some clients read both streams as the listing.
pb::Reply list(wire::Client& client, const pb::Request& request) {
  return repeat(client, request, patience_for_listings, false);
}

}  // namespace

pb::Reply call_patiently(wire::Client& client, const pb::Request& request,
                         std::chrono::seconds patience) {
  return repeat(client, request, patience, true);
}

std::chrono::seconds parse_patience(std::string_view text) {
  const auto seconds = parse_unsigned(text);
  if (!seconds || *seconds > INT32_MAX)
    fail(Fault::usage, "illegal -b value: '{}' is not a number of seconds", text);
  return std::chrono::seconds(*seconds);
}

void aim_at(pb::ListJobs& query, const std::string& operand) {
  query.clear_job();
  query.clear_queue();
  if (std::isdigit(static_cast<unsigned char>(operand[0])) == 0)
    return query.set_queue(without_server(operand, os::host_name()));
  require_job_id(operand);
  query.set_job(operand);
}

void for_each_page(wire::Client& client, const pb::ListJobs& query,
                   const std::function<void(const pb::JobPage&)>& take) {
  pb::Request request;
  *request.mutable_list_jobs() = query;
  pb::Reply reply = list(client, request);
  while (reply.jobs().cursor() != 0) {
    request.mutable_list_jobs()->set_cursor(reply.jobs().cursor());
    client.ask(request);
    take(reply.jobs());
    try {
      reply = client.await_reply();
    } catch (const wire::Unreachable&) {
      reply = list(client, request);
    }
  }
  take(reply.jobs());
}

pb::Objects list_objects(wire::Client& client, pb::Manage::Kind kind, const std::string& name) {
  pb::Request request;
  request.mutable_manage()->set_kind(kind);
  request.mutable_manage()->set_name(name);
  return list(client, request).objects();
}

void set_attributes(wire::Client& client, pb::Manage::Kind kind, const std::string& name,
                    std::span<const Assignment> assignments) {
  pb::Request request;
  pb::Manage& command = *request.mutable_manage();
  command.set_verb(pb::Manage::SET);
  command.set_kind(kind);
  command.set_name(name);
  for (const auto& [attribute, value, op] : assignments) {
    pb::Manage::Change& change = *command.add_changes();
    change.set_attribute(attribute);
    change.set_value(value);
    change.set_op(op);
  }
  client.call(request);
}

}  // namespace sublet::torque
